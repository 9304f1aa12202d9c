"""Lagging inference (He et al. 2019): which of the encoder and the decoder moves in each step.

Before each outer step of the decoder alone, the encoder takes inner steps until its loss stops
falling. Each is a step of the run, so that they count towards its budget. Once the mutual
information on validation falls, both move together for good.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dvam_jax.config import TextConfig

_HUGE = 1e30


class Lag(NamedTuple):
    """All are floats, as state that is carried with the weights must be."""

    active: Any = 1.0
    taken: Any = 0.0
    """Inner steps since the decoder last moved."""
    settled: Any = 0.0
    """Whether those are over."""
    window: Any = 0.0
    """The summed loss per token of the latest few."""
    window_before: Any = _HUGE
    decoder_steps: Any = 0.0
    """The clock of KL annealing."""
    checked_at: Any = 0.0
    information: Any = -_HUGE
    """As it was at `checked_at` decoder steps."""


def take_turn(
    config: TextConfig, lag: Lag, loss_per_token: Array, allowed: Array
) -> tuple[Lag, dict[str, Array]]:
    """The next state, and whether this step is an `inner` one, an `outer` one or neither."""
    active = (lag.active > 0) & allowed
    inner = active & (lag.settled == 0)
    taken, window = lag.taken + 1, lag.window + loss_per_token
    full = taken % config.inner_window == 0
    after = lag._replace(
        taken=inner * taken,
        settled=inner & ((full & (window > lag.window_before)) | (taken >= config.inner_steps)),
        window=(inner & ~full) * window,
        window_before=jnp.where(inner, jnp.where(full, window, lag.window_before), _HUGE),
        decoder_steps=lag.decoder_steps + ~inner,
    )
    turn = {"inner": jnp.float32(inner), "outer": jnp.float32(active & ~inner)}
    return Lag(*map(jnp.float32, after)), turn


def after_validation(lag: Lag, information: float, *, every: int) -> Lag:
    """Compare the mutual information with that of at least `every` decoder steps before."""
    if lag.decoder_steps - lag.checked_at >= every:
        active = lag.active and information >= lag.information
        lag = lag._replace(active=active, checked_at=lag.decoder_steps, information=information)
    return Lag(*map(np.float32, lag))
