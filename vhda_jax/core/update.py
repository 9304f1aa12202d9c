"""One pure training step: state and batch in, state and loss terms out."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from vhda_jax.core.products import products_in
from vhda_jax.core.settings import TrainingConfig

Loss = Callable[[Any, Any, Array, Array], tuple[Array, dict[str, Array]]]
"""From parameters, a batch, a key and the step number to the loss and its named terms."""

CARRIED = "carried"
"""Floating-point state that no gradient moves, such as a code book, lies under this key of the
parameters. The loss gives its next value under the same key of its terms."""

Optimiser: TypeAlias = optax.GradientTransformationExtraArgs
"""Its `update` is also given the keywords `step` and `terms`."""


class TrainState(NamedTuple):
    step: Array
    params: Any
    optimiser: Any
    average: Any
    """The moving average of `params`: the weights to validate and to sample with."""


def _adam(config: TrainingConfig) -> Optimiser:
    return optax.chain(
        optax.clip_by_global_norm(config.clip_norm),
        optax.add_decayed_weights(config.l2),
        optax.adamw(config.learning_rate, weight_decay=config.weight_decay),
    )


def initial_state(
    params: Any, config: TrainingConfig, optimiser: Optimiser | None = None
) -> TrainState:
    average = jax.tree.map(jnp.copy, params)  # Its own buffers, since the state is donated.
    return TrainState(jnp.int32(0), params, (optimiser or _adam(config)).init(params), average)


def update(
    loss: Loss,
    config: TrainingConfig,
    state: TrainState,
    batch: Any,
    key: PRNGKeyArray,
    optimiser: Optimiser | None = None,
) -> tuple[TrainState, dict[str, Array]]:
    """The step number is folded into `key`, so a resumed run draws the same noise."""
    # Around the gradient too, since the written-out ones are traced after the loss.
    with products_in(config.precision):
        (value, terms), gradients = jax.value_and_grad(loss, has_aux=True)(
            state.params, batch, jax.random.fold_in(key, state.step), state.step
        )
    changes, moments = (optimiser or _adam(config)).update(
        gradients, state.optimiser, state.params, step=state.step, terms=terms
    )
    params = optax.apply_updates(state.params, changes)
    # A short memory at first, lest the random initial weights linger in the average.
    decay = jnp.minimum(config.average_decay, state.step / (state.step + 10))
    average = optax.incremental_update(params, state.average, 1 - decay)
    if CARRIED in terms:
        carried = {CARRIED: terms.pop(CARRIED)}
        params, average = params | carried, average | carried
    terms = {"loss": value, **terms, "gradient_norm": optax.tree.norm(gradients)}
    return TrainState(state.step + 1, params, moments, average), terms
