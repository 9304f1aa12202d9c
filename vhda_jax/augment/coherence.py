"""Whether a turn is the kind of reply that the turn before it gets in real dialogs."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from vhda_jax.model.turn import Draft

_EXAMPLES, _FEATURES = 4096, 400
"""At most so many real turns, by their commonest words and acts: the cost stays bounded."""
_SHARPNESS = 8.0
_REAL_SHARE_REFUSED = 0.1


class Coherence:
    """A kernel estimate of the pointwise mutual information between a turn and the next.

    It is high when real turns like the first are followed by real turns like the second.
    """

    def __init__(self, classes: np.ndarray, turns: Draft) -> None:
        """`turns` are the real turns in order, with each dialog's closing pseudo-turn."""
        real: Any = Draft(*(part[:_EXAMPLES] for part in turns))
        self._classes, self._speakers = classes, real.speaker
        counts = np.bincount(classes[real.words].ravel(), minlength=len(classes))
        self._words = np.argsort(-counts, kind="stable")[:_FEATURES]
        bags = self._bag(real)
        # Inverse document frequency, capped so that no rare word decides alone.
        self._weights = np.minimum(np.log((len(bags) + 2) / (bags.sum(axis=0) + 1)), 4, dtype="f")
        self._examples = self._unit(bags)

        likeness = self._likeness(real)
        np.fill_diagonal(likeness, 0)  # A real turn may not vouch for itself.
        scores = self._score(np.roll(likeness, 1, axis=0), likeness)
        self._threshold = np.quantile(scores, _REAL_SHARE_REFUSED)

    def follows(self, previous: Draft, draft: Draft) -> Bool[Array, ""]:
        score = self._score(self._likeness(previous), self._likeness(draft))
        return jnp.asarray(score >= self._threshold)

    # The rest takes NumPy arrays of many turns and JAX arrays of one alike.

    def _bag(self, turn: Any) -> Any:
        xp = turn.words.__array_namespace__()
        words = xp.asarray(self._classes)[turn.words]
        return xp.concatenate([(words[..., None] == self._words).any(axis=-2), turn.state], axis=-1)

    def _unit(self, bag: Any) -> Any:
        weighted = bag * self._weights
        return weighted / ((weighted**2).sum(axis=-1, keepdims=True) ** 0.5 + 1e-6)

    def _likeness(self, turn: Any) -> Any:
        """To each real turn; zero for another speaker's."""
        cosines = self._unit(self._bag(turn)) @ self._examples.T
        xp = cosines.__array_namespace__()
        return xp.exp(_SHARPNESS * cosines) * (turn.speaker[..., None] == self._speakers)

    def _score(self, first: Any, second: Any) -> Any:
        together = (first.__array_namespace__().roll(first, 1, axis=-1) * second).sum(axis=-1)
        return len(self._speakers) * together / (first.sum(axis=-1) * second.sum(axis=-1) + 1e-9)
