"""Do the jobs that an experiment still lacks, and write its results."""

import logging
import time
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import jax

from vhda_jax.core.errors import UserError
from vhda_jax.core.progress import warnings_only
from vhda_jax.corpus.dialog import Corpus
from vhda_jax.corpus.display import counted
from vhda_jax.evaluation.experiment.board import Board
from vhda_jax.evaluation.experiment.jobs import Experiment, Job, Outcome, jobs_of, set_up
from vhda_jax.evaluation.experiment.plan import BASELINE, FOLDS, Plan
from vhda_jax.evaluation.experiment.recipe import recipe_of, shared_generators
from vhda_jax.evaluation.experiment.results import Results
from vhda_jax.evaluation.workers import Pool
from vhda_jax.trackers.base import Tracker
from vhda_jax.trackers.command import COMMAND
from vhda_jax.trackers.training import AUTO
from vhda_jax.training.process import usable_cores

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 5.0
_KILLED = "Its worker process was killed, perhaps for lack of memory. Try fewer workers."


def run_experiment(
    corpus: Corpus,
    folder: str | Path,
    *,
    plan: Plan | None = None,
    tracker: Tracker | None = None,
    workers: int | None = None,
) -> Results:
    """Train trackers on `corpus` with and without each method's dialogs, and compare them.

    `plan` says what to compare and how often. `folder` gets the runs, results.json and results.md.
    Called again, it does only the jobs that are missing or have failed. Calls that run at the same
    time, on any machines that share the folder, share out the jobs, and each returns at the end.

    `tracker` is a `Tracker` of your own, which takes the place of "auto" in the plan.

    `workers` is by default one for each core or GPU, or one in all on a TPU or with a tracker of
    your own. A single worker is this process. More are spawned, so a script needs its
    `if __name__ == "__main__":`.

    Returns the results of every run in the folder. Jobs that failed are among them. Raises
    `UserError` if the plan does not suit the corpus, if the folder holds something else,
    or if the baseline cannot be trained.
    """
    if workers is not None and workers < 1:
        raise UserError(f"workers is {workers}, but must be at least 1.")
    folder = Path(folder)
    experiment = set_up(corpus, folder, plan or Plan(), tracker)
    if tracker or experiment.plan.tracker_command:  # It may want all the cores, or the accelerator.
        workers = workers or 1
    with closing(Board(folder, recipe_of(experiment))) as board:
        jobs = jobs_of(experiment.plan, experiment.given, shared_generators(board.recipe, folder))
        waiting = [job for job in jobs if job.name not in board.done]
        logger.info("%d of %s to do.", len(waiting), counted(len(jobs), "job"))
        with closing(_run_jobs(experiment, waiting, workers, board)) as ended:
            for outcome in ended:
                if outcome.failure is not None and outcome.job.method == BASELINE:
                    raise UserError(f"The baseline cannot be trained: {outcome.failure}")
                board.record(outcome)
        return board.results()


def failed_jobs(results: Results, plan: Plan) -> int:
    """How many of `plan`'s jobs failed. Those of a method that it no longer has do not count."""
    trackers = {*plan.trackers, *([COMMAND] if plan.tracker_command else [])}
    trackers.update(results.recipe.tracker_steps if AUTO in trackers else ())
    split = FOLDS if results.recipe.folds else plan.split
    plan = replace(plan, trackers=tuple(trackers), split=split)
    asked = {job.name for job in jobs_of(plan)}
    return sum(failure.job in asked for failure in results.failures)


def _run_jobs(
    experiment: Experiment, jobs: list[Job], workers: int | None, board: Board
) -> Generator[Outcome, None, None]:
    """The outcomes as they come. A job starts once the one that it needs is no longer due."""
    backend, due = jax.default_backend(), {job.name: job for job in jobs}
    gpus = [each.local_hardware_id for each in jax.local_devices()] if backend == "gpu" else []
    size = min(len(jobs), workers or (len(usable_cores()) if backend == "cpu" else len(gpus) or 1))
    cache = jax.config.values["jax_compilation_cache_dir"]
    running: dict[Future[Outcome], Job] = {}
    processes = size if size > 1 else 0  # A single worker is this process.
    with closing(Pool(processes, pin=backend == "cpu", gpus=gpus, cache=cache)) as pool:
        while due := {name: job for name, job in due.items() if name not in board.done}:
            ready = [j for j in due.values() if j.needs not in due and j not in running.values()]
            job = board.take(ready) if ready and len(running) < size else None
            if job and processes:
                running[pool.submit(experiment.run, job)] = job
                continue
            if job:
                with warnings_only():
                    outcome: Outcome | None = experiment.run(job)
            elif board.done.isdisjoint(due):
                outcome = _next_outcome(running)
            else:
                continue
            if outcome is None:
                continue
            del due[outcome.job.name]
            yield outcome
            if outcome.failure is None:
                score = f", joint goal {outcome.scores['joint_goal']:.1%}" if outcome.scores else ""
                left = counted(len(due), "job")
                logger.info(
                    "%s: %.0f s%s. %s left.", outcome.job.name, outcome.seconds, score, left
                )
            else:
                logger.warning("%s failed: %s", outcome.job.name, outcome.failure)
                yield from _drop_dependants(due, outcome.job)


def _next_outcome(running: dict[Future[Outcome], Job]) -> Outcome | None:
    """None after a while without one, in which another command may have ended a job, or died."""
    if not running:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if not (ended := wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done):
        return None
    task = ended.pop()
    job = running.pop(task)
    try:
        return task.result()
    except BrokenProcessPool:
        return Outcome(job, 0.0, failure=_KILLED)


def _drop_dependants(due: dict[str, Job], failed: Job) -> Iterator[Outcome]:
    """Another method's set that shares a failed generator fails too, so that its row says so."""
    for job in [job for job in due.values() if job.needs == failed.name]:
        del due[job.name]
        if job.kind == "set" and job.method != failed.method:
            yield Outcome(job, 0.0, failure=f"Its generator, {failed.name}, failed.")
        yield from _drop_dependants(due, job)
