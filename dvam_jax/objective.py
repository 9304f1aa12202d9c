"""What each model minimises in a training step, and the code book's move in that step."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from dvam_jax.batches import Batch
from dvam_jax.codebook import restart_dead_codes, update_codebook
from dvam_jax.config import TextConfig
from dvam_jax.layers import Params
from dvam_jax.network import codebook_of, forward
from dvam_jax.noise import normal
from vhda_jax.core.devices import on_each_shard
from vhda_jax.core.update import CARRIED


def loss(
    config: TextConfig,
    params: Params,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    weight: Array | float,
    sentences: float,
    mesh: Mesh,
) -> tuple[Array, dict[str, Any]]:
    """Rec + `weight` times KL, or for DVAM times the commitment, and the terms.

    `batch` has a shard for each device. Its sums are divided by `sentences`, the mean number in a
    batch: dividing by its own would give long sentences more weight.
    """
    pass_key, restart_key = jax.random.split(key)

    def on_shard(shared: tuple[Params, Array], shard: Batch) -> Any:
        found = forward(config, shared[0], shard, key=shared[1], dropout=True)
        return found._replace(attention=None)

    found = on_each_shard(on_shard, mesh)((params, pass_key), batch)
    rec = found.rec.sum() / sentences
    if config.latent == "none":
        return rec, {"rec": rec}
    if config.latent == "discrete":
        # q is one-hot, so KL(q || p) = -log p(z) gives no gradient and waits for stage two.
        commitment = found.commitment.sum() / sentences
        terms = {"rec": rec, "commitment": commitment, "weight": weight}
        book = _next_book(config, params, batch, found, restart_key)
        return rec + weight * commitment, terms | {CARRIED: {"codebook": book}}
    kl = found.kl.sum() / sentences
    charged = _with_free_bits(config, found, batch.ends) / sentences if config.free_bits else kl
    return rec + weight * charged, {"rec": rec, "kl": kl, "weight": weight}


def _with_free_bits(config: TextConfig, found: Any, ends: Array) -> Array:
    """The batch's KL, less each part that is under its target."""
    kl, target = {
        "dimension": (found.kl_by_unit, config.free_bits / config.latent_size),
        "sentence": (found.kl, config.free_bits),
        "batch": (found.kl.sum(), config.free_bits * ends.sum()),
    }[config.free_bits_over]
    return jnp.sum(jnp.where(kl > target, kl, 0))


def _next_book(
    config: TextConfig, params: Params, batch: Batch, found: Any, key: PRNGKeyArray
) -> dict[str, Array]:
    book = update_codebook(
        codebook_of(params), found.encoded, found.codes, batch.mask, decay=config.code_decay
    )
    varied = batch.mask & ~batch.starts  # Every sentence's first vector is the same.
    lots = normal(key, batch, 1)[..., 0]
    return restart_dead_codes(
        book, found.encoded, varied, lots, below=config.restart_below
    )._asdict()
