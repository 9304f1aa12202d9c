"""An LSTM whose input projection is the caller's, so that it stays outside the recurrence."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class LSTMState(NamedTuple):
    hidden: Float[Array, "*batch dim"]
    cell: Float[Array, "*batch dim"]


def zero_state(*shape: int) -> LSTMState:
    return LSTMState(jnp.zeros(shape), jnp.zeros(shape))


def lstm_step(
    recurrent: Float[Array, "dim gates"], state: LSTMState, projected: Float[Array, "*batch gates"]
) -> LSTMState:
    """One step. `projected` is W x + b for the input, forget and output gates and the update."""
    enter, forget, leave, update = jnp.split(projected + state.hidden @ recurrent, 4, axis=-1)
    # The 1 starts the forget gate open, whatever initialises the caller's bias.
    cell = jax.nn.sigmoid(forget + 1) * state.cell + jax.nn.sigmoid(enter) * jnp.tanh(update)
    return LSTMState(jax.nn.sigmoid(leave) * jnp.tanh(cell), cell)


def lstm_scan(
    recurrent: Float[Array, "dim gates"],
    projected: Float[Array, "steps lanes gates"],
    starts: Bool[Array, "steps lanes"],
) -> Float[Array, "steps lanes dim"]:
    """The hidden state after each step, beginning again from zero wherever `starts` is true."""

    def step(state: LSTMState, inputs: tuple[Array, Array]) -> tuple[LSTMState, Array]:
        gates, start = inputs
        state = LSTMState(*(jnp.where(start[:, None], 0, part) for part in state))
        state = lstm_step(recurrent, state, gates)
        return state, state.hidden

    initial = zero_state(starts.shape[1], recurrent.shape[0])
    return jax.lax.scan(step, initial, (projected, starts))[1]
