"""The decoder's LSTM, started from a latent and with additive attention over a row of them.

The paper attends to u_i = W_u q_i. As sum_i a_i u_i = W_u sum_i a_i q_i, the narrow q_i are
averaged here, and W_u is folded into whatever reads the result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from vhda_jax.core.lstm import LSTMState, lstm_update
from vhda_jax.core.products import Stationary, weight_gradient

Times = Callable[[Array], Array]


class Memory(NamedTuple):
    keys: Float[Array, "rows places attention"]
    values: Float[Array, "rows places latent"]
    score: Float[Array, " attention"]


class Inputs(NamedTuple):
    """What one step takes that does not depend on the steps before."""

    gates: Array
    query: Any = None
    bias: Any = None
    """Added to each place's score. It bars those of other sentences."""


class Outputs(NamedTuple):
    hidden: Array
    context: Array | None
    attention: Array | None


@jax.checkpoint  # Or the tanh would be kept for every step, place and unit.
def _scores(keys: Array, query: Array, score: Array) -> Array:
    return jnp.sum(jnp.tanh(keys + query[:, None]) * score, -1)


def advance(
    times: dict[str, Times], memory: Memory | None, state: LSTMState, inputs: Inputs
) -> tuple[LSTMState, Outputs]:
    """One step, in training and in sampling. `times` multiplies by each matrix of the loop."""
    gates, context, attention = inputs.gates + times["recurrent"](state.hidden), None, None
    if memory is not None:
        # a_ti = softmax_i v . tanh(W_a [s_t-1; u_i] + b)
        query = times["query"](state.hidden) + inputs.query
        attention = jax.nn.softmax(_scores(memory.keys, query, memory.score) + inputs.bias)
        context = jnp.sum(attention[..., None] * memory.values, 1)
        gates += times["context"](context)
    state = lstm_update(gates, state.cell)
    return state, Outputs(state.hidden, context, attention)


@jax.custom_vjp
def _times_constant(forward: Stationary, backward: Stationary, rows: Array) -> Array:
    return forward(rows)


_times_constant.defvjp(
    lambda forward, backward, rows: (forward(rows), backward),
    lambda backward, d_out: (None, None, backward(d_out)),
)


def _scan(
    matrices: dict[str, Array], memory: Memory | None, inputs: Inputs, first: Array, starts: Array
) -> tuple[Outputs, Array]:
    """Also gives the hidden state that each step began with."""
    times: dict[str, Times] = {
        name: partial(_times_constant, Stationary.of(each), Stationary.of(each.T))
        for name, each in matrices.items()
    }

    def step(state: LSTMState, own: tuple) -> tuple[LSTMState, tuple]:
        inputs, first, starts = own
        before = LSTMState(*(jnp.where(starts, *pair) for pair in zip(first, state, strict=True)))
        state, outputs = advance(times, memory, before, inputs)
        return state, (outputs, before.hidden)

    blank = LSTMState(*jnp.zeros((2, *first.shape[1:])))
    return jax.lax.scan(step, blank, (inputs, (jnp.tanh(first), first), starts[..., None]))[1]


@jax.custom_vjp
def scan_decoder(
    matrices: dict[str, Array],
    memory: Memory | None,
    inputs: Inputs,
    first: Float[Array, "steps lanes hidden"],
    starts: Bool[Array, "steps lanes"],
) -> Outputs:
    """`advance` along each lane, from the cell `first` and its tanh wherever a sentence `starts`.

    The matrices' gradients are each one large product after the loop. Autodiff would sum them
    from a thin one in every step.
    """
    return _scan(matrices, memory, inputs, first, starts)[0]


def _forward(
    matrices: dict[str, Array], memory: Memory | None, inputs: Inputs, first: Array, starts: Array
) -> tuple[Outputs, tuple]:
    scan = partial(_scan, matrices, starts=starts)
    outputs, pull_back, before = jax.vjp(scan, memory, inputs, first, has_aux=True)
    return outputs, (pull_back, before, outputs.context)


def _backward(saved: tuple, d_outputs: Outputs) -> tuple[Any, ...]:
    pull_back, before, context = saved
    d_memory, d_inputs, d_first = pull_back(d_outputs)
    d_matrices = {"recurrent": weight_gradient(before, d_inputs.gates)}
    if context is not None:
        d_matrices["query"] = weight_gradient(before, d_inputs.query)
        d_matrices["context"] = weight_gradient(context, d_inputs.gates)
    return d_matrices, d_memory, d_inputs, d_first, None


scan_decoder.defvjp(_forward, _backward)
