"""What an augmentation method is."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from vhda_jax.augment.goals import Goal
from vhda_jax.corpus.dialog import Dialog, Ontology, Turn

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that a method may see. The validation and test splits are no part of it."""

    train: tuple[Dialog, ...]
    ontology: Ontology
    num: int
    seed: int
    run: Path | None = None
    """The trained run, for a method that names a `model`."""
    goals: tuple[Goal, ...] = ()
    """A method with a model aims at these itself. Any other's dialogs are aimed afterwards."""


@dataclass(frozen=True)
class Method:
    name: str
    draw: Callable[[Request], Iterator[tuple[Turn, ...]]]
    """Yields the turns of each new dialog: `num` times, or without a model for ever."""
    model: str | None = None
    """The model to train first, if any."""


def in_rounds(items: Sequence[T], rng: random.Random) -> Iterator[T]:
    """Every item once in a random order, again and again, so that all are used evenly."""
    while items:
        yield from rng.sample(items, len(items))
