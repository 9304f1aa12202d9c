"""95% intervals for a difference between two arms, and what they allow one to say."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
from scipy import stats

Verdict = Literal["helps", "hurts", "cannot tell from this many runs"]

_LEVEL = 0.95


class Difference(msgspec.Struct, frozen=True):
    mean: float
    interval: tuple[float, float] | None
    """None where the runs cannot show how much they vary."""

    @property
    def verdict(self) -> Verdict:
        if self.interval is None or self.interval[0] <= 0 <= self.interval[1]:
            return "cannot tell from this many runs"
        return "helps" if self.mean > 0 else "hurts"


def welch(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Of the means of two samples of independent units, whose variances may differ."""
    mean = float(np.mean(first) - np.mean(second))
    if min(len(first), len(second)) < 2:
        return Difference(mean, None)
    return _with_interval(mean, [first, second])


def paired(differences: Sequence[float]) -> Difference:
    """Of the mean of independent differences, one from each subset."""
    mean = float(np.mean(differences))
    return _with_interval(mean, [differences]) if len(differences) > 1 else Difference(mean, None)


def _with_interval(mean: float, samples: Sequence[Sequence[float]]) -> Difference:
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([np.var(sample, ddof=1) for sample in samples]) / sizes
    if variances.sum() < 1e-20:  # Scores are counts, so runs that all agree do so by luck.
        return Difference(mean, None)
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()  # Welch-Satterthwaite.
    margin = float(stats.t.ppf((1 + _LEVEL) / 2, freedom) * np.sqrt(variances.sum()))
    return Difference(mean, (mean - margin, mean + margin))
