"""What a VHDA run keeps in its folder: the corpus, the lexicon and the vocabulary."""

from collections.abc import Set
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import jax

from vhda_jax.core.files import digest, read_record, write_record
from vhda_jax.corpus.dialog import Corpus, Ontology, essence
from vhda_jax.corpus.formats import write_dialogs
from vhda_jax.corpus.loading import read_dialogs, splits_of
from vhda_jax.generator.prepared import Prepared
from vhda_jax.model.config import MODELS, VHDAConfig
from vhda_jax.model.vocabulary import Vocabulary
from vhda_jax.text.lexicon import Lexicon
from vhda_jax.training.history import read_rows
from vhda_jax.training.run_folder import RunFormat, RunManifest

FORMAT = 1
MANIFEST = "run.json"
_LEXICON, _VOCABULARY, _INHERITED = "lexicon.json", "vocabulary.json", "inherited.json"


class Manifest(RunManifest, frozen=True, kw_only=True):
    vectors_sha256: str | None
    config: VHDAConfig
    splits: tuple[str, ...]
    steps: int | None = None
    """The exact number of updates last asked for. None for a run that stops early."""


RUNS = RunFormat(
    manifest=Manifest,
    manifest_name=MANIFEST,
    version=FORMAT,
    command="train",
    own_files=(_LEXICON, _VOCABULARY, _INHERITED, "corpus/*"),
    free_to_change=("max_steps", "patience"),
    models=MODELS,
    refusal="writes no dialogs",
)
read_manifest, files_in = RUNS.read_manifest, RUNS.files_in


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model, with all that it was trained on."""

    manifest: Manifest
    prepared: Prepared
    params: Any
    step: int


def data_digest(corpus: Corpus) -> str:
    """Of all that training reads, which the test split is no part of."""
    return digest((essence(corpus.train), essence(corpus.validation), corpus.ontology.essence()))


def made_for(prepared: Prepared) -> dict[str, Any]:
    """What a checkpoint's weights must be used with."""
    return asdict(prepared.config) | {"vocabulary": digest(prepared.vocabulary)}


def write_prepared(folder: Path, prepared: Prepared, inherited: Set[str] = frozenset()) -> None:
    """`inherited` has digests of the dialogs that the starting weights have learnt."""
    if inherited:
        write_record(folder / _INHERITED, sorted(inherited))
    for split, dialogs in splits_of(prepared.corpus).items():
        write_dialogs(dialogs, folder / "corpus" / f"{split}.jsonl")
    write_record(folder / "corpus" / "ontology.json", prepared.corpus.ontology)
    write_record(folder / _LEXICON, prepared.lexicon)
    write_record(folder / _VOCABULARY, prepared.vocabulary)


def renew_test(folder: Path, manifest: Manifest, corpus: Corpus) -> tuple[str, ...]:
    """Training never reads the test split, so it may be added or corrected. Gives the splits."""
    if not corpus.test:
        return manifest.splits
    path = folder / "corpus" / "test.jsonl"
    if "test" not in manifest.splits or tuple(read_dialogs(path)) != tuple(corpus.test):
        write_dialogs(corpus.test, path)
    return tuple(splits_of(corpus))


def read_tables(folder: Path) -> tuple[Lexicon, Vocabulary]:
    return read_record(folder / _LEXICON, Lexicon), read_record(folder / _VOCABULARY, Vocabulary)


def read_inherited(folder: Path) -> set[str]:
    return set(read_record(folder / _INHERITED, list) if (folder / _INHERITED).exists() else ())


def steps_logged(folder: Path) -> int:
    rows = read_rows(folder)
    return rows[-1].step if rows else 0


def read_prepared(folder: Path, manifest: Manifest) -> Prepared:
    stored = folder / "corpus"
    splits: dict[str, Any] = {s: read_dialogs(stored / f"{s}.jsonl") for s in manifest.splits}
    corpus = Corpus(
        manifest.dataset, ontology=read_record(stored / "ontology.json", Ontology), **splits
    )
    return Prepared(corpus, manifest.config, *read_tables(folder))


def load_run(folder: str | Path, *, checkpoint: Literal["best", "latest"] = "best") -> Run:
    """Open the dialog model that `fit` trained in `folder`, to draw dialogs from it.

    `checkpoint` chooses the weights: those that the stopping rule chose, or of the last step.
    Returns the `Run`. Raises `UserError` if the folder is no such run, has no checkpoint yet, or
    is damaged.
    """
    folder = Path(folder)
    manifest = read_manifest(folder)
    prepared = read_prepared(folder, manifest)
    weights, step = RUNS.load_weights(folder, made_for(prepared), checkpoint)
    return Run(manifest, prepared, jax.device_put(weights), step)
