"""What a tracker must offer. `track` does the rest: the run folder, resuming and scoring.

To add one, write a file with a `Tracker` and give it a line in `training.TRACKERS`. An object of
your own needs no line: pass it to `track` and to `load_tracker`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from jax.sharding import Mesh
from msgspec.structs import replace

from vhda_jax.core.errors import UserError
from vhda_jax.corpus.dialog import INFORM, Act, Corpus, Dialog, Turn
from vhda_jax.training.config import TrainingConfig
from vhda_jax.training.run_folder import RunManifest

Predict = Callable[[Iterable[Dialog]], tuple[Dialog, ...]]
"""From dialogs to the same dialogs, with predicted `acts` and `goal` on the user turns."""


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """A tracker that is ready to train. Each function is given the run folder."""

    fit: Callable[[Path], None]
    """Trains for `max_steps` steps in all, going on from whatever the folder holds."""
    create: Callable[[Path], None] = lambda folder: None
    """Writes the files that never change, such as a vocabulary, when the folder is new."""
    vectors_sha256: str | None = None
    """A digest of the pretrained vectors that it reads, so that a resumed run has the same."""
    mesh: Mesh | None = None
    """The devices that `fit` uses, if not just one. Every host that has some of them calls it."""


class Tracker(Protocol):
    """A kind of dialog state tracker."""

    @property
    def presets(self) -> Mapping[str, tuple[Any, TrainingConfig]]:
        """By the name of each preset, a dataclass of the tracker's settings, and how to train."""

    @property
    def name(self) -> str:
        """The name that its run folders and metrics record."""

    def prepare(
        self, corpus: Corpus, config: Any, training: TrainingConfig, vectors: Path | None
    ) -> TrainingJob:
        """Get ready to learn `corpus.train` and to validate on `corpus.validation`.

        `config` and `training` are a preset with the user's changes, and `vectors` is their file
        of word vectors, if any. Write nothing yet, and raise `UserError` for unusable input.
        """

    def load(self, folder: Path, manifest: RunManifest) -> tuple["TrainedTracker", int]:
        """Return the best model that was trained in `folder`, and the step that it is from.

        `manifest.config` holds the settings that it was trained with.
        """


@dataclass(frozen=True)
class State:
    """What a tracker believes after a user turn."""

    goal: dict[str, str]
    """The value of each slot that has one."""
    confidence: dict[str, float]
    """For every slot, the tracker's own probability that its value, or having none, is right."""
    acts: tuple[Act, ...] = ()
    """The turn's informs and requests."""

    def label(self, turn: Turn) -> Turn:
        """`turn` with these acts and this goal."""
        goal = tuple(Act(INFORM, slot, value) for slot, value in self.goal.items())
        return replace(turn, acts=self.acts, goal=goal, spans=(), alternatives=())


class Session(ABC):
    """One dialog, tracked as it goes on. `state` is the latest."""

    def __init__(self, slots: Iterable[str]) -> None:
        self.state = State({}, dict.fromkeys(slots, 1.0))
        self._system: list[Turn] = []

    def step(self, turn: Turn | str, *, system: str = "") -> State:
        """Take the next turn, and return the state after it.

        `turn` is either speaker's, or the user's text. `system` is what the system said before it.
        """
        turn = Turn("user", turn) if isinstance(turn, str) else turn
        self._system += [Turn("system", system)] if system else []
        if turn.speaker == "system":
            self._system.append(turn)
        else:
            self.state, self._system = self._track(self._system, turn), []
        return self.state

    @abstractmethod
    def _track(self, system: list[Turn], user: Turn) -> State:
        """The state after a user turn and the system's turns before it."""


class TrainedTracker:
    """A tracker with its weights, as `load_tracker` returns it."""

    def __init__(self, predict: Predict, session: Callable[[], Session] | None = None) -> None:
        self._predict, self._session = predict, session

    def session(self) -> Session:
        """Begin a dialog, to be tracked one turn at a time. Its states are those of `predict`.

        Sessions share the weights and nothing else. Raises `UserError` for a tracker of your own
        that offers none.
        """
        if self._session is None:
            raise UserError("This tracker takes only whole dialogs. Use predict.")
        return self._session()

    def predict(self, dialogs: Iterable[Dialog]) -> tuple[Dialog, ...]:
        """Return `dialogs` in order, with predicted `acts` and `goal` on the user turns.

        The labels that those turns come with are not read.
        """
        return self._predict(dialogs)
