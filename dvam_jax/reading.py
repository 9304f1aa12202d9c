"""A model's outputs for every cell of a split, without dropout and back in the split's order."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from dvam_jax.batches import Batch, Batches
from dvam_jax.config import TextConfig
from dvam_jax.layers import Params
from dvam_jax.network import forward
from dvam_jax.prior import prior_costs
from vhda_jax.core.devices import distribute, local_shards, on_each_shard, replicated

SCORES = ("rec", "kl", "log_ratio", "commitment", "codes", "mean", "std")


def own_part(batch: Batch, mesh: Mesh) -> Batch:
    """This host's shards."""
    own = local_shards(mesh)
    return Batch(*(part[own] for part in batch))


@lru_cache(maxsize=16)
def _program(config: TextConfig | None, names: tuple[str, ...], mesh: Mesh) -> Callable[..., Any]:
    """What is not named is not computed. Without a `config`, it is the prior's."""

    def on_shard(shared: tuple[Params, Array], shard: Batch) -> dict[str, Array]:
        params, numbers = shared
        if config is None:
            return {"kl": prior_costs(params, shard)}
        key = jax.random.fold_in(jax.random.key(numbers[0]), numbers[1])
        found = forward(config, params, shard, key=key, dropout=False)._asdict()
        return {name: found[name] for name in names if found[name] is not None}

    return jax.jit(on_each_shard(on_shard, mesh), out_shardings=replicated(mesh))


class Reader:
    """Of words under a model's `config`, or without one, of codes plus one under the prior."""

    def __init__(
        self, config: TextConfig | None, sentences: Sequence[np.ndarray], size: int, mesh: Mesh
    ) -> None:
        self._config, self._mesh = config, mesh
        closed = config is not None and config.attends
        self._batches = Batches(sentences, size, closed=closed, shards=mesh.size, one_shape=True)
        self.lengths = self._batches.lengths
        self._starts = np.cumsum(self.lengths) - self.lengths

    def batches(
        self, params: Params, names: tuple[str, ...], seed: int = 0, draw: int = 0
    ) -> Iterator[tuple[Batch, dict[str, np.ndarray]]]:
        program = _program(self._config, names, self._mesh)
        shared = params, np.array([seed, draw], np.uint32)
        for batch in self._batches:
            found = program(shared, distribute(own_part(batch, self._mesh), self._mesh))
            yield batch, jax.device_get(found)

    def read(
        self, params: Params, names: tuple[str, ...] = SCORES, seed: int = 0, draw: int = 0
    ) -> dict[str, np.ndarray]:
        """Those fields of `Pass` that the model has, with the sentences' cells end to end."""
        whole: dict[str, np.ndarray] = {}
        for batch, found in self.batches(params, names, seed, draw):
            places = (self._starts[batch.sentence] + batch.position)[batch.mask]
            for name, values in found.items():
                if name not in whole:
                    whole[name] = np.zeros((self.lengths.sum(), *values.shape[3:]), values.dtype)
                whole[name][places] = values[batch.mask]
        return whole

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each sentence."""
        return np.add.reduceat(values, self._starts, dtype=np.float64)

    def lasts(self, values: np.ndarray) -> np.ndarray:
        return values[self._starts + self.lengths - 1]

    def apart(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._starts[1:])
