"""How commands that share an experiment's folder, on one machine or several, share its jobs."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vhda_jax.core.files import write_atomically, write_record
from vhda_jax.core.pages import remove_page_in
from vhda_jax.evaluation.experiment.jobs import Job, Outcome
from vhda_jax.evaluation.experiment.recipe import (
    Recipe,
    adopt_recipe,
    claim_folder,
    read_outcomes,
    write_outcome,
)
from vhda_jax.evaluation.experiment.report import markdown
from vhda_jax.evaluation.experiment.results import Results, summarise
from vhda_jax.training.folders import LOCK, InUse, locked

_LOCKS = ".locks"
_SECONDS_TO_WAIT = 300.0
"""For the folder, which the others hold only to take a job or to record one."""


class Board:
    """A job belongs to whoever holds its lock, which the system frees if that process dies.

    Raises `UserError`, now or later, if `folder` holds anything but the experiment `asked`.
    """

    def __init__(self, folder: Path, asked: Recipe) -> None:
        self._folder, self._asked, self._taken = folder, asked, dict[str, ExitStack]()
        with claim_folder(folder, _SECONDS_TO_WAIT):
            self._read()

    def take(self, jobs: Iterable[Job]) -> Job | None:
        """The first of `jobs` that is not done and that no command has. It is now this one's."""
        with self._held():
            for job in (job for job in jobs if job.name not in self.done):
                with suppress(InUse):
                    lock = ExitStack()
                    lock.enter_context(locked(self._folder / _LOCKS / job.name, warn=False))
                    self._taken[job.name] = lock
                    return job
        return None

    def record(self, outcome: Outcome) -> None:
        with self._held():
            remove_page_in(self._folder)
            write_outcome(self._folder, outcome)
            self._outcomes[outcome.job.name] = outcome
            self._write_results()
        self._taken.pop(outcome.job.name, ExitStack()).close()

    def results(self) -> Results:
        with self._held():
            return self._write_results()

    def close(self) -> None:
        for lock in self._taken.values():
            lock.close()

    @contextmanager
    def _held(self) -> Iterator[None]:
        with locked(self._folder, wait=_SECONDS_TO_WAIT, warn=False):
            self._read()
            yield

    def _read(self) -> None:
        busy = any(_is_held(lock.parent) for lock in self._folder.glob(f"{_LOCKS}/**/{LOCK}"))
        self.recipe = adopt_recipe(self._folder, self._asked, busy=busy)
        self._outcomes = read_outcomes(self._folder)
        # A failed job is tried again, since its cause may have been a full disk.
        self.done = {name for name, each in self._outcomes.items() if each.failure is None}

    def _write_results(self) -> Results:
        results = summarise(self.recipe, self._outcomes.values())
        write_record(self._folder / "results.json", results)
        write_atomically(self._folder / "results.md", markdown(results).encode())
        return results


def _is_held(place: Path) -> bool:
    try:
        with locked(place, warn=False):
            return False
    except InUse:
        return True
