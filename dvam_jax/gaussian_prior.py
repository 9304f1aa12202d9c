"""GVAM's autoregressive prior: from z_<=t, whether to stop, and else a Gaussian for z_t+1.

The paper gives no network for it, so it has the body of DVAM's.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dvam_jax.batches import Batch
from dvam_jax.causal import body_shapes, body_sizes, run_body, start_body, step_body
from dvam_jax.config import TextConfig
from dvam_jax.layers import Params, earlier, init_weights
from vhda_jax.core.gaussian import Gaussian, reparameterise
from vhda_jax.core.products import product

_LOG_STD_LIMIT = 8.0


def as_gaussian(outputs: Array) -> Gaussian:
    """From means and log variances. Those are softly bounded, lest a KL overflow."""
    mean, log_variance = jnp.split(outputs, 2, -1)
    return Gaussian(mean, jnp.exp(_LOG_STD_LIMIT * jnp.tanh(log_variance / (2 * _LOG_STD_LIMIT))))


def init_gaussian_prior(config: TextConfig, key: PRNGKeyArray) -> Params:
    (inputs, outputs), size = body_sizes(config), config.latent_size
    ends = {"lift": (size, inputs), "stop": (outputs,), "stop_bias": (1,)}
    ends |= {"output_bias": (2 * size,)}
    # From zero, so that it starts as N(0, I).
    return init_weights(key, body_shapes(config) | ends) | {
        "output": jnp.zeros((outputs, 2 * size))
    }


def _stop_logit(params: Params, top: Array) -> Array:
    return jnp.sum(top * params["stop"], -1) + params["stop_bias"]


def gaussian_prior(
    params: Params, latents: Float[Array, "steps lanes latent"], batch: Batch
) -> tuple[Gaussian, Float[Array, "steps lanes"]]:
    """p(z_t | z_<t), and the cost of stopping or going on after z_t as the sentence does."""
    top = run_body(params, product(latents, params["lift"]), batch.position)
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
        body, top = step_body(params, carry[0], latent @ params["lift"])
        return (body, top @ params["output"]), (latent, _stop_logit(params, top))

    noise, lots = jax.vmap(draws, out_axes=1)(keys)
    start = start_body(params, len(keys)), jnp.zeros((len(keys), 2 * size))
    latents, stop = jax.lax.scan(step, start, noise)[1]
    count = jnp.arange(1, longest + 1)[:, None]
    stops = ((lots < stop) & (count >= shortest)) | (count == longest)
    return latents.swapaxes(0, 1), jnp.argmax(stops, 0) + 1
