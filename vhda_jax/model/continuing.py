"""The next turn of dialogs that have begun."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from vhda_jax.core.lstm import LSTMState
from vhda_jax.core.products import for_loops, products_in
from vhda_jax.model.network import VHDA
from vhda_jax.model.sampling import Judge, attempt_keys
from vhda_jax.model.turn import (
    ChooseActs,
    Draft,
    Sampling,
    Steering,
    draft_turns,
    observe_turns,
    writer_of,
)


def sample_next_turns(
    model: VHDA,
    params: Any,
    conversation: Float[Array, "rows latent"],
    turns: Draft,
    lengths: Int[Array, " rows"],
    steering: Steering,
    *,
    keys: Array,
    wanted: Bool[Array, " rows"],
    sampling: Sampling,
    judge: Judge | None = None,
    choose_acts: ChooseActs | None = None,
) -> tuple[Draft, Bool[Array, " rows"]]:
    """A turn to follow the first `lengths` of each `wanted` row's `turns`, and if one passed.

    `turns` has the axes `[rows, turns]` in front, and ends in a blank one.
    """
    with products_in(sampling.decoding.precision):
        bound, variables = model.bind({"params": params}), for_loops(params)
        inventory = bound.encoders.inventory()
        shared, writer = (model, variables, sampling, inventory), writer_of(bound, inventory)

        draft = partial(draft_turns, *shared, writer, choose_acts)

        def read(index: Array, context: LSTMState) -> LSTMState:
            turn = jax.tree.map(lambda part: part[:, index], turns)
            return _where(
                index < lengths, observe_turns(*shared, context, conversation, turn), context
            )

        context = jax.lax.fori_loop(0, lengths.max(), read, bound.context.start(len(lengths)))
        previous = jax.tree.map(lambda part: part[jnp.arange(len(lengths)), lengths - 1], turns)

        def try_again(carry: tuple[Array, Draft, Array]) -> tuple[Array, Draft, Array]:
            attempt, kept, waiting = carry
            turn_keys = jax.vmap(attempt_keys, (0, 0, None))(keys, lengths, attempt)
            drafts = draft(context.hidden, conversation, previous, turn_keys, waiting, steering)
            refused = _disobeys(drafts, steering)
            if judge is not None:
                refused |= judge(turns, lengths, drafts).any(axis=1)
            return attempt + 1, _where(waiting, drafts, kept), waiting & refused

        _, drafts, waiting = jax.lax.while_loop(
            lambda carry: carry[2].any() & (carry[0] < sampling.attempts),
            try_again,
            (jnp.int32(0), previous, wanted),
        )
    return drafts, wanted & ~waiting


def _disobeys(drafts: Draft, steering: Steering) -> Array:
    """As it does where no real set of acts fits."""
    idle = steering.one_of.any(axis=1) & ~(drafts.state & steering.one_of).any(axis=1)
    return jnp.asarray(idle | (drafts.state & ~steering.acts).any(axis=1))


def _where(chosen: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(chosen, a.T, b.T).T, new, old)
