"""Training a text model: `fit`, the stages that it goes through, and each stage's task.

A VAE may have a pretraining before its main stage. DVAM fits its prior after it.
"""

import logging
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from dvam_jax import run_folder
from dvam_jax.batches import Batch, Batches
from dvam_jax.codebook import init_codebook
from dvam_jax.config import TextConfig
from dvam_jax.config import preset as named_preset
from dvam_jax.layers import Params
from dvam_jax.metrics import Reader, code_use, information, own_part
from dvam_jax.network import encode, init_network, loss
from dvam_jax.prior import init_prior, prior_costs
from dvam_jax.run_folder import FORMAT, PRETRAINING, PRIOR, RUNS, Manifest
from dvam_jax.schedules import (
    MOST_HALVINGS,
    Lag,
    after_validation,
    build_optimiser,
    halvings,
    latent_weight,
    take_turn,
)
from dvam_jax.texts import Texts, Vocabulary, build_vocabulary, require_usable, split_off_tenth
from vhda_jax.core.errors import UserError
from vhda_jax.core.files import digest, source_digests
from vhda_jax.training.checkpoints import Checkpoints, explained
from vhda_jax.training.config import TrainingConfig, check_steps, override
from vhda_jax.training.devices import Hosts, data_mesh, on_each_shard, replicate
from vhda_jax.training.history import Row
from vhda_jax.training.loop import train
from vhda_jax.training.step import CARRIED, Task, TrainState

logger = logging.getLogger(f"vhda_jax.{__name__}")

_VALIDATIONS = 10
_FEWEST_STEPS_BETWEEN = 25
_STEPS_PER_BATCH_VALIDATED = 3


def fit(
    texts: Texts,
    folder: str | Path,
    *,
    model: str = "dvam",
    preset: str = "small",
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Train a text model on `texts` into `folder`, or resume the run there at any stage.

    `model` names one of the nine models, and `preset` its size. `steps` is the exact number of
    updates of the main stage; a prior or a pretraining gets its share besides. `settings` replace
    fields of the preset's `TextConfig` and `TrainingConfig`, by name. Open the result with
    `load_run`.

    Raises `UserError` for a bad setting or sentence, for a folder that is in use or holds another
    run, and if the loss stops being finite. After `jax.distributed.initialize`, every host makes
    the same call.
    """
    folder, hosts = Path(folder), Hosts()
    with hosts.together():
        check_steps(steps)
        config, training = override(*named_preset(preset, model=model), settings or {})
        texts = with_validation(texts)
    vocabulary = build_vocabulary(texts.train, config.vocabulary_size)
    splits = vocabulary.encode(texts.train), vocabulary.encode(texts.validation)
    stage = Stage(config, training, *splits, data_mesh(), steps)
    manifest = Manifest(
        format=FORMAT,
        model=model,
        dataset=texts.name,
        data_sha256=digest((texts.train, texts.validation)),
        config=config,
        training=training,
        sources=source_digests(texts.files),
        note=texts.note,
        tokenised=texts.tokenised,
        steps=stage.length,
    )

    def resume(stored: Manifest) -> Manifest:
        if stored.steps != stage.length and Checkpoints(folder).steps():
            logger.warning(
                "The run was planned for %d steps. From here its schedules are those of one of %d, "
                "but it will not equal a run that had that length from the start.",
                *(stored.steps, stage.length),
            )
        run_folder.renew_test(folder, texts)
        return manifest

    create = partial(run_folder.write_texts, folder, texts, vocabulary)
    with RUNS.opened(folder, manifest, hosts, steps=stage.length, create=create, resume=resume):
        logger.info(
            "Training %s on %d sentences of %s (%d tokens in the vocabulary), in %s.",
            *(model, len(texts.train), texts.name, len(vocabulary.words), folder),
        )
        _Stages(folder, stage, vocabulary, hosts).run()


def with_validation(texts: Texts) -> Texts:
    """`texts`, checked, and with a fixed tenth held out if it has no validation split."""
    if not texts.train:
        raise UserError(f"{texts.name}: has no training sentences.")
    for split, sentences in texts.splits.items():
        for number, sentence in enumerate(sentences, 1):
            require_usable(sentence, f"{texts.name}, {split} sentence {number}")
    if texts.validation:
        return texts
    rest, held = split_off_tenth(texts.train)
    logger.info("Holding out %d of %d sentences for validation.", len(held), len(texts.train))
    return replace(texts, train=rest, validation=held)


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


class _Stages:
    def __init__(self, folder: Path, main: Stage, vocabulary: Vocabulary, hosts: Hosts) -> None:
        self._folder, self._main, self._hosts = folder, main, hosts
        self._words = len(vocabulary.words)
        self._made_for = run_folder.made_for(main.config, vocabulary)

    def run(self) -> None:
        main, encoder = self._main, None
        begun = self._hosts.ask_first(lambda: bool(Checkpoints(self._folder).steps()), bool)
        if main.config.pretraining and not begun:
            encoder = self._pretrain()
        task = network_task(main, self._words, encoder=encoder)
        self._train(task, main, self._folder)
        if main.config.latent == "discrete":
            self._fit_prior(self._best(task, self._folder))

    def _pretrain(self) -> Params:
        logger.info("Pretraining the encoder, without KL.")
        stage = self._beside_main(self._main.config.pretraining)
        task = network_task(stage, self._words, autoencoder=True)
        self._train(task, stage, self._folder / PRETRAINING)
        logger.info("Training with that encoder and a new decoder.")
        return jax.device_get(self._best(task, self._folder / PRETRAINING)["encoder"])

    def _fit_prior(self, weights: Params) -> None:
        main, folder = self._main, self._folder / PRIOR

        def clear_if_stale() -> None:
            if not run_folder.prior_suits(self._folder, weights):
                with explained(folder, "replaced"):
                    if folder.exists():
                        shutil.rmtree(folder)
                run_folder.mark_prior(self._folder, weights)

        def encoded(sentences: Any) -> list[np.ndarray]:
            reader = Reader(main.config, sentences, main.training.batch_size, main.mesh)
            return reader.apart(reader.read(weights, ("codes",))["codes"] + 1)

        self._hosts.ask_first(clear_if_stale, type(None))
        stage = self._beside_main(main.config.prior_length)
        logger.info("Fitting the prior to the training sentences' codes.")
        training = replace(stage.training, learning_rate=main.config.prior_learning_rate)
        codes = {"train": encoded(main.train), "validation": encoded(main.validation)}
        stage = replace(stage, training=training, of_codes=True, **codes)  # type: ignore[arg-type]
        self._train(prior_task(stage), stage, folder)

    def _beside_main(self, share: float) -> Stage:
        main = self._main
        length = max(1, math.ceil(share * main.length))
        config = replace(main.config, lagging=0.0, cycles=1, epochs=length)
        training = replace(main.training, max_steps=length)
        return replace(main, config=config, training=training, steps=main.steps and length)

    def _train(self, task: Task, stage: Stage, folder: Path) -> None:
        train(task, stage.loop_settings, folder, steps=stage.length, made_for=self._made_for)

    def _best(self, task: Task, folder: Path) -> Params:
        """On every host, though only the first need see the folder."""
        with self._hosts.together():
            if self._hosts.first:
                weights, _ = RUNS.load_weights(folder, self._made_for)
            else:
                shapes = jax.eval_shape(task.init, jax.random.key(0))
                weights = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return self._hosts.spread(weights)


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
        def costs(shared: tuple[Params, Array], shard: Batch) -> Array:
            return prior_costs(shared[0], shard, shared[1], stage.config.prior_dropout)

        total = on_each_shard(costs, stage.mesh)((params, key), batch).sum()
        return total / batches.mean_cells, {"kl": total / batches.mean_sentences}

    def validate(weights: Params) -> dict[str, float]:
        costs = reader.sums(reader.read(weights)["kl"])
        return {"loss": costs.sum() / reader.lengths.sum(), "kl": costs.mean()}

    def init(key: Array) -> Params:
        return init_prior(stage.config, key)

    return _task(stage, init=init, loss=cross_entropy, validate=validate)


def _first_book(stage: Stage, params: Params, key: Array) -> dict[str, Array]:
    config, batches = stage.config, stage.batches
    enough = int(np.ceil(8 * config.codes / batches.lengths.mean()))
    some = Batches(stage.train, enough, closed=True, seed=stage.training.seed).at_step(0)
    batch = Batch(*(part[0] for part in some))
    encoded = encode(config, params, batch)
    first = np.zeros(batch.mask.shape, bool)  # Each word once, or "the" would get many codes.
    first.flat[np.unique(np.where(batch.mask, batch.tokens, -1), return_index=True)[1]] = True
    return init_codebook(
        encoded, first & batch.mask, config.codes, key=key, batch_tokens=batches.mean_cells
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
