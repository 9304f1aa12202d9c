"""How weights and rates change over a run, whatever its length."""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from dvam_jax.config import TextConfig
from vhda_jax.core.metrics_log import Row

MOST_HALVINGS = 5
_EPOCHS_AT_FULL_RATE = 15
_WARMUP = 0.02


def _share_of_cycle(config: TextConfig, step: Any, length: int) -> Array:
    return jnp.asarray(step, jnp.float32) * config.cycles % length / length


def latent_weight(config: TextConfig, step: Any, length: int) -> Array:
    """Of DVAM's commitment, or of the others' KL. It rises in a line, and then holds."""
    discrete = config.latent == "discrete"
    end = config.commitment if discrete else 1.0
    start = min(config.commitment_start, end) if discrete else config.kl_start
    if not config.ramp:
        return jnp.float32(end)
    return start + (end - start) * jnp.minimum(
        _share_of_cycle(config, step, length) / config.ramp, 1
    )


def rate_factor(config: TextConfig, step: Any, length: int) -> Array:
    if config.decay == "plateau":
        return jnp.float32(1)
    warm = jnp.minimum((step + 1) / (_WARMUP * length), 1)
    return warm * (1 + jnp.cos(math.pi * _share_of_cycle(config, step, length))) / 2


def halvings(rows: list[Row], patience: int) -> list[int]:
    """The steps at which `patience` epochs had brought no gain, from the 16th on.

    Those in which the encoder took steps of its own do not count.
    """
    steps, best, stalled = [], math.inf, 0
    for epoch, row in enumerate(row for row in rows if not row.train.get("inner")):
        stalled = 0 if row.validation["loss"] < best else stalled + 1
        best = min(best, row.validation["loss"])
        if stalled >= patience and epoch >= _EPOCHS_AT_FULL_RATE:
            steps.append(row.step)
            stalled = 0
    return steps
