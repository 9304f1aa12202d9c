"""An experiment's own files: its recipe, and a record of each job that has ended."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import write_atomically
from vhda_jax.evaluation.experiment.jobs import Outcome
from vhda_jax.evaluation.experiment.recipe import Recipe, extended

T = TypeVar("T")

FORMAT = 1
MANIFEST = "experiment.json"
_LOCK = ".lock"


class _Manifest(msgspec.Struct):
    format: int
    recipe: msgspec.Raw = msgspec.Raw(b"null")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold `folder` against a second experiment. The system lets go if this process is killed."""
    with ExitStack() as stack:
        try:
            ours = (folder / MANIFEST).exists() or (folder / _LOCK).exists()
            if folder.exists() and not ours and (not folder.is_dir() or any(folder.iterdir())):
                raise UserError(f"{folder}: exists and is no experiment. Name a new or empty one.")
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((folder / _LOCK).open("ab"))
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{folder}: another experiment is running there.") from None
        except OSError as error:
            raise UserError(f"{folder}: cannot be written: {error.strerror}.") from error
        yield


def adopt_recipe(folder: Path, asked: Recipe) -> Recipe:
    """The folder's recipe, once `asked` is added to it."""
    path = folder / MANIFEST
    begun = (folder / "jobs").exists() or any(folder.glob("subset-*"))
    if path.exists() and begun:
        manifest = _read(path, _Manifest)
        if manifest.format != FORMAT:
            raise UserError(f"{path}: has format {manifest.format}; this release reads {FORMAT}.")
        asked = extended(_read(path, Recipe, manifest.recipe), asked, folder)
    write_json(path, {"format": FORMAT, "recipe": asked})
    return asked


def read_outcomes(folder: Path) -> dict[str, Outcome]:
    outcomes = (_read(path, Outcome) for path in sorted(folder.glob("jobs/**/*.json")))
    return {outcome.job.name: outcome for outcome in outcomes}


def write_outcome(folder: Path, outcome: Outcome) -> None:
    write_json(folder / "jobs" / f"{outcome.job.name}.json", outcome)


def write_json(path: Path, record: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _read(path: Path, kind: type[T], part: msgspec.Raw | None = None) -> T:
    try:
        return msgspec.json.decode(path.read_bytes() if part is None else part, type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: cannot be read: {error}.") from error
