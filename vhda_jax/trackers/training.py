"""Training, scoring and opening any tracker, and the table of those that have a name."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import digest, read_record, remove_partials, source_digests, write_record
from vhda_jax.core.settings import named
from vhda_jax.corpus.dialog import Corpus, Dialog, essence, user_turns
from vhda_jax.corpus.display import counted
from vhda_jax.corpus.formats import write_dialogs
from vhda_jax.corpus.loading import hold_out, refuse_overwrite, require_labels, splits_of
from vhda_jax.text.tokens import tokenize
from vhda_jax.text.values import ValueMatcher, known_values
from vhda_jax.trackers.base import Tracker, TrainedTracker
from vhda_jax.trackers.classifier import PaperTracker
from vhda_jax.trackers.metrics import score
from vhda_jax.trackers.span import tracker as span
from vhda_jax.trackers.span.schema import has_open_values
from vhda_jax.training.config import TrainingConfig, check_steps, override
from vhda_jax.training.devices import Hosts, single_device_mesh
from vhda_jax.training.run_folder import RunFormat, RunManifest

logger = logging.getLogger(__name__)

TRACKERS: dict[str, Tracker] = {
    "span": span.SpanTracker(),
    "rnn": PaperTracker("rnn", self_attention=False),
    "glad": PaperTracker("glad", conditioning="local"),
    "gce": PaperTracker("gce"),
}

AUTO = "auto"

FORMAT = 1
MANIFEST, METRICS, PREDICTIONS = "tracker.json", "metrics.json", "predictions.jsonl"

Wording = tuple[tuple[str, ...], ...]

SCORED = ("validation", "test")
_LONG_ENOUGH = 12
"""Tokens. With values aside, shorter dialogs come out alike by chance."""


class Manifest(RunManifest, frozen=True, kw_only=True):
    model: str = msgspec.field(name="tracker")
    vectors_sha256: str | None


RUNS = RunFormat(
    manifest=Manifest,
    manifest_name=MANIFEST,
    version=FORMAT,
    command="track",
    own_files=(METRICS, PREDICTIONS, "inventory.json", "vectors.npy", *span.FILES),
    free_to_change=("max_steps",),
    noun="tracker",
)
read_manifest, files_in = RUNS.read_manifest, RUNS.files_in


def named_preset(tracker: str | Tracker, preset: str) -> tuple[Any, TrainingConfig]:
    """The settings of `--tracker` and `--preset`."""
    return named("preset", preset, _chosen(tracker).presets)


def default_steps(tracker: str | Tracker = "gce", preset: str = "small") -> int:
    """Return how many updates `tracker` makes under `preset`, whatever the amount of data.

    Raises `UserError` if either name is unknown.
    """
    return named_preset(tracker, preset)[1].max_steps


def default_tracker(
    corpus: Corpus, preset: str, settings: Collection[str], *, vectors: bool
) -> str:
    """span for a corpus with open values, and gce, which does better on closed lists, otherwise.

    A preset, `settings` or word vectors that only one of them takes decide first.
    """

    def takes(name: str) -> bool:
        chosen = TRACKERS[name].presets.get(preset, ())
        return {field.name for each in chosen for field in fields(each)}.issuperset(settings)

    if vectors or preset not in TRACKERS["span"].presets or not takes("span"):
        return "gce"
    return "span" if not takes("gce") or has_open_values(corpus) else "gce"


def track(
    corpus: Corpus,
    folder: str | Path,
    *,
    tracker: str | Tracker = AUTO,
    preset: str = "small",
    encoder: str | Path | None = None,
    extra: Sequence[Dialog] = (),
    steps: int | None = None,
    seed: int = 0,
    vectors: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train a tracker into `folder` on `corpus.train` and `extra`, or resume it, and score it.

    `tracker` is a name or a `Tracker` of your own, and `preset` its size. "auto" is the one in
    `folder`, or else as `default_tracker` chooses. `encoder` is the span tracker's pretrained
    model, by its name at huggingface.co or its folder. A run makes `steps`
    updates (by default the preset's) from `seed`, and keeps the checkpoint with the best validation
    joint goal accuracy, or the last if there are under ten validation dialogs. `vectors` is a
    GloVe or word2vec text file. `settings` replace fields of the preset, by name. Those of `extra`
    that repeat a validation or test dialog are left out, and counted under `extra_left_out`.

    Returns the contents of `metrics.json`. Raises `UserError` for a bad setting, for a corpus with
    nothing to track, and for a folder that is in use or holds another run.
    """
    folder = Path(folder)
    check_steps(steps)
    changes = {"seed": seed, **(settings or {})} | ({"max_steps": steps} if steps else {})
    changes |= {} if encoder is None else {"encoder": str(encoder)}
    if tracker == AUTO and (folder / MANIFEST).exists():
        tracker = read_manifest(folder).model
    elif tracker == AUTO:
        tracker = default_tracker(corpus, preset, changes, vectors=vectors is not None)
    tracker = _chosen(tracker)
    config, training = override(*named_preset(tracker, preset), changes)
    corpus = _without_merged_copies(_with_validation(corpus))
    extra, left_out = _usable_extra(folder, corpus, tuple(extra))
    to_learn = replace(corpus, train=(*corpus.train, *extra), test=())
    job = tracker.prepare(to_learn, config, training, None if vectors is None else Path(vectors))
    manifest = Manifest(
        format=FORMAT,
        model=tracker.name,
        dataset=corpus.name,
        data_sha256=_data_digest(corpus, extra),
        vectors_sha256=job.vectors_sha256,
        config=config,
        training=training,
        sources=source_digests(corpus.files),
    )
    for name in (METRICS, PREDICTIONS):
        refuse_overwrite(folder / name, corpus.files)

    def resume(stored: Manifest) -> Manifest:
        if stored.training != training:
            (folder / METRICS).unlink(missing_ok=True)
        return replace(stored, training=training)

    def finished() -> dict[str, Any] | None:
        metrics = read_record(folder / METRICS, dict) if (folder / METRICS).exists() else {}
        asked = (training.max_steps, _test_digest(corpus))
        counted_so = metrics.get("extra_left_out", dict.fromkeys(left_out, 0)) == left_out
        same = (metrics.get("steps"), metrics.get("test_sha256")) == asked and counted_so
        return metrics if same else None

    hosts, create = Hosts(job.mesh or single_device_mesh()), partial(job.create, folder)
    steps = training.max_steps
    with RUNS.opened(folder, manifest, hosts, steps=steps, create=create, resume=resume):
        if metrics := hosts.ask_first(finished, dict):
            return metrics
        job.fit(folder)
        report = partial(_report, folder, tracker, manifest, corpus, len(extra), left_out)
        return hosts.ask_first(report, dict)


def load_tracker(folder: str | Path, tracker: Tracker | None = None) -> TrainedTracker:
    """Open the tracker that `track` trained in `folder`, as it was at its best validation.

    Give `tracker` if the run was made with one of your own. Raises `UserError` if the folder is no
    run of a known tracker, has no checkpoint yet, or is damaged.
    """
    folder = Path(folder)
    manifest = read_manifest(folder)
    tracker = tracker or TRACKERS.get(manifest.model)
    if tracker is None or tracker.name != manifest.model:
        raise UserError(
            f"{folder}: holds a run of the tracker {manifest.model!r}. "
            "To open it, pass that tracker's object to load_tracker."
        )
    example, _ = next(iter(tracker.presets.values()))
    config = RUNS.config_of(folder, manifest, type(example))
    return tracker.load(folder, replace(manifest, config=config))[0]


def _chosen(tracker: str | Tracker) -> Tracker:
    return named("tracker", tracker, TRACKERS) if isinstance(tracker, str) else tracker


def _with_validation(corpus: Corpus) -> Corpus:
    if not corpus.train:
        raise UserError(f"{corpus.name}: has no training dialogs.")
    corpus = hold_out(corpus)
    for split, dialogs in splits_of(corpus).items():
        if not user_turns(dialogs):
            raise UserError(f"{corpus.name}: the {split} split has no user turn to track.")
    return corpus


def _without_merged_copies(corpus: Corpus) -> Corpus:
    """Synthetic dialogs in the training split are held to the same rule as extra ones."""
    made = [dialog for dialog in corpus.train if dialog.synthetic]
    real = tuple(dialog for dialog in corpus.train if not dialog.synthetic)
    kept = {dialog.id for dialog in without_copies(replace(corpus, train=real), made)[0]}
    train = tuple(dialog for dialog in corpus.train if not dialog.synthetic or dialog.id in kept)
    if copies := len(corpus.train) - len(train):
        logger.warning(
            "%s: left out %s that repeat a validation or test dialog.",
            *(corpus.name, counted(copies, "synthetic dialog")),
        )
    return replace(corpus, train=train)


def _usable_extra(
    folder: Path, corpus: Corpus, given: Sequence[Dialog]
) -> tuple[tuple[Dialog, ...], dict[str, int]]:
    """`without_copies`, with a warning. A run that has already learnt the copies is refused."""
    require_labels(given, "The extra dialogs")
    extra, left_out = without_copies(corpus, given)
    if len(extra) == len(given):
        return extra, left_out
    logger.warning(
        "%s: left out %d of %s: %d repeat a validation dialog, and %d a test dialog.",
        *(folder, len(given) - len(extra), counted(len(given), "extra dialog")),
        *(left_out["validation"], left_out["test"]),
    )
    begun = (folder / MANIFEST).exists()  # As when the test split came after the training.
    if begun and read_manifest(folder).data_sha256 == _data_digest(corpus, given):
        raise UserError(
            f"{folder}: was trained on extra dialogs that repeat scored ones, so its scores would "
            "be too high. Name another folder, to train without them."
        )
    return extra, left_out


def _data_digest(corpus: Corpus, extra: Sequence[Dialog]) -> str:
    return digest(
        (*map(essence, (corpus.train, extra, corpus.validation)), corpus.ontology.essence())
    )


def _test_digest(corpus: Corpus) -> str:
    others = [turn.alternatives for turn in user_turns(corpus.test)]
    return digest((essence(corpus.test), others) if any(others) else essence(corpus.test))


def _report(
    folder: Path,
    tracker: Tracker,
    manifest: Manifest,
    corpus: Corpus,
    extra: int,
    left_out: dict[str, int],
) -> dict[str, Any]:
    """`metrics.json` is written last, and marks the run as finished."""
    trained, step = tracker.load(folder, manifest)
    metrics = {
        "tracker": manifest.model,
        "dataset": manifest.dataset,
        "seed": manifest.training.seed,
        "train_dialogs": len(corpus.train),
        "extra_dialogs": extra,
        "extra_left_out": left_out,
        "steps": manifest.training.max_steps,
        "best_step": step,
        "pretrained_vectors": manifest.vectors_sha256 is not None,
        "test_sha256": _test_digest(corpus),
    }
    for split in ("validation", "test"):
        if dialogs := getattr(corpus, split):
            predicted = trained.predict(dialogs)
            metrics |= {split: score(predicted, dialogs), "predictions": split}
    for name in (PREDICTIONS, METRICS):
        remove_partials(folder, name)
    write_dialogs(predicted, folder / PREDICTIONS)
    write_record(folder / METRICS, metrics)
    return metrics


def without_copies(
    corpus: Corpus, extra: Sequence[Dialog]
) -> tuple[tuple[Dialog, ...], dict[str, int]]:
    """Those of `extra` that repeat no scored dialog, and by split how many of the rest do.

    A repeat has all of a scored dialog's words, or, values aside, all that its user says. What the
    training split could have given is no repeat: a dialog that it has too, or, values aside, one
    whose every user turn it has.
    """
    left_out = dict.fromkeys(SCORED, 0)
    if not extra:
        return (), left_out
    every = (*corpus.train, *corpus.validation, *corpus.test, *extra)
    matcher = ValueMatcher(known_values(every, corpus.ontology))

    def wording(dialog: Dialog) -> Wording:
        said = (matcher.mask(turn.text) for turn in user_turns([dialog]))
        # The article follows the value.
        return tuple(tuple("a" if word == "an" else word for word in words) for words in said)

    trained = set(map(_words, corpus.train))
    usual = {turn for dialog in corpus.train for turn in wording(dialog)}
    by_words: dict[Wording, str] = {}
    by_wording: dict[Wording, str] = {}
    for split in SCORED:
        for dialog in getattr(corpus, split):
            if (words := _words(dialog)) not in trained:
                by_words[words] = split
            turns = wording(dialog)
            if sum(map(len, turns)) >= _LONG_ENOUGH and not usual.issuperset(turns):
                by_wording[turns] = split
    kept = []
    for dialog in extra:
        if repeated := by_words.get(_words(dialog)) or by_wording.get(wording(dialog)):
            left_out[repeated] += 1
        else:
            kept.append(dialog)
    return tuple(kept), left_out


def _words(dialog: Dialog) -> Wording:
    """Without a closing turn of the system, which some formats drop and no tracker reads."""
    turns = list(dialog.turns)
    while turns and turns[-1].speaker == "system":
        turns.pop()
    return tuple(words for turn in turns if (words := tokenize(turn.text)))
