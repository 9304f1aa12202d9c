"""Whole dialogs from their z^(c), as one compiled loop over turns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from vhda_jax.core.gaussian import Gaussian
from vhda_jax.core.lstm import LSTMState
from vhda_jax.corpus.packing import Batch
from vhda_jax.corpus.vocabulary import END_OF_DIALOG
from vhda_jax.model.network import VHDA
from vhda_jax.model.turn import Draft, Sampling, blank_draft, draft_turn, observe_turns

# Labels are kept for a few rewordings. Drawn anew each time, they would drift to the easy ones.
_WORDINGS_PER_LABELS = 4

Judge = Callable[[Draft, Array, Draft], Array]
"""From a dialog's turns so far, their number, and a draft to a flag for each kind of fault."""


class Samples(NamedTuple):
    turns: Draft
    """With the axes `[dialogs, turns]` in front. Only the first `lengths` turns are real."""
    lengths: Int[Array, " dialogs"]
    ended: Bool[Array, " dialogs"]
    """Whether the model closed the dialog, rather than running out of turns or attempts."""
    refusals: Int[Array, "dialogs faults"]
    """How many drafts were refused, by the first fault of each."""


class _Rows(NamedTuple):
    dialog: Int[Array, " rows"]
    attempt: Int[Array, " rows"]
    context: LSTMState


def infer_conversation(model: VHDA, params: Any, batch: Batch) -> Gaussian:
    """q(z^(c) | dialog) for each dialog of `batch`: draw from it to sample around an anchor."""
    posterior: Any = model.apply(
        {"params": params}, jax.tree.map(jnp.asarray, batch), method=VHDA.infer_conversation
    )
    return posterior


def sample_dialogs(
    model: VHDA,
    params: Any,
    conversation: Float[Array, "dialogs latent"],
    *,
    keys: Array,
    sampling: Sampling,
    judge: Judge | None = None,
    count: int | Int[Array, ""] | None = None,
) -> Samples:
    """A dialog for each z^(c) and key, or for the first `count`. Each depends on those two alone.

    In each pass every row drafts one turn. A draft that `judge` faults is drawn again in the next
    pass, and a row whose dialog is over takes up the next, so no row waits for another.
    """
    total = len(conversation)
    count, width = total if count is None else count, min(sampling.rows, total)
    verdict = judge or (lambda turns, length, draft: jnp.zeros(1, bool))
    bound = model.bind({"params": params})
    inventory = bound.encoders.inventory()
    draft = partial(
        draft_turn, model, params, sampling, inventory, bound.words.word_gates(inventory)
    )
    opening, blank = bound.context.start(width), blank_draft(model.tables, sampling)

    def attempt(dialog: Array, number: Array, context: Array, samples: Samples) -> Any:
        turns, length = jax.tree.map(lambda x: x[dialog], (samples.turns, samples.lengths))
        previous = jax.tree.map(lambda x: x[length - 1], turns)  # The spare, blank one at first.
        turn_keys = _turn_keys(keys[dialog], length, number)
        drafted = draft(context, conversation[dialog], previous, *turn_keys)
        return drafted, verdict(turns, length, drafted)

    def advance(carry: tuple[_Rows, Samples]) -> tuple[_Rows, Samples]:
        rows, samples = carry
        drafts, faults = jax.vmap(attempt, (0, 0, 0, None))(
            rows.dialog, rows.attempt, rows.context.hidden, samples
        )
        busy, length = rows.dialog < count, samples.lengths[rows.dialog]
        refused = faults.any(axis=1)
        closed = ~refused & (drafts.speaker == END_OF_DIALOG)
        kept = ~refused & ~closed & (length < sampling.max_turns)
        over = busy & ~kept & (~refused | (rows.attempt + 1 == sampling.attempts))

        def where(chosen: Array) -> Array:
            return jnp.where(busy & chosen, rows.dialog, total)  # Out of range, so not written.

        samples = Samples(
            jax.tree.map(
                lambda all_, new: all_.at[where(kept), length].set(new), samples.turns, drafts
            ),
            samples.lengths.at[where(kept)].add(1),
            samples.ended.at[where(closed)].set(True),
            samples.refusals.at[where(refused), faults.argmax(axis=1)].add(1),
        )
        observed = observe_turns(
            model, params, sampling, inventory, rows.context, conversation[rows.dialog], drafts
        )
        context = jax.tree.map(
            lambda first, old, new: jnp.where(
                over[:, None], first, jnp.where(kept[:, None], new, old)
            ),
            opening,
            rows.context,
            observed,
        )
        dialog = jnp.where(over, rows.dialog.max() + jnp.cumsum(over), rows.dialog)
        return _Rows(dialog, jnp.where(refused & ~over, rows.attempt + 1, 0), context), samples

    turns = jax.tree.map(lambda x: jnp.broadcast_to(x, (sampling.max_turns + 1, *x.shape)), blank)
    faults = jax.eval_shape(verdict, turns, jnp.int32(0), blank)
    empty = Samples(turns, jnp.int32(0), jnp.bool(False), jnp.zeros(faults.shape, jnp.int32))
    start = (
        _Rows(jnp.arange(width), jnp.zeros(width, jnp.int32), opening),
        jax.tree.map(lambda x: jnp.broadcast_to(x, (total, *x.shape)), empty),
    )
    return jax.lax.while_loop(lambda carry: carry[0].dialog.min() < count, advance, start)[1]


def _turn_keys(key: PRNGKeyArray, turn: Array, attempt: Array) -> tuple[Array, Array]:
    labels, words = jax.random.split(jax.random.fold_in(key, turn))
    return (
        jax.random.fold_in(labels, attempt // _WORDINGS_PER_LABELS),
        jax.random.fold_in(words, attempt),
    )
