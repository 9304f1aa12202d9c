"""SGD or Adam under a run's schedule, with the encoder and the decoder free to move in turn."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from dvam_jax.config import TextConfig
from dvam_jax.layers import Params
from dvam_jax.schedules import rate_factor
from vhda_jax.core.settings import TrainingConfig
from vhda_jax.core.update import CARRIED, Optimiser


def build_optimiser(config: TextConfig, training: TrainingConfig, length: int) -> Optimiser:
    """Its state's `scale` multiplies the rate. It is halved on a plateau."""
    clip = optax.clip_by_global_norm(training.clip_norm)
    direction = optax.chain(
        optax.add_decayed_weights(training.l2) if training.l2 else optax.identity(),
        optax.scale_by_adam(b2=0.99) if config.optimiser == "adam" else optax.identity(),
        optax.add_decayed_weights(
            training.weight_decay, partial(jax.tree.map, lambda leaf: leaf.ndim > 1)
        ),
    )

    def init(params: Params) -> dict[str, Any]:
        parts = {name: direction.init(part) for name, part in params.items() if name != CARRIED}
        return {"scale": jnp.float32(1), "parts": parts}

    def update(
        gradients: Params, state: dict[str, Any], params: Params, *, step: Array, terms: Any
    ) -> tuple[Params, dict[str, Any]]:
        gradients = clip.update(gradients, optax.EmptyState())[0]
        rate = training.learning_rate * state["scale"] * rate_factor(config, step, length)

        def move(name: str) -> tuple[Any, Any]:
            steps, moments = direction.update(gradients[name], state["parts"][name], params[name])
            return optax.tree.scale(-rate, steps), moments

        def rest(name: str) -> tuple[Any, Any]:
            return optax.tree.zeros_like(params[name]), state["parts"][name]

        changes, parts = optax.tree.zeros_like(params), {}
        for name in state["parts"]:
            if config.lagging:
                resting = terms["inner" if name == "decoder" else "outer"] > 0
                moved = jax.lax.cond(resting, partial(rest, name), partial(move, name))
            else:
                moved = move(name)
            changes[name], parts[name] = moved
        return changes, state | {"parts": parts}

    return Optimiser(init, update)
