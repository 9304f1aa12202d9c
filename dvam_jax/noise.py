"""Draws keyed by a cell's sentence and position, so that no result depends on the packing."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dvam_jax.batches import Batch


def _keys(key: PRNGKeyArray, batch: Batch) -> Array:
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
