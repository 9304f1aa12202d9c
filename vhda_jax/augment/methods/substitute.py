"""Real dialogs with other values, swapped alike in both speakers' text, the acts and the goal."""

import random
from collections.abc import Iterator

from vhda_jax.augment.editing.swapping import Swapper
from vhda_jax.augment.methods.base import Method, Request, in_rounds
from vhda_jax.core.errors import UserError
from vhda_jax.corpus.dialog import Turn


def _draw(request: Request) -> Iterator[tuple[Turn, ...]]:
    rng = random.Random(request.seed)
    swap = Swapper(request.train, request.ontology, rng)
    sources = [marked for marked in map(swap.mark, request.train) if marked.free]
    failed_in_a_row = 0
    for marked in in_rounds(sources, rng):
        turns = swap(marked)
        failed_in_a_row = failed_in_a_row + 1 if turns is None else 0
        if turns is not None:
            yield turns
        elif failed_in_a_row > 2 * len(sources):
            break
    raise UserError(
        "No value can be swapped: substitution needs a slot with several values, and dialogs "
        "whose text spells them as their labels do. Add an ontology, or choose another method."
    )


METHOD = Method("substitute", _draw)
