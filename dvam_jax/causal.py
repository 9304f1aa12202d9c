"""The body of a prior: gated causal convolutions or an LSTM, over lanes or a step at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dvam_jax.config import TextConfig
from dvam_jax.layers import Params, earlier, lstm_shapes, run_lstm
from vhda_jax.core.lstm import lstm_update, zero_state
from vhda_jax.core.products import product

_KERNEL = 5


def body_sizes(config: TextConfig) -> tuple[int, int]:
    """Of its input and of its output."""
    size = config.prior_size
    return (-(-size // 4), size) if config.prior == "lstm" else (size, -(-size // 2))


def body_shapes(config: TextConfig) -> dict[str, tuple[int, ...]]:
    (inputs, outputs), layers = body_sizes(config), config.prior_layers
    if config.prior == "lstm":
        return lstm_shapes(inputs, outputs)
    return {
        "taps": (layers, _KERNEL * inputs, 2 * inputs),
        "taps_bias": (layers, 2 * inputs),
        "mix": (layers, inputs, inputs),
        "mix_bias": (layers, inputs),
        "head": (inputs, outputs),
        "head_bias": (outputs,),
    }


def run_body(
    params: Params, inputs: Float[Array, "steps lanes input"], position: Int[Any, "steps lanes"]
) -> Float[Array, "steps lanes output"]:
    """Each output depends on the inputs of its own sentence, up to and with its own."""
    if "recurrent" in params:
        return run_lstm(params, inputs, position == 0)

    def window(values: Array, _: None) -> tuple[Array, None]:
        return jnp.concatenate([earlier(values, position, by) for by in range(_KERNEL)], -1), None

    return _convolve(params, inputs, window, None)[0]


def start_body(params: Params, rows: int) -> Any:
    if "recurrent" in params:
        return zero_state(rows, len(params["recurrent"]))
    layers, size = params["mix_bias"].shape
    return jnp.zeros((rows, layers, (_KERNEL - 1) * size))


def step_body(
    params: Params, state: Any, inputs: Float[Array, "rows input"]
) -> tuple[Any, Float[Array, "rows output"]]:
    """`run_body` for one more input. The convolutions' state is each layer's latest inputs."""
    if "recurrent" in params:
        gates = inputs @ params["input"] + state.hidden @ params["recurrent"] + params["bias"]
        state = lstm_update(gates, state.cell)
        return state, state.hidden

    def window(values: Array, latest: Array) -> tuple[Array, Array]:
        joined = jnp.concatenate([values, latest], -1)
        return joined, joined[:, : latest.shape[1]]

    outputs, latest = _convolve(params, inputs, window, state.swapaxes(0, 1))
    return latest.swapaxes(0, 1), outputs


def _convolve(
    params: Params, inputs: Array, window: Callable[[Array, Any], tuple[Array, Any]], kept: Any
) -> tuple[Array, Any]:
    def layer(values: Array, own: tuple) -> tuple[Array, Any]:
        taps, taps_bias, mix, mix_bias, index, kept = own
        seen, kept = window(values, kept)
        signal, gate = jnp.split(product(seen, taps) + taps_bias, 2, -1)
        change = product(jnp.tanh(signal) * jax.nn.sigmoid(gate), mix) + mix_bias
        return (index > 0) * values + change, kept  # The first has no residual.

    weights = [params[name] for name in ("taps", "taps_bias", "mix", "mix_bias")]
    top, kept = jax.lax.scan(layer, inputs, (*weights, jnp.arange(len(params["mix"])), kept))
    return jax.nn.relu(product(top, params["head"]) + params["head_bias"]), kept
