"""An experiment as jobs: train a generator, draw a set from it, train a tracker on the set."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Literal

import msgspec

from vhda_jax.augment.methods import method_named
from vhda_jax.evaluation.experiment.plan import BASELINE, Plan

Scores = dict[str, float]
METRICS = ("joint_goal", "request", "inform")


class Job(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    """Also the path of what it makes, within the experiment's folder."""
    kind: Literal["generator", "set", "tracker"]
    subset: int
    method: str
    seed: int
    set: int | None = None
    tracker: str | None = None
    needs: str | None = None
    """The name of the job that must come first."""


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    job: Job
    seconds: float
    scores: Scores | None = None
    failure: str | None = None


def methods_of(plan: Plan) -> list[str]:
    """Each once, by its own name, and without the baseline."""
    return list(dict.fromkeys(method_named(m).name for m in plan.methods if m != BASELINE))


def jobs_of(plan: Plan, given: Collection[tuple[int, str]]) -> list[Job]:
    """Generators first, since they take longest. `given` subsets and methods have one already."""
    jobs = {job.name: job for subset in plan.subsets for job in _of_subset(plan, subset, given)}
    return sorted(jobs.values(), key=lambda job: ("generator", "set", "tracker").index(job.kind))


def _of_subset(plan: Plan, subset: int, given: Collection[tuple[int, str]]) -> Iterator[Job]:
    def seed_of(name: str) -> int:
        """Each set and tracker has its own, so that they are independent, as the intervals assume.

        Generators count up from the plan's seed, so those of other subsets or methods share theirs.
        """
        return int.from_bytes(hashlib.sha256(f"{plan.seed} {name}".encode()).digest()[:4]) >> 1

    def trackers(place: str, method: str, count: int, number: int | None) -> Iterator[Job]:
        needs = None if number is None else place
        for tracker in plan.trackers:
            for index in range(count):
                name = f"{place}/{tracker}-{index}"
                yield Job(name, "tracker", subset, method, seed_of(name), number, tracker, needs)

    yield from trackers(f"subset-{subset}/{BASELINE}", BASELINE, plan.baseline_runs, None)
    for method in methods_of(plan):
        arm = f"subset-{subset}/{method}"
        for number in range(plan.sets):
            generator = None
            if method_named(method).model and (subset, method) not in given:
                index = number if plan.generator_per_set else 0
                generator = f"{arm}/generator-{index}"
                yield Job(generator, "generator", subset, method, plan.seed + index)
            name = f"{arm}/set-{number}"
            yield Job(name, "set", subset, method, seed_of(name), number, needs=generator)
            yield from trackers(name, method, plan.seeds, number)
