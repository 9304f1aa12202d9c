"""Initial weights, noise, and the pieces that the encoder, the decoder and the priors share."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dvam_jax.batches import Batch
from vhda_jax.core.lstm import lstm_scan
from vhda_jax.core.products import product

Params = dict[str, Any]
Shapes = Mapping[str, tuple[int, ...]]

_EMBEDDING_RANGE = 0.1
_SHUT = -6.0


def init_weights(key: PRNGKeyArray, shapes: Shapes, spread: float = 0.0) -> Params:
    """Uniform within `spread`, or if that is 0 with a variance of 1 / inputs. Biases are zero."""

    def draw(name: str, shape: tuple[int, ...]) -> Array:
        if name.endswith("bias"):
            return jnp.zeros(shape)
        limit = spread or math.sqrt(3 / shape[-2:][0])
        limit = _EMBEDDING_RANGE if name == "embedding" else limit
        own = jax.random.fold_in(key, zlib.crc32(name.encode()) >> 1)
        # Flat, since the generator's compile time grows with the number of axes.
        return jax.random.uniform(own, (math.prod(shape),), None, -limit, limit).reshape(shape)

    return {name: draw(name, shape) for name, shape in shapes.items()}


def lstm_shapes(inputs: int, size: int) -> dict[str, tuple[int, ...]]:
    return {"input": (inputs, 4 * size), "recurrent": (size, 4 * size), "bias": (4 * size,)}


def without_memory(lstm: Params) -> Params:
    """With a shut forget gate and no recurrence, so that at first it reads each input alone."""
    size = len(lstm["recurrent"])
    bias = lstm["bias"].at[size : 2 * size].set(_SHUT)
    return lstm | {"recurrent": jnp.zeros_like(lstm["recurrent"]), "bias": bias}


def run_lstm(
    params: Params, inputs: Float[Array, "steps lanes input"], starts: Bool[Any, "steps lanes"]
) -> Float[Array, "steps lanes hidden"]:
    projected = product(inputs, params["input"]) + params["bias"]
    return lstm_scan(params["recurrent"], projected, jnp.asarray(starts))


def token_costs(
    logits: Float[Array, "*cells classes"], targets: Int[Any, "*cells"]
) -> Float[Array, "*cells"]:
    """-log softmax(logits)[targets], and 0 where the target is -1."""
    picked = jnp.take_along_axis(logits, jnp.maximum(targets, 0)[..., None], -1)[..., 0]
    return jnp.where(targets >= 0, jax.nn.logsumexp(logits, -1) - picked, 0)


def earlier(values: Array, position: Any, by: int = 1) -> Array:
    """For each cell, the value `by` cells before it in its sentence, or zero."""
    shifted = jnp.pad(values, ((by, 0), (0, 0), (0, 0)))[: len(values)]
    return jnp.where(position[..., None] >= by, shifted, 0)


def _keys(key: PRNGKeyArray, batch: Batch) -> Array:
    """Keyed by a cell's sentence and position, so that no draw depends on the packing."""

    def of_cell(sentence: Array, position: Array) -> Array:
        return jax.random.fold_in(jax.random.fold_in(key, sentence), position)

    return jax.vmap(of_cell)(batch.sentence.ravel(), batch.position.ravel())


def normal(key: PRNGKeyArray, batch: Batch, size: int) -> Float[Array, "*cells size"]:
    draws = jax.vmap(lambda own: jax.random.normal(own, (size,)))(_keys(key, batch))
    return draws.reshape(*batch.sentence.shape, size)


def dropout_scale(
    key: PRNGKeyArray, batch: Batch, size: int, rate: float
) -> Float[Array, "*cells size"]:
    """An inverted dropout mask. Each unit takes one random byte, so `rate` is met to 1/256."""
    words = jax.vmap(lambda own: jax.random.bits(own, (-(-size // 4),), jnp.uint32))
    draws = jax.lax.bitcast_convert_type(words(_keys(key, batch)), jnp.uint8)
    dropped = min(round(256 * rate), 255)
    kept = draws.reshape(*batch.sentence.shape, -1)[..., :size] >= dropped
    return kept * jnp.float32(256 / (256 - dropped))
