"""An experiment's own records: its recipe, and the outcome of each job that has ended.

The recipe is what must stay the same for runs to share a table. Counts, methods and trackers may
grow.
"""

import hashlib
import os
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from vhda_jax.augment.methods import method_named
from vhda_jax.core.errors import UserError
from vhda_jax.core.files import digest, read_record, write_record
from vhda_jax.corpus.dialog import essence
from vhda_jax.evaluation.experiment.jobs import MANIFEST, Experiment, Outcome, methods_of
from vhda_jax.evaluation.experiment.plan import FOLDS
from vhda_jax.generator.run_folder import data_digest, read_manifest, steps_logged
from vhda_jax.model.config import preset
from vhda_jax.trackers.command import words_of_command
from vhda_jax.trackers.training import named_preset
from vhda_jax.training import folders
from vhda_jax.training.folders import read_versioned

_IN_WORDS = {
    "data_sha256": "the dialogs or the ontology differ",
    "scored_sha256": "the scored dialogs differ",
    "tracker_vectors_sha256": "the word vectors differ",
    "files of the preset of your own": "a file that the tracker's command names has changed",
}
_FOLLOW_FROM_OTHERS = ("dataset", "train_dialogs", "validation_dialogs", "scored_dialogs")

FORMAT = 1


class Generator(msgspec.Struct, frozen=True):
    preset: str | None
    """None for a run that the user gave."""
    steps: int | None
    per_set: bool = False
    given_sha256: str | None = None


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    data_sha256: str
    """Of the training and validation splits and the ontology."""
    split: str
    scored_sha256: str
    fraction: float
    train_dialogs: int
    validation_dialogs: int
    scored_dialogs: int
    seed: int
    tracker_preset: str
    tracker_vectors_sha256: str | None
    num: int | None
    """None until some method is run."""
    tracker_steps: dict[str, int]
    generators: dict[str, Generator]
    """By the folder of the arm, such as subset-0/vhda."""
    settings: dict[str, dict[str, Any]] = {}
    """What each preset in use stood for, such as "small gce". Another release may change that."""
    folds: int | None = None


def recipe_of(experiment: Experiment) -> Recipe:
    """The recipe that `experiment` asks for. Raises `UserError` if its vectors cannot be read."""
    plan, seen = experiment.plan, next(iter(experiment.subsets.values()))
    trained = Generator(plan.generator_preset, plan.generator_steps, plan.generator_per_set)
    return Recipe(
        dataset=experiment.corpus.name,
        data_sha256=data_digest(experiment.corpus),
        split=str(plan.split),
        scored_sha256=digest(essence(experiment.all_scored)),
        fraction=plan.fraction,
        train_dialogs=len(seen.train),
        validation_dialogs=len(seen.validation),
        scored_dialogs=len(experiment.all_scored),
        seed=plan.seed,
        tracker_preset=plan.tracker_preset,
        tracker_vectors_sha256=_file_digest(plan.tracker_vectors) if plan.tracker_vectors else None,
        num=experiment.num if methods_of(plan) else None,
        tracker_steps=experiment.tracker_steps,
        generators={
            f"subset-{subset}/{method}": (
                _given(run) if (run := experiment.given.get((subset, method))) else trained
            )
            for subset in plan.subsets
            for method in methods_of(plan)
            if method_named(method).model
        },
        settings=_settings(experiment),
        folds=plan.folds if plan.split == FOLDS else None,
    )


def _settings(experiment: Experiment) -> dict[str, dict[str, Any]]:
    """Without the seed, which is each job's own, or a tracker's length, which is kept apart."""
    plan, settings = experiment.plan, {}
    if plan.tracker_command:
        files = filter(os.path.isfile, words_of_command(plan.tracker_command))
        digests = [_file_digest(Path(name)) for name in files]
        settings["of your own"] = {"command": plan.tracker_command, "files": digests}
    if plan.server.base_url:
        settings["llm"] = {"model": str(plan.server.llm)}
    for name, tracker in experiment.trackers.items():
        fields = _fields(*named_preset(tracker, plan.tracker_preset), without=("seed", "max_steps"))
        if plan.encoder and "encoder" in fields:
            fields["encoder"] = plan.encoder
        settings[f"{plan.tracker_preset} {name}"] = fields
    for method in methods_of(plan):
        model = method_named(method).model
        if model and any((subset, method) not in experiment.given for subset in plan.subsets):
            fields = _fields(*preset(plan.generator_preset, model=model), without=("seed",))
            settings[f"{plan.generator_preset} {model}"] = fields
    return settings


def _fields(config: Any, training: Any, *, without: tuple[str, ...]) -> dict[str, Any]:
    """As they are read back from JSON, where a tuple is a list."""
    fields = msgspec.json.decode(msgspec.json.encode(asdict(config) | asdict(training)))
    return {name: value for name, value in fields.items() if name not in without}


def _extended(stored: Recipe, asked: Recipe, folder: Path) -> Recipe:
    """`stored`, with what `asked` adds. Raises if they disagree."""
    before = msgspec.structs.asdict(stored)
    num = stored.num or asked.num
    pairs = {
        name: (before[name], now)
        for name, now in msgspec.structs.asdict(asked).items()
        if not isinstance(now, dict) and name not in _FOLLOW_FROM_OTHERS
    }
    pairs["num"] = (num, asked.num or num)
    for name, steps in asked.tracker_steps.items():
        pairs[f"tracker_steps of {name}"] = (stored.tracker_steps.get(name, steps), steps)
    for name, now in asked.generators.items():
        then = stored.generators.get(name, now)
        pairs[f"the generator of {name}"] = (_named(then), _named(now))
    for name, fields in asked.settings.items():
        kept = stored.settings.get(name, fields)
        for field in kept:  # A field that a later release adds starts as what was done before.
            pairs[f"{field} of the preset {name}"] = (kept[field], fields.get(field))
    if differences := [
        _IN_WORDS.get(name, f"{name} was {then} and is now {now}")
        for name, (then, now) in pairs.items()
        if then != now
    ]:
        raise UserError(
            f"{folder}: holds another experiment: {'; '.join(differences[:4])}. "
            "Repeat its settings to go on with it, or name another folder."
        )
    return msgspec.structs.replace(
        stored,
        num=num,
        tracker_steps=stored.tracker_steps | asked.tracker_steps,
        generators=stored.generators | asked.generators,
        settings=stored.settings | asked.settings,
    )


def describe(generator: Generator) -> str:
    """How a generator was trained, in a few words."""
    if generator.preset is None:
        return f"a run trained beforehand for {generator.steps} updates"
    length = f"{generator.steps} updates" if generator.steps else "stopped early"
    return f"preset {generator.preset}, {length}"


def _named(generator: Generator) -> str:
    detail = (generator.given_sha256 or "")[:12] or ("per set" if generator.per_set else "shared")
    return f"({describe(generator)}, {detail})"


def _given(run: Path) -> Generator:
    """Known by its settings and length, so that it may be moved."""
    manifest = read_manifest(run)
    made_by = (*map(_departures, (manifest.config, manifest.training)), manifest.vectors_sha256)
    return Generator(None, steps_logged(run), given_sha256=digest(made_by))


def _departures(settings: Any) -> dict[str, Any]:
    """From the defaults, so that a new field changes no digest."""
    usual = asdict(type(settings)())
    return {name: value for name, value in asdict(settings).items() if value != usual[name]}


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from error


class _Manifest(msgspec.Struct):
    format: int
    recipe: Recipe


def claim_folder(folder: Path, wait: float) -> AbstractContextManager[None]:
    """Lock `folder`. Raises `UserError` if it is in use, or holds anything but an experiment."""
    return folders.claimed(folder, MANIFEST, _stored_recipe, kind="experiment", wait=wait)


def adopt_recipe(folder: Path, asked: Recipe, *, busy: bool) -> Recipe:
    """Add `asked` to the folder's recipe, store the result and return it.

    Raises `UserError` if jobs were begun under a recipe that disagrees with it, or some
    command is `busy` with one.
    """
    path = folder / MANIFEST
    stored = _stored_recipe(folder) if path.exists() else None
    if stored and (busy or (folder / "jobs").exists() or any(folder.glob("subset-*"))):
        asked = _extended(stored, asked, folder)
    if asked != stored:
        write_record(path, _Manifest(FORMAT, asked))
    return asked


def shared_generators(recipe: Recipe, folder: Path) -> dict[str, str]:
    """For each arm, the method whose generators it draws from, as `jobs_of` takes it.

    `vhda` and `vhda+reword` would train the same weights, so the one that came first trains for
    both. An arm keeps generators of its own if it asks for other settings or has begun them.
    """
    first: dict[tuple[str, str, Generator], str] = {}
    shared = {}
    for arm, generator in recipe.generators.items():
        subset, method = arm.split("/")
        owner = first.setdefault((subset, method.partition("+")[0], generator), method)
        if not any(any((root / arm).glob("generator-*")) for root in (folder, folder / "jobs")):
            shared[arm] = owner
    return shared


def read_outcomes(folder: Path) -> dict[str, Outcome]:
    """The outcome of every job that has ended in `folder`, by the job's name."""
    outcomes = (read_record(path, Outcome) for path in sorted(folder.glob("jobs/**/*.json")))
    return {outcome.job.name: outcome for outcome in outcomes}


def write_outcome(folder: Path, outcome: Outcome) -> None:
    write_record(folder / "jobs" / f"{outcome.job.name}.json", outcome)


def _stored_recipe(folder: Path) -> Recipe:
    return read_versioned(folder, MANIFEST, _Manifest, FORMAT, command="experiment").recipe
