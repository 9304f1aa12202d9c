"""How long the remaining jobs will take: a rough guess at first, then from their like."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from statistics import median

from vhda_jax.augment.methods import method_named
from vhda_jax.evaluation.experiment.jobs import Job, Outcome
from vhda_jax.evaluation.experiment.setting import Setting
from vhda_jax.trackers import default_steps

# Seconds on one core of a CPU, for dialogs as long as those of WoZ 2.0. The figures of the
# small preset are fitted to measured runs.
_GENERATOR_STEP = {"tiny": 0.15, "small": 0.6, "paper": 8.0}
_GENERATED_DIALOG = {"tiny": 0.03, "small": 0.067, "paper": 1.5}
_TRACKER_RUN = {"tiny": 20.0, "small": 55.0, "paper": 3600.0}
_SLOWER_TRACKERS = {"glad": 1.8}
_COMPILING = {"generator": 45.0, "set": 25.0, "tracker": 10.0}


def time_left(
    setting: Setting, jobs: Collection[Job], outcomes: Iterable[Outcome], workers: int
) -> str:
    measured = defaultdict(list)
    for outcome in outcomes:
        if outcome.failure is None:
            measured[_like(outcome.job)].append(outcome.seconds)
    typical = {like: median(seconds) for like, seconds in measured.items()}
    seconds = {job.name: typical.get(_like(job), _guess(setting, job)) for job in jobs}
    ends: dict[str | None, float] = {}
    for job in jobs:  # A job comes after the one it needs.
        ends[job.name] = ends.get(job.needs, 0) + seconds[job.name]
    total = max([sum(seconds.values()) / workers, *ends.values()])
    guessed = sum(seconds[job.name] for job in jobs if _like(job) not in typical)
    basis = "a rough guess" if guessed > 0.25 * sum(seconds.values()) else "by finished jobs"
    return f"about {_duration(total)} ({basis})"


def _like(job: Job) -> tuple[str, str]:
    return job.kind, job.tracker or job.method


def _guess(setting: Setting, job: Job) -> float:
    plan = setting.plan
    if job.tracker is not None:
        share = setting.tracker_steps[job.tracker] / default_steps(job.tracker, plan.tracker_preset)
        work = share * _TRACKER_RUN[plan.tracker_preset] * _SLOWER_TRACKERS.get(job.tracker, 1)
    elif job.kind == "generator":
        steps = plan.generator_steps or min(2500, 180 + 1.08 * len(setting.cuts[job.subset].train))
        work = steps * _GENERATOR_STEP[plan.generator_preset]
    elif method_named(job.method).model:
        work = setting.num * _GENERATED_DIALOG[plan.generator_preset]
    else:
        return 1 + setting.num / 100
    return _COMPILING[job.kind] + work


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
