"""A second opinion on which acts a text makes: a request, `dontcare`, an inform or a denial.

It is a logistic regression for each act, from a turn's words and the turn before. Being that
simple, and fitted apart from the generator, it makes other mistakes than the generator does.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from vhda_jax.augment.verifying.ngrams import NOTHING, find, mix, ngram_codes
from vhda_jax.model.turn import Draft

_L2 = 0.3
_BACKGROUND = 0.3
"""The scale of the previous turn's words, which may say which slot is meant but not much more."""


class ActReader:
    def __init__(
        self,
        classes: np.ndarray,
        previous: Draft,
        turns: Draft,
        labels: np.ndarray,
        *,
        counted: np.ndarray | None = None,
    ) -> None:
        """Learn the `[turns, acts]` flags `labels`, or the `counted` ones, from real `turns`."""
        self._classes = classes
        codes, scales = self._features(previous, turns)
        known, counts = np.unique(codes[codes != NOTHING], return_counts=True)
        self._known = known[counts >= min(2, counts.max())]
        row, column = np.nonzero(np.isin(codes, self._known))
        places = np.searchsorted(self._known, codes[row, column])
        shape = (len(codes), len(self._known))
        features = sparse.csr_array((scales[column], (row, places)), shape=shape)
        # One example teaches nothing, and acts seen once can be thousands (booking numbers).
        self._learnt, self._count = np.flatnonzero(labels.sum(axis=0) > 1), labels.shape[1]
        weights = 1 if counted is None else counted[:, self._learnt]
        self._weights = _fit(features, labels[:, self._learnt], weights)

    def __call__(self, previous: Draft, draft: Draft) -> Float[Array, " acts"]:
        """The probability that the draft's words make each act."""
        codes, scales = self._features(previous, draft)
        places, present = find(self._known, codes)
        logits = (present * scales) @ jnp.asarray(self._weights)[places]
        return jnp.zeros(self._count).at[self._learnt].set(jax.nn.sigmoid(logits))

    def _features(self, previous: Draft, turn: Draft) -> tuple[Any, np.ndarray]:
        xp: Any = turn.words.__array_namespace__()
        classes, salt = xp.asarray(self._classes), turn.speaker[..., None].astype(np.uint32)
        acts = xp.arange(previous.state.shape[-1], dtype=np.uint32)
        groups = [
            (ngram_codes(classes[turn.words], 1, salt), 1),  # The end token serves as the bias.
            (ngram_codes(classes[turn.words], 2, salt), 1),
            (ngram_codes(classes[previous.words], 1, salt + 3), _BACKGROUND),
            (xp.where(previous.state, mix(mix(salt, 6), acts), NOTHING), 1),
        ]
        scales = np.concatenate([np.full(codes.shape[-1], scale) for codes, scale in groups])
        return xp.concatenate([codes for codes, _ in groups], axis=-1), scales


def _fit(features: sparse.csr_array, labels: np.ndarray, counted: np.ndarray | int) -> np.ndarray:
    from scipy import optimize, special  # Slow to import, and a cached sampler fits nothing.

    shape = (features.shape[1], labels.shape[1])
    if not labels.size:
        return np.zeros(shape, np.float32)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ flat.reshape(shape)
        cost = np.sum(counted * (np.logaddexp(0, logits) - labels * logits))
        gradient = features.T @ (counted * (special.expit(logits) - labels))
        return cost + _L2 / 2 * np.sum(flat**2), gradient.ravel() + _L2 * flat

    options = {"maxiter": 80, "maxcor": 5}
    start = np.zeros(shape).ravel()
    fitted = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return fitted.x.reshape(shape).astype(np.float32)
