"""The files of a run. The folder stands alone, and can be moved."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import jax
import msgspec

from vhda_jax.augment.prepared import Prepared
from vhda_jax.core.checkpoints import Checkpoints
from vhda_jax.core.errors import UserError
from vhda_jax.core.files import write_atomically
from vhda_jax.core.settings import TrainingConfig
from vhda_jax.corpus.dialog import Corpus, Ontology
from vhda_jax.corpus.formats import read_dialogs, write_dialogs
from vhda_jax.corpus.lexicon import Lexicon
from vhda_jax.corpus.loading import splits_of
from vhda_jax.corpus.vocabulary import Vocabulary
from vhda_jax.model.config import VHDAConfig
from vhda_jax.model.network import init_params

T = TypeVar("T")

FORMAT = 1
MANIFEST = "run.json"
_UNFINISHED = ".being-created"


class _Versioned(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct, frozen=True):
    format: int
    model: str
    dataset: str
    splits: tuple[str, ...]
    data_sha256: str
    vectors_sha256: str | None
    config: VHDAConfig
    training: TrainingConfig
    sources: tuple[str, ...] = ()
    """The files that the corpus was read from. They are never read again, only spared."""


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model, with all that it was trained on."""

    manifest: Manifest
    prepared: Prepared
    params: Any
    step: int


def data_digest(corpus: Corpus) -> str:
    """Of all that training reads, which the test split is no part of."""
    encoded = msgspec.json.encode((corpus.train, corpus.validation, corpus.ontology))
    return hashlib.sha256(encoded).hexdigest()


def create(folder: Path, manifest: Manifest, prepared: Prepared) -> None:
    """The manifest comes last, and makes the folder a run."""
    marker = folder / _UNFINISHED
    if folder.exists() and not marker.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder}: exists and is no run. Name a new or an empty folder.")
    write_atomically(marker, b"")
    for split, dialogs in splits_of(prepared.corpus).items():
        write_dialogs(dialogs, folder / "corpus" / f"{split}.jsonl")
    _write(folder / "corpus" / "ontology.json", prepared.corpus.ontology)
    _write(folder / "lexicon.json", prepared.lexicon)
    _write(folder / "vocabulary.json", prepared.vocabulary)
    write_manifest(folder, manifest)
    marker.unlink()


def files_in(folder: Path, manifest: Manifest) -> list[Path]:
    """The run's own files and the user's that it was trained on: no output may replace them."""
    own = [folder / name for name in (MANIFEST, "lexicon.json", "vocabulary.json", "metrics.jsonl")]
    own += [*folder.glob("corpus/*"), *folder.glob("checkpoints/**/*")]
    return own + [Path(source) for source in manifest.sources]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    _write(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
        raise UserError(f"{folder}: is no run folder: {cause}. The train command makes one.")
    version = _read(path, _Versioned).format
    if version != FORMAT:
        raise UserError(f"{path}: has format {version}; this release reads {FORMAT}. Upgrade it.")
    return _read(path, Manifest)


def read_prepared(folder: Path, manifest: Manifest) -> Prepared:
    stored = folder / "corpus"
    splits: dict[str, Any] = {s: read_dialogs(stored / f"{s}.jsonl") for s in manifest.splits}
    corpus = Corpus(manifest.dataset, ontology=_read(stored / "ontology.json", Ontology), **splits)
    lexicon = _read(folder / "lexicon.json", Lexicon)
    return Prepared(corpus, manifest.config, lexicon, _read(folder / "vocabulary.json", Vocabulary))


def load_run(folder: str | Path, *, checkpoint: Literal["best", "latest"] = "best") -> Run:
    """Open a run, with the weights of its lowest validation loss or of its last step."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    prepared = read_prepared(folder, manifest)
    batch = prepared.batches(prepared.corpus.train[:1]).at_step(0)
    shapes = jax.eval_shape(lambda: init_params(prepared.model, batch, jax.random.key(0)))
    with closing(Checkpoints(folder, read_only=True)) as checkpoints:
        step = checkpoints.step(checkpoint)
        if step is None:
            raise UserError(f"{folder}: has no checkpoint yet. Run the train command again.")
        return Run(manifest, prepared, checkpoints.restore(step, weights=shapes)["weights"], step)


def _write(path: Path, record: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, UserError) as error:
        raise UserError(f"{path}: is damaged: {error}") from error
