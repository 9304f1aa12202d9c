"""Each stage of training as a task for the shared loop."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from dvam_jax.batches import Batch, Batches
from dvam_jax.codebook import init_codebook
from dvam_jax.config import TextConfig
from dvam_jax.lagging import Lag, after_validation, take_turn
from dvam_jax.latent_use import code_use, information
from dvam_jax.layers import Params
from dvam_jax.network import encode, init_network
from dvam_jax.objective import loss
from dvam_jax.optimiser import build_optimiser
from dvam_jax.prior import init_prior, prior_costs
from dvam_jax.reading import Reader, own_part
from dvam_jax.schedules import MOST_HALVINGS, halvings, latent_weight
from vhda_jax.core.devices import on_each_shard, replicate
from vhda_jax.core.metrics_log import Row
from vhda_jax.core.settings import TrainingConfig
from vhda_jax.core.stepping import Task
from vhda_jax.core.update import CARRIED, TrainState

logger = logging.getLogger(f"vhda_jax.{__name__}")

_VALIDATIONS = 10
_FEWEST_STEPS_BETWEEN = 25
_STEPS_PER_BATCH_VALIDATED = 3


@dataclass(frozen=True)
class Stage:
    """Sentences of words or of codes, and how to train on them."""

    config: TextConfig
    training: TrainingConfig
    train: Sequence[np.ndarray]
    validation: Sequence[np.ndarray]
    mesh: Mesh
    steps: int | None = None
    of_codes: bool = False

    @cached_property
    def batches(self) -> Batches:
        closed, training = self.config.attends and not self.of_codes, self.training
        return Batches(
            self.train,
            training.batch_size,
            closed=closed,
            shards=self.mesh.size,
            seed=training.seed,
        )

    @property
    def length(self) -> int:
        return self.steps or min(
            self.training.max_steps, self.config.epochs * self.batches.per_epoch
        )

    @property
    def loop_settings(self) -> TrainingConfig:
        """Plateaus are judged by the epoch, and a short run is still validated several times."""
        cheap = _STEPS_PER_BATCH_VALIDATED * len(self.validation) // self.training.batch_size
        every = max(-(-self.length // _VALIDATIONS), _FEWEST_STEPS_BETWEEN, cheap)
        every = self.batches.per_epoch if self.config.decay == "plateau" else every
        return replace(self.training, validate_every=min(every, self.training.validate_every))


def network_task(
    stage: Stage, words: int, *, encoder: Params | None = None, autoencoder: bool = False
) -> Task:
    """Any model but DVAM's prior. It may start from an `encoder`, or be one that ignores KL."""
    config, batches, length = stage.config, stage.batches, stage.length
    reader = Reader(config, stage.validation, stage.training.batch_size, stage.mesh)

    def init(key: Array) -> Params:
        network_key, book_key = jax.random.split(key)
        params = init_network(config, words, network_key) | (
            {"encoder": encoder} if encoder else {}
        )
        if config.latent == "discrete":
            params[CARRIED] = {"codebook": _first_book(stage, params, book_key)}
        if config.lagging:
            params[CARRIED] = jax.tree.map(jnp.float32, Lag()._asdict())
        return params

    def scheduled(params: Params, batch: Batch, key: Array, step: Array) -> tuple[Array, dict]:
        lag = Lag(**params[CARRIED]) if config.lagging else None
        weight = latent_weight(config, lag.decoder_steps if lag else step, length)
        sentences, mesh = batches.mean_sentences, stage.mesh
        value, terms = loss(
            config,
            params,
            batch,
            key=key,
            weight=weight * (not autoencoder),
            sentences=sentences,
            mesh=mesh,
        )
        if lag:
            per_token = value * sentences / batch.mask.sum()
            lag, turn = take_turn(config, lag, per_token, step < config.lagging * length)
            terms |= turn | {CARRIED: lag._asdict()}
        return value, terms

    def validate(weights: Params) -> dict[str, float]:
        found = reader.read(weights)
        costs: list[str] = [name for name in ("rec", "kl", "commitment") if name in found]
        terms = {name: float(reader.sums(found[name]).mean()) for name in costs}
        terms = {"loss": terms["rec"] if autoencoder else sum(terms.values()), **terms}
        if config.latent == "sentence":
            terms["mi"] = information(reader.lasts(found["mean"]), reader.lasts(found["std"]))
        return terms | (code_use(found["codes"]) if "codes" in found else {})

    return _task(stage, init=init, loss=scheduled, validate=validate)


def prior_task(stage: Stage) -> Task:
    """DVAM's second stage. Its `loss` is per position, and its `kl` per sentence."""
    batches = stage.batches
    reader = Reader(None, stage.validation, stage.training.batch_size, stage.mesh)

    def cross_entropy(params: Params, batch: Batch, key: Array, step: Array) -> tuple[Array, dict]:
        total = on_each_shard(prior_costs, stage.mesh)(params, batch).sum()
        return total / batches.mean_cells, {"kl": total / batches.mean_sentences}

    def validate(weights: Params) -> dict[str, float]:
        costs = reader.sums(reader.read(weights)["kl"])
        return {"loss": costs.sum() / reader.lengths.sum(), "kl": costs.mean()}

    def init(key: Array) -> Params:
        return init_prior(stage.config, key)

    return _task(stage, init=init, loss=cross_entropy, validate=validate)


def _first_book(stage: Stage, params: Params, key: Array) -> dict[str, Array]:
    config, batches = stage.config, stage.batches
    enough = int(np.ceil(4 * config.codes / batches.lengths.mean()))
    some = Batches(stage.train, enough, closed=True, seed=stage.training.seed).at_step(0)
    batch = Batch(*(part[0] for part in some))
    encoded = encode(config, params, batch)
    return init_codebook(
        encoded, batch.mask, config.codes, key=key, batch_tokens=batches.mean_cells
    )._asdict()


def _task(stage: Stage, **parts: Any) -> Task:
    config, mesh, patience = stage.config, stage.mesh, stage.training.patience
    on_plateau = config.decay == "plateau"

    def review(state: TrainState, rows: list[Row], best: Callable[[], TrainState]) -> TrainState:
        if config.lagging:
            lag = Lag(**jax.device_get(state.params[CARRIED]))
            every = stage.batches.per_epoch if on_plateau else 1
            lag = after_validation(lag, rows[-1].validation["mi"], every=every)
            state = state._replace(params=state.params | {CARRIED: replicate(lag._asdict(), mesh)})
        if on_plateau and rows[-1].step in (halved := halvings(rows, patience)):
            logger.info("No gain: going back to the best checkpoint, at half the rate.")
            lagging = {CARRIED: state.params[CARRIED]} if config.lagging else {}
            state, scale = best(), replicate(np.float32(0.5 ** len(halved)), mesh)
            state = state._replace(
                params=state.params | lagging, optimiser=state.optimiser | {"scale": scale}
            )
        return state

    def converged(rows: list[Row]) -> bool:
        return on_plateau and not stage.steps and len(halvings(rows, patience)) >= MOST_HALVINGS

    return Task(
        **parts,
        batch=lambda step: own_part(stage.batches.at_step(step), mesh),
        mesh=mesh,
        optimiser=build_optimiser(config, stage.training, stage.length),
        review=review,
        converged=converged,
    )
