"""Figures that tell a latent in use from a collapsed one."""

from typing import Any

import jax
import numpy as np

from vhda_jax.core.gaussian import Gaussian, mutual_information

_ACTIVE_VARIANCE = 0.01
_MIXTURE = 512


def code_use(codes: np.ndarray) -> dict[str, float]:
    counts = np.bincount(codes)
    shares = counts[counts > 0] / len(codes)
    return {"codes_in_use": len(shares), "code_entropy": float(np.sum(shares * np.log(1 / shares)))}


def active_units(means: np.ndarray) -> int:
    """How many dimensions of the posterior mean vary with the input (Burda et al. 2016)."""
    return int(np.sum(means.var(0) > _ACTIVE_VARIANCE))


def information(mean: Any, std: Any) -> float:
    """Between sentences and their latent, in groups of up to 512. It cannot exceed log 512."""
    draws = mean + std * np.random.default_rng(0).standard_normal(mean.shape, np.float32)
    groups = -(-len(mean) // _MIXTURE)
    members = np.arange(len(mean) - len(mean) % groups).reshape(groups, -1)
    estimate = jax.jit(mutual_information)
    return float(np.mean([estimate(Gaussian(mean[m], std[m]), draws[m]) for m in members]))
