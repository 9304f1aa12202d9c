"""What an experiment compares, how often, and on which dialogs. No JAX, for `--help`."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Literal

import msgspec

from vhda_jax.core.chat import Server
from vhda_jax.core.errors import UserError
from vhda_jax.core.settings import require_within
from vhda_jax.corpus.dialog import Corpus, Dialog, is_predicted

BASELINE = "none"
FOLDS: Final = "folds"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What an experiment compares, and how often. Raises `UserError` for a value out of range."""

    methods: tuple[str, ...] = ("substitute", "mix")
    """Any that augment takes, such as auto, vhda, eda or substitute+reword. none always runs."""
    trackers: tuple[str, ...] = ("auto",)
    """Any of span, gce, glad and rnn. auto chooses as the track command does."""
    tracker_command: str | None = None
    """A tracker of your own, in place of auto. It is run with three more arguments, the paths of
    the training dialogs, the dialogs to label and its predictions: "python my_tracker.py"."""
    sets: int | None = None
    """Synthetic sets for each method; by default 3, or 1 for each fold."""
    seeds: int | None = None
    """Trackers trained on each set; by default 3, or 1 with folds."""
    baseline_runs: int | None = None
    """Trackers trained on the real dialogs alone; by default 10, or 1 for each fold."""
    fraction: float = 1.0
    """Keep this share of the training dialogs, and of the validation dialogs."""
    subset_seed: tuple[int, ...] = (0,)
    """Which dialogs to keep. Each seed is another subset, with its own baseline and generator."""
    num: int | None = None
    """Dialogs in a synthetic set; by default as many as the subset has for training."""
    ratio: float | None = None
    """Or how many for each of those."""
    split: Literal["test", "validation", "folds"] | None = None
    """What to score: by default test, or else folds, which cross-validates on the training and
    validation dialogs together. validation and folds leave test unscored."""
    folds: int = 5
    """How many parts cross-validation scores in turn."""
    generator_preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the generator."""
    generator_steps: int | None = None
    """Train each generator for exactly this many updates, with no early stop."""
    generator_per_set: bool = False
    """Train a generator for each set, and not one for each subset."""
    generator_run: tuple[Path, ...] = ()
    """Trained runs to use as generators. Each must be of exactly one of the subsets."""
    tracker_preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the trackers."""
    tracker_steps: int | None = None
    """Updates of every tracker in every arm; by default the preset's."""
    tracker_vectors: Path | None = None
    """Pretrained word vectors for the trackers, as a GloVe or word2vec text file."""
    encoder: str | None = None
    """For the span tracker: a BERT-style model's name at huggingface.co, or its folder."""
    seed: int = 0
    """Every other seed follows from this one, except those of the subsets."""
    server: Server = field(default_factory=Server)

    def __post_init__(self) -> None:
        require_within(self, "sets seeds baseline_runs", 1, 10_000)
        require_within(self, "generator_steps tracker_steps", 1)
        require_within(self, "seed", 0, 2**31)
        if not 0 < self.fraction <= 1:
            raise UserError(f"fraction is {self.fraction}, but must be above 0 and at most 1.")
        require_within(self, "folds", 2, 100)
        if self.split not in (None, "test", "validation", FOLDS):
            raise UserError(f"split is {self.split!r}, but must be test, validation or folds.")
        if self.split == FOLDS and not self.can_fold:
            raise UserError(
                "Cross-validation draws its own subsets, and trains its own generators."
            )
        if not self.trackers:
            raise UserError("Name at least one tracker.")
        if not self.subset_seed or min(self.subset_seed) < 0:
            raise UserError("Give at least one subset seed, and none below 0.")
        if self.fraction == 1 and len(set(self.subset_seed)) > 1:
            raise UserError("Several subset seeds need a fraction below 1, or all give the same.")
        if self.generator_per_set and self.generator_run:
            raise UserError("A trained run cannot be the generator when each set has its own.")

    @property
    def can_fold(self) -> bool:
        return self.fraction == 1 and not self.generator_run

    @property
    def counts(self) -> tuple[int, int, int]:
        """`sets`, `seeds` and `baseline_runs`. Folds differ in their seeds, so need one of each."""
        sets, seeds, runs = (1, 1, 1) if self.split == FOLDS else (3, 3, 10)
        return self.sets or sets, self.seeds or seeds, self.baseline_runs or runs

    @property
    def subsets(self) -> tuple[int, ...]:
        """The seeds of the subsets, each once, or the folds. The whole corpus is subset 0."""
        if self.split == FOLDS:
            return tuple(range(self.folds))
        return (0,) if self.fraction == 1 else tuple(dict.fromkeys(self.subset_seed))


def subset_of(corpus: Corpus, fraction: float, seed: int) -> Corpus:
    """A seeded share of the real training and validation dialogs, and no test split.

    With one seed, a smaller share lies within a larger one. Synthetic dialogs would bring in
    what the dialogs outside the share say, and make the baseline no baseline.
    """

    def share(dialogs: Sequence[Dialog], split: str) -> tuple[Dialog, ...]:
        rng = random.Random(f"{split} {seed}")
        real = [index for index, dialog in enumerate(dialogs) if not dialog.synthetic]
        order = sorted(real, key=lambda _: rng.random())
        kept = order[: max(1, round(fraction * len(real)))]
        return tuple(dialogs[index] for index in sorted(kept))

    return msgspec.structs.replace(
        corpus,
        train=share(corpus.train, "train"),
        validation=share(corpus.validation, "validation"),
        test=(),
    )


def fold_of(corpus: Corpus, folds: int, number: int) -> Corpus:
    """The real training and validation dialogs, with one fold of them as the test split.

    The folds follow from the dialogs' text, so a dialog that is there twice is in one fold. One
    that a tracker labelled is only trained on.
    """

    def lot(dialog: Dialog) -> bytes:
        return hashlib.sha256(ascii([turn.text for turn in dialog.turns]).encode()).digest()

    taken = {dialog.id for dialog in corpus.train}
    held = (
        msgspec.structs.replace(each, id=f"validation-{each.id}") if each.id in taken else each
        for each in corpus.validation
    )
    real = sorted((each for each in (*corpus.train, *held) if not each.synthetic), key=lot)
    lots = dict.fromkeys(lot(dialog) for dialog in real if not is_predicted(dialog))
    scored = set(list(lots)[number::folds])
    return msgspec.structs.replace(
        corpus,
        train=tuple(dialog for dialog in real if lot(dialog) not in scored),
        validation=(),
        test=tuple(each for each in real if lot(each) in scored and not is_predicted(each)),
    )
