"""The autoregressive priors, which share a body of gated causal convolutions or an LSTM.

DVAM's is p(z) = prod_t p(z_t | z_<t) p(END | z): a language model whose words are the codes, each
plus one, and whose END is the boundary. The authors' has no END, so it does not pay for a
sentence's length.

GVAM's says from z_<=t whether to stop, and else gives a Gaussian for z_t+1. The paper gives no
network for it, so it has the body of DVAM's.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dvam_jax.batches import Batch
from dvam_jax.config import TextConfig
from dvam_jax.layers import (
    Params,
    dropout_scale,
    earlier,
    init_weights,
    lstm_shapes,
    run_lstm,
    token_costs,
)
from dvam_jax.texts import BOUNDARY
from vhda_jax.core.decoding import decode
from vhda_jax.core.gaussian import Gaussian, reparameterise
from vhda_jax.core.lstm import lstm_update, zero_state
from vhda_jax.core.products import product
from vhda_jax.core.settings import Decoding

BARRED = -1e9
"""The logit of what may not be chosen."""

_LOG_STD_LIMIT = 8.0

_KERNEL = 5


def init_prior(config: TextConfig, key: PRNGKeyArray) -> Params:
    """Return initial weights, drawn with `key`, for the prior over codes of `config`."""
    (inputs, outputs), classes = _body_sizes(config), config.codes + 1
    ends = {"embedding": (classes, inputs), "output": (outputs, classes), "output_bias": (classes,)}
    return init_weights(key, _body_shapes(config) | ends)


def prior_logits(
    params: Params,
    tokens: Int[Any, "steps lanes"],
    position: Int[Any, "steps lanes"],
    scales: Sequence[Any] = (1.0, 1.0),
) -> Float[Array, "steps lanes classes"]:
    """Of the token after each. `scales` are the dropout masks of the embeddings and the outputs."""
    top = _run_body(params, scales[0] * jnp.asarray(params["embedding"])[tokens], position)
    return product(scales[1] * top, params["output"]) + params["output_bias"]


def prior_costs(
    params: Params, batch: Batch, key: PRNGKeyArray | None = None, dropout: float = 0.0
) -> Float[Array, "steps lanes"]:
    """-log p of each code and of each END."""
    scales: Sequence[Any] = (1.0, 1.0)
    if key is not None and dropout:
        inputs, outputs = params["embedding"].shape[1], len(params["output"])
        scales = jnp.split(dropout_scale(key, batch, inputs + outputs, dropout), [inputs], -1)
    return token_costs(prior_logits(params, batch.tokens, batch.position, scales), batch.targets)


def prior_log_probability(
    params: Params, codes: Int[Any, "rows longest"], lengths: Int[Any, " rows"]
) -> Float[Array, " rows"]:
    """Return log p of the first `lengths` codes of each row, and of their ending there.

    `params` are a prior's weights, from `init_prior` or a run's `params["prior"]`. Codes past a
    row's length are ignored.
    """
    position = jnp.arange(codes.shape[1] + 1)[:, None]
    real = jnp.where(position[:-1] < lengths, codes.T + 1, BOUNDARY)
    tokens = jnp.pad(real, ((1, 0), (0, 0)), constant_values=BOUNDARY)
    targets = jnp.where(position <= lengths, jnp.roll(tokens, -1, 0), -1)
    logits = prior_logits(params, tokens, jnp.broadcast_to(position, tokens.shape))
    return -token_costs(logits, targets).sum(0)


def sample_prior(
    params: Params,
    keys: Array,
    *,
    longest: int,
    shortest: int = 1,
    decoding: Decoding = Decoding(min_p=0.0),  # noqa: B008 (It is frozen.)
) -> tuple[Int[Array, "rows longest"], Int[Array, " rows"]]:
    """Draw one sequence of `shortest` to `longest` codes for each of `keys`.

    `params` are a prior's weights, and `decoding` says how each code is chosen. Returns the codes,
    with zeros after their end, and the length of each row.
    """
    params = jax.tree.map(jnp.asarray, params)

    def step(_: None, state: Any, last: Array) -> tuple[Any, Array]:
        body, top = _step_body(params, state[0], params["embedding"][last])
        logits = top @ params["output"] + params["output_bias"]
        return (body, state[1] + 1), logits.at[:, BOUNDARY].add(BARRED * (state[1] < shortest))

    start = _start_body(params, len(keys)), jnp.zeros(len(keys), jnp.int32)
    wanted = jnp.ones(len(keys), bool)
    tokens = decode(
        step, None, start, decoding, end=BOUNDARY, limit=longest, keys=keys, wanted=wanted
    )
    return jnp.maximum(tokens - 1, 0), jnp.sum(tokens != BOUNDARY, 1)


def as_gaussian(outputs: Array) -> Gaussian:
    """From means and log variances. Those are softly bounded, lest a KL overflow."""
    mean, log_variance = jnp.split(outputs, 2, -1)
    return Gaussian(mean, jnp.exp(_LOG_STD_LIMIT * jnp.tanh(log_variance / (2 * _LOG_STD_LIMIT))))


def init_gaussian_prior(config: TextConfig, key: PRNGKeyArray) -> Params:
    (inputs, outputs), size = _body_sizes(config), config.latent_size
    ends = {"lift": (size, inputs), "stop": (outputs,), "stop_bias": (1,)}
    ends |= {"output_bias": (2 * size,)}
    # From zero, so that it starts as N(0, I).
    return init_weights(key, _body_shapes(config) | ends) | {
        "output": jnp.zeros((outputs, 2 * size))
    }


def _stop_logit(params: Params, top: Array) -> Array:
    return jnp.sum(top * params["stop"], -1) + params["stop_bias"]


def gaussian_prior(
    params: Params, latents: Float[Array, "steps lanes latent"], batch: Batch
) -> tuple[Gaussian, Float[Array, "steps lanes"]]:
    """p(z_t | z_<t), and the cost of stopping or going on after z_t as the sentence does."""
    top = _run_body(params, product(latents, params["lift"]), batch.position)
    outputs = earlier(product(top, params["output"]), batch.position) + params["output_bias"]
    stop = _stop_logit(params, top)
    return as_gaussian(outputs), jax.nn.softplus(jnp.where(batch.ends, -stop, stop))


def sample_gaussian_prior(
    params: Params, keys: Array, *, longest: int, shortest: int = 1
) -> tuple[Float[Array, "rows longest latent"], Int[Array, " rows"]]:
    """Latents for each key, and how many of them count."""
    size = len(params["lift"])

    def draws(key: Array) -> tuple[Array, Array]:
        noise, lots = jax.random.split(key)
        return jax.random.normal(noise, (longest, size)), jax.random.logistic(lots, (longest,))

    def step(carry: Any, noise: Array) -> tuple[Any, tuple[Array, Array]]:
        latent = reparameterise(as_gaussian(carry[1] + params["output_bias"]), noise)
        body, top = _step_body(params, carry[0], latent @ params["lift"])
        return (body, top @ params["output"]), (latent, _stop_logit(params, top))

    noise, lots = jax.vmap(draws, out_axes=1)(keys)
    start = _start_body(params, len(keys)), jnp.zeros((len(keys), 2 * size))
    latents, stop = jax.lax.scan(step, start, noise)[1]
    count = jnp.arange(1, longest + 1)[:, None]
    stops = ((lots < stop) & (count >= shortest)) | (count == longest)
    return latents.swapaxes(0, 1), jnp.argmax(stops, 0) + 1


def _body_sizes(config: TextConfig) -> tuple[int, int]:
    """Of its input and of its output."""
    size = config.prior_size
    return (-(-size // 4), size) if config.prior == "lstm" else (size, -(-size // 2))


def _body_shapes(config: TextConfig) -> dict[str, tuple[int, ...]]:
    (inputs, outputs), layers = _body_sizes(config), config.prior_layers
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


def _run_body(
    params: Params, inputs: Float[Array, "steps lanes input"], position: Int[Any, "steps lanes"]
) -> Float[Array, "steps lanes output"]:
    """Each output depends on the inputs of its own sentence, up to and with its own."""
    if "recurrent" in params:
        return run_lstm(params, inputs, position == 0)

    def window(values: Array, _: None) -> tuple[Array, None]:
        return jnp.concatenate([earlier(values, position, by) for by in range(_KERNEL)], -1), None

    return _convolve(params, inputs, window, None)[0]


def _start_body(params: Params, rows: int) -> Any:
    if "recurrent" in params:
        return zero_state(rows, len(params["recurrent"]))
    layers, size = params["mix_bias"].shape
    return jnp.zeros((rows, layers, (_KERNEL - 1) * size))


def _step_body(
    params: Params, state: Any, inputs: Float[Array, "rows input"]
) -> tuple[Any, Float[Array, "rows output"]]:
    """`_run_body` for one more input. The convolutions' state is each layer's latest inputs."""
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
