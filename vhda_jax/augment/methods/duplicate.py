"""The control: copies of real dialogs, which add to the count and to nothing else."""

import random
from collections.abc import Iterator

from vhda_jax.augment.methods.base import Method, Request, in_rounds
from vhda_jax.corpus.dialog import Turn


def _draw(request: Request) -> Iterator[tuple[Turn, ...]]:
    return (dialog.turns for dialog in in_rounds(request.train, random.Random(request.seed)))


METHOD = Method("duplicate", _draw)
