"""The training objective: the ELBO of Eq. 1, with the mutual information of Eq. 2."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from vhda_jax.core.gaussian import mutual_information
from vhda_jax.model.batches import Batch
from vhda_jax.model.config import VHDAConfig
from vhda_jax.model.latents import draw_noise
from vhda_jax.model.network import VHDA, Costs
from vhda_jax.training.devices import on_each_shard


def dialog_costs(
    model: VHDA,
    params: Any,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    dropout: bool = False,
    conversation: Float[Array, "dialogs latent"] | None = None,
) -> Costs:
    """The terms of each dialog's ELBO, from one draw. `conversation` replaces the drawn z^(c)."""
    batch = jax.tree.map(jnp.asarray, batch)
    noise = draw_noise(model.config, batch, key, dropout=dropout)
    costs: Any = model.apply({"params": params}, batch, noise, conversation)
    return costs


def loss(
    model: VHDA,
    params: Any,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    kl_weight: float | Float[Array, ""] = 1.0,
    dropout: bool = True,
    mesh: Mesh | None = None,
) -> tuple[Float[Array, ""], dict[str, Array]]:
    """Minus Eq. 2, and its terms, in nats per dialog: reconstruction + kl_weight (KL - MI).

    With a `mesh`, `batch` has a first axis with a shard for each device. The means and the MI
    estimate span all of them.
    """

    def costs_of(shared: Any, shard: Batch) -> Costs:
        return dialog_costs(model, shared[0], shard, key=shared[1], dropout=dropout)

    if mesh is None:
        costs = costs_of((params, key), batch)
    else:
        by_shard = on_each_shard(costs_of, mesh)((params, key), batch)
        costs = jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), by_shard)
    real = jnp.ravel(batch.dialogs) >= 0
    reconstruction, kl = jax.tree.map(
        lambda cost: jnp.mean(cost, where=real), (costs.reconstruction, costs.kl)
    )
    information = mutual_information(costs.posterior, costs.conversation, real)
    # The MI term refunds a part of the KL, so it is annealed with it.
    regulariser = sum(kl.values()) - model.config.mi_weight * information
    terms = {f"rec_{level}": cost for level, cost in reconstruction.items()}
    terms |= {f"kl_{level}": cost for level, cost in kl.items()}
    total = sum(reconstruction.values()) + kl_weight * regulariser
    return total, terms | {"mi": information}


def foresee_acts(
    model: VHDA, params: Any, batch: Batch, *, key: PRNGKeyArray, seeing: bool = False
) -> Float[Array, "turns acts"]:
    """The log odds of each turn's acts, from the turns before and one draw of the priors.

    `seeing` draws from the posteriors, which know the answer. The authors' code measures so.
    """
    batch = jax.tree.map(jnp.asarray, batch)
    noise = draw_noise(model.config, batch, key, dropout=False)
    logits: Any = model.apply({"params": params}, batch, noise, seeing, method=VHDA.foresee)
    return jnp.where(jnp.asarray(model.tables.can_make)[batch.speakers], logits.state, -jnp.inf)


def annealing_steps(config: VHDAConfig, dialogs: int, steps_per_epoch: int) -> int:
    """The updates over which the KL weight rises, for a training split of `dialogs`."""
    epochs = config.anneal_dialogs / dialogs
    if config.anneal_epochs is not None:
        epochs = min(epochs, config.anneal_epochs)
    steps = round(epochs * steps_per_epoch)
    return steps if config.anneal_steps is None else min(steps, config.anneal_steps)


def kl_weight(step: int | Array, steps: int) -> Float[Array, ""]:
    return jnp.minimum(1.0, (step + 1) / max(steps, 1))
