"""Draws a turn's acts as one set, from those that real turns make."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from vhda_jax.model.turn import Draft

_SETS = 4096
"""At most so many, the commonest: the cost stays bounded."""
_TRUST = 0.75
"""Under 1, since the model's chances already owe something to the acts' going together."""
_LARGE = 3
"""Sets that change so many slots, or more, count as one size."""


class ActSets:
    """The model gives each act a chance of its own, and says nothing of which go together.

    Drawn one by one, they would join a restaurant's food to a train's arrival, and seldom give all
    three slots of a booking. So a real set is drawn: by the model's chance of it, times how much
    more often it occurs than it would if acts were independent.
    """

    def __init__(self, turns: Draft, changes_goal: np.ndarray) -> None:
        """`turns` are the real turns, with each dialog's closing pseudo-turn."""
        sets, of_turn = np.unique(turns.state, axis=0, return_inverse=True)
        counts = np.zeros((3, len(sets)), np.float32)
        np.add.at(counts, (turns.speaker, of_turn.ravel()), 1)
        made = counts @ sets
        odds = (made + 0.5) / (counts.sum(axis=1, keepdims=True) - made + 0.5)
        with np.errstate(divide="ignore"):
            affinity = _TRUST * (np.log(counts) - np.log(odds) @ sets.T)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        kept = np.argsort(-shares.max(axis=0), kind="stable")[:_SETS]
        self._sets, self._affinity = sets[kept], affinity[:, kept]
        self._sizes = np.minimum((self._sets & changes_goal).sum(axis=1), _LARGE)

    def __call__(
        self,
        logits: Float[Array, " acts"],
        speaker: Int[Array, ""],
        plan_key: PRNGKeyArray,
        key: PRNGKeyArray,
    ) -> Bool[Array, " acts"]:
        """`plan_key` draws how many slots the set changes, and `key` a set of that size."""
        scores = jnp.asarray(self._affinity)[speaker] + logits @ self._sets.T.astype(np.float32)
        of_size = jnp.where(self._sizes == np.arange(_LARGE + 1)[:, None], scores, -jnp.inf)
        size = jax.random.categorical(plan_key, jax.nn.logsumexp(of_size, axis=1))
        return jnp.asarray(self._sets)[jax.random.categorical(key, of_size[size])]
