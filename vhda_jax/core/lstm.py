"""An LSTM whose input projection is the caller's, so that it stays outside the recurrence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from vhda_jax.core import products
from vhda_jax.core.products import Stationary, weight_gradient

_UNROLL = 4


class LSTMState(NamedTuple):
    hidden: Float[Array, "*batch dim"]
    cell: Float[Array, "*batch dim"]


def zero_state(*shape: int) -> LSTMState:
    return LSTMState(jnp.zeros(shape), jnp.zeros(shape))


def _by_gate(size: int, *values: int | float) -> np.ndarray:
    return np.repeat(np.array(values, np.float32), size // 4)


def _squash(gates: Array) -> Array:
    """Three sigmoids and a tanh, as one tanh: sigmoid(x) = tanh(x / 2) / 2 + 1 / 2."""
    size = gates.shape[-1]
    scale = _by_gate(size, 0.5, 0.5, 0.5, 1)
    # The forget gate has 1 added, which starts it open whatever initialises the caller's bias.
    squashed = jnp.tanh(scale * gates + _by_gate(size, 0, 0.5, 0, 0))
    return scale * squashed + (1 - scale)


def _advance(squashed: Array, cell: Array) -> LSTMState:
    enter, forget, leave, update = jnp.split(squashed, 4, axis=-1)
    cell = forget * cell + enter * update
    return LSTMState(leave * jnp.tanh(cell), cell)


def lstm_update(gates: Float[Array, "*batch gates"], cell: Float[Array, "*batch dim"]) -> LSTMState:
    """One step. `gates` is W x + U h + b for the input, forget and output gates and the update."""
    return _advance(_squash(gates), cell)


def lstm_scan(
    recurrent: Float[Array, "dim gates"],
    projected: Float[Array, "steps lanes gates"],
    starts: Bool[Array, "steps lanes"],
    *,
    reverse: bool = False,
) -> Float[Array, "steps lanes dim"]:
    """The hidden state after each step, beginning again from zero wherever `starts` is true.

    The gradient is written out, so this differentiates in reverse mode only. Autodiff would keep
    a dozen arrays for each step and sum the weights' gradient from one thin product per step.
    """
    return _scan(reverse, recurrent, projected, 1 - starts[..., None].astype(projected.dtype))


class _Slopes(NamedTuple):
    """One step's derivatives, taken on the way forward while its values are still in the cache."""

    gates: Array
    """Of the cell by each gate, but of the hidden state by the output gate."""
    hidden_by_cell: Array
    cell_by_cell: Array


def _slopes(squashed: Array, cell_before: Array, after: LSTMState) -> _Slopes:
    enter, forget, leave, update = jnp.split(squashed, 4, axis=-1)
    gates = [
        update * enter * (1 - enter),
        cell_before * forget * (1 - forget),
        after.hidden * (1 - leave),
        enter * (1 - update**2),
    ]
    return _Slopes(jnp.concatenate(gates, -1), leave - after.hidden * jnp.tanh(after.cell), forget)


def _loop(step: Callable[..., Any], first: LSTMState, inputs: tuple, reverse: bool) -> Any:
    """An accelerator's time goes on starting kernels, and unrolled steps share some."""
    unroll = 1 if products.on_cpu() else _UNROLL
    return jax.lax.scan(step, first, inputs, reverse=reverse, unroll=unroll)[1]


def _scan_forward(
    reverse: bool, recurrent: Array, projected: Array, carried: Array
) -> tuple[Array, tuple]:
    recur = Stationary.of(recurrent)

    def step(state: LSTMState, inputs: tuple[Array, Array]) -> tuple[LSTMState, tuple]:
        gates, keep = inputs
        before = LSTMState(keep * state.hidden, keep * state.cell)
        squashed = _squash(gates + recur(before.hidden))
        state = _advance(squashed, before.cell)
        return state, (state.hidden, before.hidden, _slopes(squashed, before.cell, state))

    initial = zero_state(projected.shape[1], len(recurrent))
    hidden, before, slopes = _loop(step, initial, (projected, carried), reverse)
    return hidden, (recurrent, before, slopes, carried)


def _scan_backward(reverse: bool, saved: tuple, d_outputs: Array) -> tuple[Array, Array, None]:
    recurrent, before, slopes, carried = saved
    recur_back = Stationary.of(recurrent.T)

    def step(d_next: LSTMState, inputs: tuple[Array, _Slopes, Array]) -> tuple[LSTMState, Array]:
        d_output, slopes, keep = inputs
        d_hidden = d_next.hidden + d_output
        d_cell = d_next.cell + d_hidden * slopes.hidden_by_cell
        d_gates = slopes.gates * jnp.concatenate([d_cell, d_cell, d_hidden, d_cell], -1)
        return LSTMState(keep * recur_back(d_gates), keep * d_cell * slopes.cell_by_cell), d_gates

    last = zero_state(*d_outputs.shape[1:])
    d_gates = _loop(step, last, (d_outputs, slopes, carried), not reverse)
    return weight_gradient(before, d_gates), d_gates, None


def _outputs(reverse: bool, recurrent: Array, projected: Array, carried: Array) -> Array:
    return _scan_forward(reverse, recurrent, projected, carried)[0]


_scan = jax.custom_vjp(_outputs, nondiff_argnums=(0,))
_scan.defvjp(_scan_forward, _scan_backward)
