"""What an augmentation method is."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from vhda_jax.core.chat import Server
from vhda_jax.core.errors import UserError
from vhda_jax.corpus.dialog import Dialog, Ontology
from vhda_jax.generator.goals import Goal
from vhda_jax.text.alignment import Aligner
from vhda_jax.text.swapping import Swapper
from vhda_jax.verify.checks import Checker

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that a method may see. The validation and test splits are no part of it."""

    train: tuple[Dialog, ...]
    ontology: Ontology
    num: int
    seed: int
    run: Path | None = None
    """The trained run, for a method that names a `model`, or the folder of one that can `word`."""
    server: Server | None = None
    goals: tuple[Goal, ...] = ()
    """A method with a model aims at these itself. Any other's dialogs are aimed afterwards."""
    keep_personal: bool = False

    def of_real_dialogs(self) -> "Request":
        """Without the synthetic dialogs of a merged file, which are never sources for more."""
        if not (real := tuple(dialog for dialog in self.train if not dialog.synthetic)):
            raise UserError("All the training dialogs are marked synthetic. Give the real ones.")
        return replace(self, train=real)

    @cached_property
    def aligner(self) -> Aligner:
        """What `train` teaches, learnt once for the method, its steps and the checks."""
        return Aligner(self.train, self.ontology)

    @cached_property
    def swapper(self) -> Swapper:
        return Swapper(self.aligner, random.Random(f"{self.seed} values"))

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.aligner)


@dataclass(frozen=True)
class Method:
    name: str
    draw: Callable[[Request], Iterator[Dialog]]
    """Yields new dialogs: `num` of them, or without a model for ever. One that was made from a
    real dialog has that dialog's id."""
    model: str | None = None
    """The model to train first, if any. It checks its dialogs as it draws them."""
    copies: bool = False
    """Whether a dialog may say just what a real one does."""
    word: Callable[[Request, Iterator[Dialog]], Iterator[Dialog]] | None = None
    """Has a language model word the dialogs, once they are checked and have made-up details."""


def in_rounds(items: Sequence[T], rng: random.Random) -> Iterator[T]:
    """Every item once in a random order, again and again, so that all are used evenly."""
    while items:
        yield from rng.sample(items, len(items))
