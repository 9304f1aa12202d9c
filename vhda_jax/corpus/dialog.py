"""The records that every format is read into and written from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

Speaker = Literal["user", "system"]

INFORM = "inform"
REQUEST = "request"
DONTCARE = "dontcare"


class Act(msgspec.Struct, frozen=True):
    """One thing that a turn does, such as `inform(area=north)`, `request(phone)` or `affirm()`."""

    act: str
    slot: str | None = None
    value: str | None = None

    def __str__(self) -> str:
        value = "" if self.value is None else f"={self.value}"
        return f"{self.act}({self.slot or ''}{value})"

    @property
    def sets_goal(self) -> bool:
        return self.act == INFORM and self.slot is not None and self.value is not None


class Hypothesis(msgspec.Struct, frozen=True):
    """What a speech recogniser took a turn to say."""

    text: str
    probability: float


class Turn(msgspec.Struct, frozen=True, omit_defaults=True):
    """`goal` is the user's whole state after a user turn, and is empty on a system turn."""

    speaker: Speaker
    text: str
    # msgspec cannot see through a lambda, so records keep these two when empty, and omit `asr`.
    acts: tuple[Act, ...] = msgspec.field(default_factory=lambda: ())
    goal: tuple[Act, ...] = msgspec.field(default_factory=lambda: ())
    asr: tuple[Hypothesis, ...] = ()


class Dialog(msgspec.Struct, frozen=True):
    id: str
    turns: tuple[Turn, ...]

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from vhda_jax.corpus.display import dialog_html

        return dialog_html(self)


class Ontology(msgspec.Struct, frozen=True):
    """The values that each slot can take, and the slots that a user can ask for."""

    informable: dict[str, tuple[str, ...]] = {}
    requestable: tuple[str, ...] = ()


@dataclass(frozen=True)
class Part:
    """A file that dialogs were read from, as it then was, and those dialogs by split and id."""

    path: Path
    format: str
    gzipped: bytes
    dialogs: dict[str, dict[str, Dialog]]


@dataclass(frozen=True)
class Origin:
    """How a corpus was stored, so that more can be written alike. It never sets corpora apart."""

    parts: tuple[Part, ...] = field(default=(), compare=False, repr=False)
    ontology: bytes | None = field(default=None, compare=False, repr=False)  # A toolkit's own.


class Corpus(msgspec.Struct, frozen=True):
    """Dialogs by split. `files` are those they were read from, which no command may overwrite."""

    name: str
    train: tuple[Dialog, ...]
    validation: tuple[Dialog, ...] = ()
    test: tuple[Dialog, ...] = ()
    ontology: Ontology = msgspec.field(default_factory=Ontology)
    files: tuple[Path, ...] = ()
    origin: Origin = Origin()

    def __repr__(self) -> str:
        """Without the dialogs, which would flood a notebook."""
        sizes = f"{len(self.train)} train, {len(self.validation)} validation, {len(self.test)} test"
        return f"<Corpus {self.name!r}: {sizes}>"


def user_turns(dialogs: Iterable[Dialog]) -> list[Turn]:
    return [turn for dialog in dialogs for turn in dialog.turns if turn.speaker == "user"]


def update_goal(goal: Iterable[Act], acts: Iterable[Act]) -> tuple[Act, ...]:
    """The goal after a user turn with `acts`. Of two informs for one slot, the last wins."""
    return tuple({act.slot: act for act in (*goal, *acts) if act.sets_goal}.values())


def with_goals_added_up(turns: Iterable[Turn]) -> tuple[Turn, ...]:
    """Each user turn's goal as the informs so far make it. One that is so already is untouched."""
    goal, found = tuple[Act, ...](), []
    for turn in turns:
        goal = update_goal(goal, turn.acts) if turn.speaker == "user" else goal
        agrees = turn.speaker != "user" or set(goal) == set(turn.goal)
        found.append(turn if agrees else msgspec.structs.replace(turn, goal=goal))
    return tuple(found)
