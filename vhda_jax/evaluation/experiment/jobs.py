"""An experiment as jobs: train a generator, draw a set from it, train a tracker on the set."""

import dataclasses
import hashlib
import logging
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from vhda_jax.augment.base import Request
from vhda_jax.augment.methods import how_many, method_named, require_server_suits
from vhda_jax.augment.screening import draw_dialogs
from vhda_jax.core.chat import Chat
from vhda_jax.core.errors import UserError
from vhda_jax.core.files import read_record
from vhda_jax.core.progress import warnings_only
from vhda_jax.core.settings import named
from vhda_jax.corpus import Corpus, Dialog, read_dialogs, write_dialogs
from vhda_jax.corpus.dialog import user_turns
from vhda_jax.corpus.display import quoted
from vhda_jax.corpus.loading import hold_out
from vhda_jax.evaluation.experiment.plan import BASELINE, FOLDS, Plan, fold_of, subset_of
from vhda_jax.generator.run_folder import read_manifest, steps_logged
from vhda_jax.generator.training import fit, trained_on
from vhda_jax.model.config import preset
from vhda_jax.trackers import Tracker, default_steps, track
from vhda_jax.trackers.command import COMMAND, track_by_command, words_of_command
from vhda_jax.trackers.training import AUTO, TRACKERS, default_tracker
from vhda_jax.trackers.training import MANIFEST as TRACKER_MANIFEST
from vhda_jax.trackers.training import read_manifest as read_tracker_manifest

logger = logging.getLogger(__name__)

MANIFEST, DIALOGS = "experiment.json", "dialogs.jsonl"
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
    """The plan's methods without the baseline, each once, and with `auto` resolved."""
    return list(dict.fromkeys(method_named(m).name for m in plan.methods if m != BASELINE))


def jobs_of(
    plan: Plan, given: Collection[tuple[int, str]] = (), shared: Mapping[str, str] | None = None
) -> list[Job]:
    """List the plan's jobs, each after the one it needs. Generators take longest, and come first.

    `given` has the subsets and methods for which the user brought a generator. `shared` maps an
    arm, such as subset-0/vhda+reword, to the method whose generators it draws from.
    """
    every = (
        job for subset in plan.subsets for job in _of_subset(plan, subset, given, shared or {})
    )
    jobs = {job.name: job for job in every}
    return sorted(jobs.values(), key=lambda job: ("generator", "set", "tracker").index(job.kind))


def _of_subset(
    plan: Plan, subset: int, given: Collection[tuple[int, str]], shared: Mapping[str, str]
) -> Iterator[Job]:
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

    sets, seeds, baseline_runs = plan.counts
    yield from trackers(f"subset-{subset}/{BASELINE}", BASELINE, baseline_runs, None)
    for method in methods_of(plan):
        arm = f"subset-{subset}/{method}"
        for number in range(sets):
            generator = None
            if method_named(method).model and (subset, method) not in given:
                index = number if plan.generator_per_set else 0
                owner = shared.get(arm, method)
                generator = f"subset-{subset}/{owner}/generator-{index}"
                yield Job(generator, "generator", subset, owner, plan.seed + index)
            name = f"{arm}/set-{number}"
            yield Job(name, "set", subset, method, seed_of(name), number, needs=generator)
            yield from trackers(name, method, seeds, number)


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A plan checked against a corpus: all that its jobs share."""

    plan: Plan
    folder: Path
    corpus: Corpus
    """Whole, with a validation split."""
    subsets: dict[int, Corpus]
    """What each subset's arms may see, by its seed."""
    scored: dict[int, tuple[Dialog, ...]]
    """What they are scored on."""
    num: int
    tracker_steps: dict[str, int]
    given: dict[tuple[int, str], Path]
    """The user's own generators, by subset and method."""
    trackers: dict[str, Tracker]
    """By name, the user's own too."""

    @property
    def all_scored(self) -> tuple[Dialog, ...]:
        parts = list(self.scored.values())
        return sum(parts, ()) if self.plan.split == FOLDS else parts[0]

    def run(self, job: Job) -> Outcome:
        """Do `job`, or go on from where it was interrupted. A `UserError` becomes its failure."""
        started, scores, failure = time.monotonic(), None, None
        try:
            if job.kind == "generator":
                self._train_generator(job)
            elif job.kind == "set":
                self._draw_set(job)
            else:
                scores = self._train_tracker(job)
        except UserError as error:
            failure = str(error)
        return Outcome(job, round(time.monotonic() - started, 1), scores, failure)

    def _train_generator(self, job: Job) -> None:
        fit(
            self.subsets[job.subset],
            self.folder / job.name,
            model=str(method_named(job.method).model),
            preset=self.plan.generator_preset,
            steps=self.plan.generator_steps,
            settings={"seed": job.seed},
        )

    def _draw_set(self, job: Job) -> None:
        seen = self.subsets[job.subset]
        run = self.folder / job.needs if job.needs else self.given.get((job.subset, job.method))
        method = method_named(job.method)
        request = Request(
            train=seen.train,
            ontology=seen.ontology,
            num=self.num,
            seed=job.seed,
            run=self.folder / job.name / "llm" if method.word else run,
            server=self.plan.server,
        )
        write_dialogs(draw_dialogs(method, request), self.folder / job.name / DIALOGS)

    def _train_tracker(self, job: Job) -> Scores:
        assert job.tracker is not None
        seen, scored = self.subsets[job.subset], self.scored[job.subset]
        extra = read_dialogs(self.folder / job.needs / DIALOGS) if job.needs else ()
        if job.tracker == COMMAND and self.plan.tracker_command:
            corpus, folder = msgspec.structs.replace(seen, test=scored), self.folder / job.name
            scores = track_by_command(self.plan.tracker_command, corpus, extra, folder, job.seed)
            return {name: scores[name] for name in METRICS}
        # A share of the validation split is too small to score on, so the whole stands in for test.
        apart = self.plan.split != "validation" or scored != seen.validation
        metrics = track(
            msgspec.structs.replace(seen, test=scored if apart else ()),
            self.folder / job.name,
            tracker=self.trackers[job.tracker],
            preset=self.plan.tracker_preset,
            extra=extra,
            steps=self.tracker_steps[job.tracker],
            seed=job.seed,
            vectors=None if job.tracker == "span" else self.plan.tracker_vectors,
            encoder=self.plan.encoder if job.tracker == "span" else None,
        )
        return {name: metrics["test" if apart else "validation"][name] for name in METRICS}


def set_up(corpus: Corpus, folder: Path, plan: Plan, own: Tracker | None = None) -> Experiment:
    """Check `plan` against `corpus`, and draw its subsets. Nothing is written to `folder` yet.

    The experiment's plan names its split and its trackers, of which `own` is one.

    Raises `UserError` for an unknown method, tracker or preset, a missing split, or a given
    generator that was trained on other dialogs.
    """
    methods, plan = methods_of(plan), _with_named_trackers(plan, corpus, folder, own)
    preset(plan.generator_preset)
    require_server_suits(list(map(method_named, methods)), plan.server)
    if plan.server.base_url:  # The recipe names the model, so that a resumed run has the same.
        with closing(Chat(plan.server, folder)) as chat:
            plan = dataclasses.replace(
                plan, server=dataclasses.replace(plan.server, llm=chat.model)
            )
    known = TRACKERS | ({own.name: own} if own else {})
    names = [name for name in plan.trackers if name != COMMAND or not plan.tracker_command]
    trackers = {name: named("tracker", name, known) for name in names}
    defaults = {name: default_steps(each, plan.tracker_preset) for name, each in trackers.items()}
    if not corpus.train:
        raise UserError(f"{corpus.name}: has no training dialogs.")
    if plan.split == "test" and not corpus.test:
        raise UserError(f"{corpus.name}: has no test split. Score the validation split instead.")
    corpus = hold_out(corpus)
    plan = dataclasses.replace(plan, split=plan.split or _default_split(corpus, folder, plan))
    if plan.split == FOLDS:
        folds = {number: fold_of(corpus, plan.folds, number) for number in plan.subsets}
        if not all(user_turns(each.test) for each in folds.values()):
            raise UserError(
                f"{corpus.name}: has too few dialogs for {plan.folds} folds. Those with a "
                "tracker's confidence are not scored; empty it where you have checked every label."
            )
        scored = {number: each.test for number, each in folds.items()}
        with warnings_only():
            subsets = {n: subset_of(hold_out(each), 1, 0) for n, each in folds.items()}
    else:
        subsets = {subset: subset_of(corpus, plan.fraction, subset) for subset in plan.subsets}
        scored = dict.fromkeys(subsets, getattr(corpus, str(plan.split)))
    return Experiment(
        plan=plan,
        folder=folder,
        corpus=corpus,
        subsets=subsets,
        scored=scored,
        num=how_many(len(subsets[plan.subsets[0]].train), plan.num, plan.ratio),
        tracker_steps={name: plan.tracker_steps or steps for name, steps in defaults.items()},
        given=_given_generators(plan, methods, subsets),
        trackers=trackers,
    )


class _Begun(msgspec.Struct):
    recipe: dict[str, Any]


def _default_split(
    corpus: Corpus, folder: Path, plan: Plan
) -> Literal["test", "validation", "folds"]:
    if corpus.test:
        return "test"
    is_begun = (folder / MANIFEST).exists() and any(folder.glob("subset-*"))
    stored = is_begun and read_record(folder / MANIFEST, _Begun).recipe.get("split")
    real = sum(not each.synthetic for each in (*corpus.train, *corpus.validation))
    if plan.can_fold and stored != "validation" and real >= 2 * min(plan.folds, Plan.folds):
        return FOLDS
    logger.warning("%s has no test split, so the validation split is scored.", corpus.name)
    return "validation"


def _with_named_trackers(plan: Plan, corpus: Corpus, folder: Path, own: Tracker | None) -> Plan:
    """`auto` is the user's own, or the tracker that an experiment was begun with."""
    if own and (own.name in (*TRACKERS, AUTO, COMMAND) or not re.fullmatch(r"\w[\w.-]*", own.name)):
        raise UserError(f"Name your tracker by a word of its own, and not {quoted(own.name)}.")
    if plan.tracker_command is not None:
        words_of_command(plan.tracker_command)
    if theirs := [*([own.name] if own else []), *([COMMAND] if plan.tracker_command else [])]:
        ours = (name for name in plan.trackers if name != AUTO)
        return dataclasses.replace(plan, trackers=tuple(dict.fromkeys([*ours, *theirs])))
    if AUTO not in plan.trackers:
        return plan
    begun = sorted(folder.glob(f"subset-*/{BASELINE}/*/{TRACKER_MANIFEST}"))
    settings, vectors = ["encoder"] if plan.encoder else [], plan.tracker_vectors is not None
    chosen = (
        read_tracker_manifest(begun[0].parent).model
        if begun
        else default_tracker(corpus, plan.tracker_preset, settings, vectors=vectors)
    )
    names = dict.fromkeys(chosen if name == AUTO else name for name in plan.trackers)
    return dataclasses.replace(plan, trackers=tuple(names))


def _given_generators(
    plan: Plan, methods: list[str], subsets: dict[int, Corpus]
) -> dict[tuple[int, str], Path]:
    given: dict[tuple[int, str], Path] = {}
    for run in plan.generator_run:
        manifest = read_manifest(run)
        users = [name for name in methods if method_named(name).model == manifest.model]
        fitting = [subset for subset, seen in subsets.items() if trained_on(seen, manifest)]
        if not users:
            raise UserError(f"{run}: is a run of {manifest.model}, which no chosen method uses.")
        if not fitting:
            raise UserError(
                f"{run}: was not trained on exactly the dialogs and ontology of a subset of this "
                "experiment, so its dialogs would not be a fair comparison."
            )
        if not steps_logged(run):
            raise UserError(f"{run}: has no checkpoint yet. Run the train command again.")
        for key in ((subset, method) for subset in fitting for method in users):
            if given.setdefault(key, run) != run:
                raise UserError(f"{given[key]} and {run} are generators of one subset. Give one.")
    return given
