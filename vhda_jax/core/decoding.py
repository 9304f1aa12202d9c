"""Greedy, sampled and beam decoding of one sequence. `vmap` them for a batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from vhda_jax.core.settings import Decoding

Step = Callable[[Any, Array], tuple[Any, Array]]
"""From the decoder's state and the last token to its next state and the next token's logits."""


class _Search(NamedTuple):
    length: Array
    state: Any
    last: Array
    tokens: Array
    scores: Any = None


def decode(
    step: Step, state: Any, decoding: Decoding, *, end: int, limit: int, key: PRNGKeyArray
) -> Int[Array, " limit"]:
    """Tokens up to the first `end`, and `end` from there on. `end` is the first input too.

    A result without `end` ran into the limit.
    """
    if decoding.method == "beam":
        return _beam_search(step, state, decoding.beam_size, end, limit)
    chances = jax.random.uniform(key, (limit,))

    def advance(search: _Search) -> _Search:
        state, logits = step(search.state, search.last)
        if decoding.method == "greedy":
            token = jnp.argmax(logits)
        else:
            token = _draw(logits, chances[search.length], decoding)
        return _Search(search.length + 1, state, token, search.tokens.at[search.length].set(token))

    def unfinished(search: _Search) -> Array:
        return (search.length == 0) | ((search.length < limit) & (search.last != end))

    start = _Search(jnp.int32(0), state, jnp.int32(end), jnp.full(limit, end))
    return jax.lax.while_loop(unfinished, advance, start).tokens


def _draw(logits: Float[Array, " tokens"], chance: Array, decoding: Decoding) -> Int[Array, ""]:
    """Invert the cumulative distribution: one random number, where Gumbel noise takes many."""
    relative = jnp.exp((logits - logits.max()) / decoding.temperature)
    weights = jnp.where(relative >= decoding.min_p, relative, 0)
    cumulative = jnp.cumsum(weights)
    # A parallel sum need not be monotone to the last bit, so bar what has no weight outright.
    cumulative = jnp.where(weights > 0, cumulative, -1)
    return jnp.argmax(cumulative >= chance * cumulative.max())


def _beam_search(step: Step, state: Any, width: int, end: int, limit: int) -> Int[Array, " limit"]:
    """The likeliest finished sequence found, with no length penalty."""

    def advance(search: _Search) -> _Search:
        state, logits = jax.vmap(step)(search.state, search.last)
        size = logits.shape[-1]
        is_end = jnp.arange(size) == end
        finished = (search.last == end) & (search.length > 0)
        # A finished beam repeats `end` for free, and every beam must finish at the last step.
        gains = jnp.where(finished[:, None], 0, jax.nn.log_softmax(logits))
        must_end = finished[:, None] | (search.length == limit - 1)
        totals = jnp.where(must_end & ~is_end, -jnp.inf, search.scores[:, None] + gains)
        scores, best = jax.lax.top_k(totals.ravel(), width)
        parent, token = jnp.divmod(best, size)
        state = jax.tree.map(lambda part: part[parent], state)
        tokens = search.tokens[parent].at[:, search.length].set(token)
        return _Search(search.length + 1, state, token, tokens, scores)

    def unfinished(search: _Search) -> Array:
        # Scores only fall, so nothing can overtake a finished leader.
        return (search.length == 0) | ((search.length < limit) & (search.last[0] != end))

    start = _Search(
        jnp.int32(0),
        jax.tree.map(lambda part: jnp.broadcast_to(part, (width, *part.shape)), state),
        jnp.full(width, end, jnp.int32),
        jnp.full((width, limit), end, jnp.int32),
        jnp.where(jnp.arange(width) == 0, 0, -jnp.inf).astype(jnp.float32),
    )
    return jax.lax.while_loop(unfinished, advance, start).tokens[0]
