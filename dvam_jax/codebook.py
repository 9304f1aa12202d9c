"""The nearest-code quantiser, and its code book as explicit state that no gradient moves."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

_SMOOTHING = 1e-5


class Codebook(NamedTuple):
    """The code vectors, with the moving averages that they are computed from."""

    vectors: Float[Any, "codes dim"]
    """e_k"""
    counts: Float[Any, " codes"]
    """N_k, a moving average of how many vectors of a batch chose code k."""
    sums: Float[Any, "codes dim"]
    """M_k, a moving average of their sum."""


class Quantised(NamedTuple):
    codes: Int[Array, "*batch"]
    """z = argmin_k |h - e_k|^2"""
    vectors: Float[Array, "*batch dim"]
    """e_z, whose gradient passes straight through to h."""
    commitment: Float[Array, "*batch"]
    """|h - e_z|^2, with a gradient to h alone."""


def quantise(book: Codebook, encoded: Float[Array, "*batch dim"]) -> Quantised:
    """Replace each vector h of `encoded` by the nearest in `book`.

    Returns the codes, their vectors and the commitment loss of each. The book gets no gradient.
    """
    vectors = stop_gradient(jnp.asarray(book.vectors))
    # Centred, or a large common offset would drown the differences in rounding.
    centre = vectors.mean(0)
    overlap = jnp.matmul(stop_gradient(encoded) - centre, (vectors - centre).T, precision="highest")
    codes = jnp.argmin(jnp.sum((vectors - centre) ** 2, -1) - 2 * overlap, -1)
    nearest = vectors[codes]
    straight_through = nearest + (encoded - stop_gradient(encoded))
    return Quantised(codes, straight_through, jnp.sum((encoded - nearest) ** 2, -1))


def init_codebook(
    encoded: Float[Array, "*batch dim"],
    mask: Bool[Any, "*batch"],
    size: int,
    *,
    key: PRNGKeyArray,
    batch_tokens: float | None = None,
) -> Codebook:
    """Return a book of `size` distinct vectors of `encoded`, drawn with `key` where `mask` is true.

    Where there are too few, they are used again with a little noise. Each code starts with an equal
    share of `batch_tokens`, the number of real vectors in a training batch: by default that in
    `mask`.
    """
    encoded, mask = encoded.reshape(-1, encoded.shape[-1]), jnp.ravel(mask)
    line_key, order_key, noise_key = jax.random.split(key, 3)
    # Sentences that begin alike give equal vectors, which a projection puts side by side.
    line = jnp.sum(encoded * jax.random.normal(line_key, encoded.shape[1:]), -1)
    order = jnp.argsort(jnp.where(mask, line, jnp.inf))
    distinct = mask[order] & (line[order] != jnp.roll(line[order], 1)).at[0].set(True)
    lots = jnp.where(distinct, jax.random.uniform(order_key, order.shape), 2)
    rounds, place = jnp.divmod(jnp.arange(size), distinct.sum())
    drawn = encoded[order[jnp.argsort(lots)[place]]]
    noise = 0.01 * drawn.std() * jax.random.normal(noise_key, drawn.shape)
    vectors = drawn + (rounds > 0)[:, None] * noise
    counts = jnp.full(size, (batch_tokens or mask.sum()) / size, jnp.float32)
    return Codebook(vectors, counts, counts[:, None] * vectors)


def update_codebook(
    book: Codebook,
    encoded: Float[Array, "*batch dim"],
    codes: Int[Any, "*batch"],
    mask: Bool[Any, "*batch"],
    *,
    decay: float = 0.99,
) -> Codebook:
    """Return `book` with each code moved towards the mean of the `encoded` vectors that chose it.

    `codes` are their choices, `mask` is false on padding, and `decay` is that of the averages.
    Under `jit`, a batch that is split over devices is summed over all of them.
    """
    size, chosen = len(book.counts), jnp.where(mask, codes, -1).ravel()
    encoded = stop_gradient(encoded).reshape(len(chosen), -1)
    new_counts = jax.ops.segment_sum(jnp.ones(len(chosen)), chosen, size)
    counts = decay * book.counts + (1 - decay) * new_counts
    sums = decay * book.sums + (1 - decay) * jax.ops.segment_sum(encoded, chosen, size)
    total = counts.sum()
    smoothed = total * (counts + _SMOOTHING) / (total + size * _SMOOTHING)
    return Codebook(sums / smoothed[:, None], counts, sums)


def restart_dead_codes(
    book: Codebook,
    encoded: Float[Array, "*batch dim"],
    mask: Bool[Any, "*batch"],
    lots: Float[Array, "*batch"],
    *,
    below: float = 0.03,
) -> Codebook:
    """Return `book` with each code whose count is under `below` times the mean started afresh.

    Each moves to a vector of its own from `encoded`, where `mask` is true. Those with the lowest
    `lots` are taken first, which in training are those furthest from their codes. The threshold is
    relative, since a batch may hold hardly more tokens than there are codes.
    """
    mean = book.counts.mean()
    dead = book.counts < below * mean
    turn = jnp.cumsum(dead) - 1
    dead &= turn < mask.sum()
    order = jnp.argsort(jnp.where(mask, lots, jnp.inf).ravel())
    fresh = stop_gradient(encoded).reshape(len(order), -1)[order[jnp.clip(turn, 0, len(order) - 1)]]
    return Codebook(
        jnp.where(dead[:, None], fresh, book.vectors),
        jnp.where(dead, mean, book.counts),
        jnp.where(dead[:, None], mean * fresh, book.sums),
    )
