"""The paper's sequence encoder: self-attention over the states of a bidirectional LSTM."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from vhda_jax.core import products
from vhda_jax.core.lanes import Packing
from vhda_jax.core.lstm import lstm_scan
from vhda_jax.core.products import Dense

_FEW_SEQUENCES = 128
"""Up to so many are summed faster by a matrix product than by scattering."""


def one_per_lane(mask: Bool[Array, "steps lanes"]) -> Packing:
    """The packing of ordinary padded sequences. `mask` is true on a prefix of each lane."""
    step, lane = jnp.indices(mask.shape)
    return Packing(jnp.where(mask, lane, -1), jnp.where(mask, step, 0))


def attention_pool(
    values: Float[Array, "steps lanes dim"],
    scores: Float[Array, "steps lanes"],
    packing: Packing,
    count: int,
) -> Float[Array, "count dim"]:
    """Average each of `count` sequences by the softmax of its scores. An empty one gives zero."""
    sequence = jnp.ravel(packing.sequence)
    weights = segment_softmax(scores.reshape(-1, 1), sequence, count)
    return segment_total(weights * values.reshape(len(sequence), -1), sequence, count)


def segment_softmax(
    scores: Float[Array, "cells dim"], sequence: Int[Array, " cells"], count: int
) -> Float[Array, "cells dim"]:
    """The softmax within each sequence, for each column. Padding gets 0."""
    highest = jax.ops.segment_max(jax.lax.stop_gradient(scores), sequence, count)
    weights = jnp.exp(jnp.where(sequence[:, None] >= 0, scores - highest[sequence], -jnp.inf))
    total = jax.ops.segment_sum(weights, sequence, count)
    return weights / jnp.where(total > 0, total, 1)[sequence]


def segment_total(
    terms: Float[Array, "cells dim"], sequence: Int[Array, " cells"], count: int
) -> Float[Array, "count dim"]:
    if count <= _FEW_SEQUENCES:
        return (jnp.arange(count)[:, None] == sequence).astype(terms.dtype) @ terms
    return jax.ops.segment_sum(terms, sequence, count)


def read_both_ways(
    recurrent: Float[Array, "2 half half_gates"],
    projected: Float[Array, "steps lanes gates"],
    packing: Packing,
) -> Float[Array, "steps lanes dim"]:
    """The states of a forward and a backward LSTM, side by side."""
    ahead, behind = jnp.split(projected, 2, axis=-1)
    starts = jnp.asarray(packing.starts)
    ends = jnp.roll(starts, -1, axis=0)  # The first step is always a start.
    if products.on_cpu():
        forward = lstm_scan(recurrent[0], ahead, starts)
        return jnp.concatenate([forward, lstm_scan(recurrent[1], behind, ends, reverse=True)], -1)
    # One loop for both starts half as many kernels.
    inputs = jnp.stack([ahead, behind[::-1]], axis=1), jnp.stack([starts, ends[::-1]], axis=1)
    both = jax.vmap(lstm_scan, (0, 1, 1), 1)(recurrent, *inputs)
    return jnp.concatenate([both[:, 0], both[::-1, 1]], axis=-1)


class Memory(NamedTuple):
    """Sequences that were read once and can be pooled under any number of queries."""

    states: Float[Array, "steps lanes dim"]
    keys: Float[Array, "steps lanes key"]
    packing: Packing


class SequenceEncoder(nn.Module):
    """E of section 3.3, in three parts, so that work which many calls share is done once."""

    size: int

    def setup(self) -> None:
        half = self.size // 2
        self.input = Dense(8 * half)
        self.recurrent = self.param(
            "recurrent", nn.initializers.lecun_normal(batch_axis=0), (2, half, 4 * half)
        )
        self.key = Dense(half)
        self.query = Dense(half, use_bias=False)
        self.score = Dense(1, use_bias=False)

    def project(self, inputs: Float[Array, "*batch input"]) -> Float[Array, "*batch gates"]:
        """W x + b for both directions. Project a table and look rows up, where that is less."""
        return self.input(inputs)

    def read(self, projected: Float[Array, "steps lanes gates"], packing: Packing) -> Memory:
        """H = [forward LSTM; backward LSTM]."""
        states = read_both_ways(self.recurrent, projected, packing)
        return Memory(states, self.key(states), packing)

    def pool(
        self, memory: Memory, count: int, query: Float[Array, "count query"] | None = None
    ) -> Float[Array, "count size"]:
        """h = H^T a, with a = softmax(v . tanh(W H + U q + b)).

        The paper scores by [H; Q] w + b, where a query shared by all positions cancels in the
        softmax. The tanh lets it matter.
        """
        keys = memory.keys
        if query is not None:
            keys += self.query(query)[memory.packing.sequence]
        scores = self.score(jnp.tanh(keys))[..., 0]
        return attention_pool(memory.states, scores, memory.packing, count)

    def __call__(
        self,
        table: Float[Array, "rows input"],
        rows: Int[Array, "steps lanes"],
        packing: Packing,
        count: int,
        query: Float[Array, "count query"] | None = None,
    ) -> Float[Array, "count size"]:
        """Encode `count` sequences of rows of `table`."""
        projected = (
            self.project(table)[rows] if len(table) < rows.size else self.project(table[rows])
        )
        return self.pool(self.read(projected, packing), count, query)
