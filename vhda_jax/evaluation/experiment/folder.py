"""An experiment's own files: its recipe, and a record of each job that has ended."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.folders import read_record, read_versioned, write_record
from vhda_jax.evaluation.experiment.jobs import Outcome
from vhda_jax.evaluation.experiment.recipe import Recipe, extended

FORMAT = 1
MANIFEST = "experiment.json"
_LOCK = ".lock"


class _Manifest(msgspec.Struct):
    format: int
    recipe: Recipe


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold `folder` against a second experiment. The system lets go if this process is killed."""
    with ExitStack() as stack:
        try:
            if (folder / MANIFEST).exists():
                _stored_recipe(folder)  # Before the lock, to leave nothing in another's folder.
            elif folder.exists() and (
                not folder.is_dir() or any(path.name != _LOCK for path in folder.iterdir())
            ):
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
    if path.exists():
        stored = _stored_recipe(folder)
        if begun:
            asked = extended(stored, asked, folder)
    write_record(path, _Manifest(FORMAT, asked))
    return asked


def read_outcomes(folder: Path) -> dict[str, Outcome]:
    outcomes = (read_record(path, Outcome) for path in sorted(folder.glob("jobs/**/*.json")))
    return {outcome.job.name: outcome for outcome in outcomes}


def write_outcome(folder: Path, outcome: Outcome) -> None:
    write_record(folder / "jobs" / f"{outcome.job.name}.json", outcome)


def _stored_recipe(folder: Path) -> Recipe:
    return read_versioned(folder, MANIFEST, _Manifest, FORMAT, command="experiment").recipe
