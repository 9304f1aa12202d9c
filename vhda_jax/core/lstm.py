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


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # XLA's tanh is faster on a CPU than its logistic.


def _activate(gates: Array, cell: Array) -> LSTMState:
    enter, forget, leave, update = jnp.split(gates, 4, axis=-1)
    # The 1 starts the forget gate open, whatever initialises the caller's bias.
    cell = _sigmoid(forget + 1) * cell + _sigmoid(enter) * jnp.tanh(update)
    return LSTMState(_sigmoid(leave) * jnp.tanh(cell), cell)


def lstm_step(
    recurrent: Float[Array, "dim gates"], state: LSTMState, projected: Float[Array, "*batch gates"]
) -> LSTMState:
    """One step. `projected` is W x + b for the input, forget and output gates and the update."""
    return _activate(projected + state.hidden @ recurrent, state.cell)


def lstm_scan(
    recurrent: Float[Array, "dim gates"],
    projected: Float[Array, "steps lanes gates"],
    starts: Bool[Array, "steps lanes"],
) -> Float[Array, "steps lanes dim"]:
    """The hidden state after each step, beginning again from zero wherever `starts` is true.

    The gradient is written out, so this differentiates in reverse mode only. Autodiff would keep
    a dozen arrays for each step and sum the weights' gradient from one thin product per step.
    """
    return _scan(recurrent, projected, 1 - starts[..., None].astype(projected.dtype))


def _scan_forward(recurrent: Array, projected: Array, carried: Array) -> tuple[Array, tuple]:
    def step(state: LSTMState, inputs: tuple[Array, Array]) -> tuple[LSTMState, tuple]:
        gates, keep = inputs
        gates, cell = gates + (keep * state.hidden) @ recurrent, keep * state.cell
        state = _activate(gates, cell)
        return state, (state.hidden, gates, cell)

    initial = zero_state(projected.shape[1], len(recurrent))
    hidden, gates, cells = jax.lax.scan(step, initial, (projected, carried))[1]
    return hidden, (recurrent, hidden, gates, cells, carried)


def _scan_backward(saved: tuple, d_hidden: Array) -> tuple[Array, Array, None]:
    recurrent, hidden, gates, cells, carried = saved
    transposed = recurrent.T

    def step(d_next: LSTMState, inputs: tuple) -> tuple[LSTMState, Array]:
        d_output, gates, cell, keep = inputs
        pull_back = jax.vjp(_activate, gates, cell)[1]
        d_gates, d_cell = pull_back(LSTMState(d_next.hidden + d_output, d_next.cell))
        return LSTMState(keep * (d_gates @ transposed), keep * d_cell), d_gates

    last = zero_state(*hidden.shape[1:])
    d_gates = jax.lax.scan(step, last, (d_hidden, gates, cells, carried), reverse=True)[1]
    before = jnp.concatenate([last.hidden[None], hidden[:-1]]) * carried
    return jnp.einsum("sld,slg->dg", before, d_gates), d_gates, None


@jax.custom_vjp
def _scan(recurrent: Array, projected: Array, carried: Array) -> Array:
    return _scan_forward(recurrent, projected, carried)[0]


_scan.defvjp(_scan_forward, _scan_backward)
