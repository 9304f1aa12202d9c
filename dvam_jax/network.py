"""One pass of any of the models over a batch (encode, take the latents, decode), and its loss."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from dvam_jax.batches import Batch
from dvam_jax.codebook import Codebook, quantise, restart_dead_codes, update_codebook
from dvam_jax.config import TextConfig
from dvam_jax.decoder import init_decoder, teacher_forced
from dvam_jax.layers import Params, init_weights, lstm_shapes, normal, run_lstm, without_memory
from dvam_jax.prior import as_gaussian, gaussian_prior, init_gaussian_prior
from vhda_jax.core.gaussian import Gaussian, gaussian_kl, log_density, reparameterise
from vhda_jax.core.products import product
from vhda_jax.training.devices import on_each_shard
from vhda_jax.training.step import CARRIED


class Pass(NamedTuple):
    """Each has `[steps, lanes]` first, and is None where the model has no such thing.

    Costs are in nats, and zero in padding. A VAE's latent lies in its sentence's last cell.
    """

    rec: Array | None = None
    """-log p(x_t | x_<t, z)"""
    kl: Array | None = None
    """KL(q(z_t | x) || p(z_t | z_<t)), with what GVAM pays to stop or go on."""
    kl_by_unit: Array | None = None
    log_ratio: Array | None = None
    """The log q - log p of this draw, whose mean is `kl`."""
    commitment: Array | None = None
    codes: Array | None = None
    encoded: Array | None = None
    """The vector that DVAM quantises."""
    mean: Array | None = None
    """Of q(z_t | x). For DVAM that is the code's vector."""
    std: Array | None = None
    attention: Array | None = None


def init_network(config: TextConfig, words: int, key: PRNGKeyArray) -> Params:
    """All that gradients train. DVAM needs a code book too, and later a prior."""
    encoder_key, decoder_key, prior_key = jax.random.split(key, 3)
    params = {"decoder": init_decoder(config, words, decoder_key)}
    if config.latent != "none":
        outputs = config.latent_size * (1 if config.latent == "discrete" else 2)
        shapes = lstm_shapes(config.word_size, config.hidden_size)
        shapes |= {"embedding": (words, config.word_size), "output": (config.hidden_size, outputs)}
        params["encoder"] = init_weights(encoder_key, shapes, config.init_range)
    if config.latent == "discrete" and not config.init_range:
        params["encoder"] = without_memory(params["encoder"])
    if config.latent == "gaussian":
        params["prior"] = init_gaussian_prior(config, prior_key)
    return params


def codebook_of(params: Params) -> Codebook:
    return Codebook(**params[CARRIED]["codebook"])


def encode(config: TextConfig, params: Params, batch: Batch) -> Float[Array, "steps lanes output"]:
    """A VAE's batch is not closed, so it reads the targets: the words and then the boundary."""
    tokens = batch.tokens if config.attends else jnp.maximum(batch.targets, 0)
    encoder = params["encoder"]
    return product(run_lstm(encoder, encoder["embedding"][tokens], batch.starts), encoder["output"])


def forward(
    config: TextConfig, params: Params, batch: Batch, *, key: PRNGKeyArray, dropout: bool
) -> Pass:
    latent_key, dropout_key = jax.random.split(key)
    latents, found = None, Pass()
    if config.latent == "discrete":
        encoded = encode(config, params, batch)
        codes, latents, commitment = quantise(codebook_of(params), encoded)
        found = Pass(commitment=batch.mask * commitment, codes=codes, encoded=encoded, mean=latents)
    elif config.latent != "none":
        latents, found = _gaussian_latents(config, params, batch, latent_key)
    rec, attention = teacher_forced(
        config, params["decoder"], batch, latents, dropout_key if dropout else None
    )
    return found._replace(rec=rec, attention=attention)


def _gaussian_latents(
    config: TextConfig, params: Params, batch: Batch, key: PRNGKeyArray
) -> tuple[Array, Pass]:
    posterior = as_gaussian(encode(config, params, batch))
    latents = reparameterise(posterior, normal(key, batch, config.latent_size))
    if config.attends:
        (prior, length), counted = gaussian_prior(params["prior"], latents, batch), batch.mask
    else:
        prior = Gaussian(jnp.zeros_like(latents), jnp.ones_like(latents))
        length, counted = jnp.float32(0), batch.ends
    by_unit = gaussian_kl(*jax.tree.map(lambda part: part[..., None], (posterior, prior)))
    log_ratio = log_density(posterior, latents) - log_density(prior, latents)
    return latents, Pass(
        kl=jnp.where(counted, by_unit.sum(-1) + length, 0),
        kl_by_unit=jnp.where(counted[..., None], by_unit, 0),
        log_ratio=jnp.where(counted, log_ratio + length, 0),
        mean=posterior.mean,
        std=posterior.std,
    )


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
    pass_key = jax.random.split(key)[0]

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
        book = _next_book(config, params, batch, found)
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


def _next_book(config: TextConfig, params: Params, batch: Batch, found: Any) -> dict[str, Array]:
    book = update_codebook(
        codebook_of(params), found.encoded, found.codes, batch.mask, decay=config.code_decay
    )
    varied = batch.mask & ~batch.starts  # Every sentence's first vector is the same.
    # A code at a random vector would mostly split a common word, and the prior would pay for that.
    lots = -found.commitment
    return restart_dead_codes(
        book, found.encoded, varied, lots, below=config.restart_below
    )._asdict()
