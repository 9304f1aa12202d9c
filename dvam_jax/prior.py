"""DVAM's autoregressive prior, p(z) = prod_t p(z_t | z_<t) p(END | z).

It is a language model whose words are the codes, each plus one, and whose END is the boundary.
The authors' has no END, so it does not pay for a sentence's length.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dvam_jax.batches import Batch
from dvam_jax.causal import body_shapes, body_sizes, run_body, start_body, step_body
from dvam_jax.config import TextConfig
from dvam_jax.layers import Params, init_weights, token_costs
from dvam_jax.texts import BOUNDARY
from vhda_jax.core.decoding import decode
from vhda_jax.core.products import product
from vhda_jax.core.settings import Decoding

BARRED = -1e9
"""The logit of what may not be chosen."""


def init_prior(config: TextConfig, key: PRNGKeyArray) -> Params:
    (inputs, outputs), classes = body_sizes(config), config.codes + 1
    ends = {"embedding": (classes, inputs), "output": (outputs, classes), "output_bias": (classes,)}
    return init_weights(key, body_shapes(config) | ends)


def prior_logits(
    params: Params, tokens: Int[Any, "steps lanes"], position: Int[Any, "steps lanes"]
) -> Float[Array, "steps lanes classes"]:
    """Of the token after each."""
    top = run_body(params, jnp.asarray(params["embedding"])[tokens], position)
    return product(top, params["output"]) + params["output_bias"]


def prior_costs(params: Params, batch: Batch) -> Float[Array, "steps lanes"]:
    """-log p of each code and of each END."""
    return token_costs(prior_logits(params, batch.tokens, batch.position), batch.targets)


def prior_log_probability(
    params: Params, codes: Int[Any, "rows longest"], lengths: Int[Any, " rows"]
) -> Float[Array, " rows"]:
    """log p of the first `lengths` codes of each row, and of their ending there."""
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
    """Codes for each key, with zeros after their end, and how many there are."""
    params = jax.tree.map(jnp.asarray, params)

    def step(_: None, state: Any, last: Array) -> tuple[Any, Array]:
        body, top = step_body(params, state[0], params["embedding"][last])
        logits = top @ params["output"] + params["output_bias"]
        return (body, state[1] + 1), logits.at[:, BOUNDARY].add(BARRED * (state[1] < shortest))

    start = start_body(params, len(keys)), jnp.zeros(len(keys), jnp.int32)
    wanted = jnp.ones(len(keys), bool)
    tokens = decode(
        step, None, start, decoding, end=BOUNDARY, limit=longest, keys=keys, wanted=wanted
    )
    return jnp.maximum(tokens - 1, 0), jnp.sum(tokens != BOUNDARY, 1)
