"""Training VHDA on a corpus, in a new run folder or on from the run that is there."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import source_digests
from vhda_jax.corpus.dialog import Corpus
from vhda_jax.corpus.loading import hold_out, splits_of
from vhda_jax.generator import run_folder
from vhda_jax.generator.prepared import Prepared, prepare
from vhda_jax.generator.run_folder import (
    FORMAT,
    MANIFEST,
    Manifest,
    data_digest,
    read_manifest,
    steps_logged,
)
from vhda_jax.generator.transfer import Transfer, transferred
from vhda_jax.model.batches import Batch, Batches, Shards
from vhda_jax.model.config import preset as named_preset
from vhda_jax.model.network import VHDA, init_params
from vhda_jax.model.objective import annealing_steps, kl_weight, loss
from vhda_jax.model.vocabulary import Vocabulary
from vhda_jax.text.lexicon import Lexicon
from vhda_jax.text.vectors import read_vectors
from vhda_jax.training.checkpoints import fingerprint
from vhda_jax.training.config import TrainingConfig, check_steps, override
from vhda_jax.training.devices import Hosts, data_mesh, distribute, local_shards, replicated
from vhda_jax.training.loop import Task, train

logger = logging.getLogger(__name__)

_FEW_DIALOGS = 40


def fit(
    corpus: Corpus,
    folder: str | Path,
    *,
    model: str = "vhda",
    preset: str = "small",
    steps: int | None = None,
    vectors: str | Path | None = None,
    init: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Train a dialog model on `corpus` into `folder`, or resume the run there.

    `model` names VHDA or one of its variants, and `preset` its size. `steps` is the exact number
    of updates to reach; without it, training stops early. `vectors` is a GloVe or word2vec text
    file to start the embeddings from, or `init` a run on other dialogs to start all the weights
    from. `settings` replace fields of the preset's `VHDAConfig` and `TrainingConfig`, by name.
    Open the result with `load_run`.

    Raises `UserError` for a bad setting, for a folder that is in use or holds another run, and if
    the loss stops being finite. After `jax.distributed.initialize`, every host makes the same
    call, and only the first touches the folder.
    """
    folder, hosts = Path(folder), Hosts()
    with hosts.together():
        manifest, prepared, pretrained = _plan(corpus, model, preset, steps, vectors, settings)
        weights, inherited = Transfer({}, set())
        if init is not None:
            if vectors is not None:
                raise UserError("Start from word vectors or from another run, but not from both.")
            weights, inherited = transferred(Path(init), prepared, manifest.training.seed)
            manifest = msgspec.structs.replace(manifest, vectors_sha256=fingerprint(weights))

    def resume(stored: Manifest) -> Manifest:
        splits = run_folder.renew_test(folder, stored, prepared.corpus)
        return msgspec.structs.replace(manifest, dataset=stored.dataset, splits=splits)

    create = partial(run_folder.write_prepared, folder, prepared, inherited)
    with run_folder.RUNS.opened(folder, manifest, hosts, steps=steps, create=create, resume=resume):
        # The stored tables, since another release may learn others from the same dialogs.
        lexicon, vocabulary = hosts.ask_first(
            partial(run_folder.read_tables, folder), tuple[Lexicon, Vocabulary]
        )
        prepared = replace(prepared, lexicon=lexicon, vocabulary=vocabulary)
        logger.info(
            "Training %s on %d dialogs of %s (%d tokens, %d acts), in %s.",
            model,
            len(prepared.corpus.train),
            corpus.name,
            len(vocabulary.tokens),
            len(vocabulary.acts),
            folder,
        )
        if len(prepared.corpus.train) < _FEW_DIALOGS:
            logger.warning(
                "%d training dialogs are too few to learn from. Expect pieces of them with other "
                "values, broken sentences and some false labels: read the output before using it. "
                "The default method of augment is safer at this size.",
                len(prepared.corpus.train),
            )
        task = build_task(prepared, manifest.training, pretrained, weights)
        train(task, manifest.training, folder, steps=steps, made_for=run_folder.made_for(prepared))


def _plan(
    corpus: Corpus,
    model: str,
    preset: str,
    steps: int | None,
    vectors: str | Path | None,
    settings: Mapping[str, Any] | None,
) -> tuple[Manifest, Prepared, dict[str, np.ndarray] | None]:
    check_steps(steps)
    if not corpus.train or not all(dialog.turns for dialog in corpus.train):
        raise UserError(f"{corpus.name}: needs training dialogs, each with at least one turn.")
    config, training = override(*named_preset(preset, model=model), settings or {})
    prepared = prepare(hold_out(corpus), config)
    pretrained, vectors_digest, sources = None, None, corpus.files
    if vectors is not None:
        sources += (Path(vectors).absolute(),)
        prepared, pretrained = _with_vectors(prepared, Path(vectors), corpus.origin.encoding)
        vectors_digest = hashlib.sha256(np.array([*pretrained.values()]).tobytes()).hexdigest()
    manifest = Manifest(
        format=FORMAT,
        model=model,
        dataset=corpus.name,
        data_sha256=data_digest(prepared.corpus),
        vectors_sha256=vectors_digest,
        config=prepared.config,
        training=training,
        sources=source_digests(sources),
        splits=tuple(splits_of(prepared.corpus)),
        steps=steps,
    )
    return manifest, prepared, pretrained


def _with_vectors(
    prepared: Prepared, path: Path, encoding: str | None
) -> tuple[Prepared, dict[str, np.ndarray]]:
    """The model takes its word size from the file."""
    words = {token for token in prepared.vocabulary.tokens if isinstance(token, str)}
    vectors = read_vectors(path, words, encoding)
    logger.info("%s has vectors for %d of %d words.", path, len(vectors), len(words))
    config = replace(prepared.config, word_size=len(next(iter(vectors.values()))))
    return replace(prepared, config=config), vectors


def elbo_meter(
    model: VHDA, batches: Batches, mesh: Mesh, seed: int = 0
) -> Callable[[Any], dict[str, float]]:
    """A function from weights to the negative ELBO per dialog, as `loss`, and to its terms.

    There is no dropout, annealing or MI refund, and the noise is the same at every call.
    """
    packed = list(Shards(batches, mesh.size, local_shards(mesh)))

    @partial(jax.jit, out_shardings=replicated(mesh))
    def measure(weights: Any, batch: Batch) -> dict[str, Array]:
        terms = loss(model, weights, batch, key=jax.random.key(seed), dropout=False, mesh=mesh)[1]
        share = jnp.sum(batch.dialogs >= 0) / len(batches.dialogs)
        return {name: share * value for name, value in terms.items()}

    def meter(weights: Any) -> dict[str, float]:
        means: Counter[str] = Counter()
        for batch in packed:
            terms = jax.device_get(measure(weights, distribute(batch, mesh)))
            means.update({name: float(value) for name, value in terms.items()})
        return {"loss": _negative_elbo(means), **means}

    return meter


def _negative_elbo(terms: Mapping[str, Any]) -> Any:
    return sum(value for name, value in terms.items() if name != "mi")


def build_task(
    prepared: Prepared,
    training: TrainingConfig,
    vectors: Mapping[str, np.ndarray] | None = None,
    weights: dict[str, Any] | None = None,
) -> Task:
    """`vectors` are where the embeddings of their words start, and `weights` where all do."""
    model, corpus, mesh = prepared.model, prepared.corpus, data_mesh()
    batches = prepared.batches(batch_size=training.batch_size, seed=training.seed)
    annealing = annealing_steps(model.config, len(corpus.train), batches.per_epoch)

    def init(key: Array) -> Any:
        params = init_params(model, prepared.batches(corpus.train[:1]).at_step(0), key)
        if vectors:
            rows = np.array([prepared.vocabulary.tokens.index(word) for word in vectors])
            words = params["encoders"]["words"]
            params["encoders"]["words"] = words.at[rows].set(jnp.array([*vectors.values()]))
        return params

    def annealed(params: Any, batch: Batch, key: Array, step: Array) -> tuple[Array, dict]:
        weight = kl_weight(step, annealing)
        value, terms = loss(model, params, batch, key=key, kl_weight=weight, mesh=mesh)
        return value, terms | {"kl_weight": weight, "negative_elbo": _negative_elbo(terms)}

    validation = prepared.batches(corpus.validation or corpus.train, batch_size=training.batch_size)
    return Task(
        init=init,
        pretrained=weights or {},
        loss=annealed,
        batch=Shards(batches, mesh.size, local_shards(mesh)).at_step,
        validate=elbo_meter(model, validation, mesh),
        training_loss="negative_elbo",
        warmup_steps=annealing,
        mesh=mesh,
        frozen=("encoders/words",) if vectors and model.config.freeze_vectors else (),
    )


def trained_on(corpus: Corpus, manifest: Manifest) -> bool:
    return manifest.data_sha256 == data_digest(hold_out(corpus))


def ensure_trained(
    corpus: Corpus, folder: Path, *, model: str, preset: str, steps: int | None, seed: int
) -> None:
    """Leave in `folder` a run of `model` on `corpus`.

    A run with this preset's settings is trained to its end: the steps that it was asked for, or
    else an early stop. One with other settings is someone's own choice, and is trained further
    only to reach `steps`, or if it has no checkpoint.
    """
    config, training = named_preset(preset, model=model)
    if not (folder / MANIFEST).exists():
        fit(corpus, folder, model=model, preset=preset, steps=steps, settings={"seed": seed})
        return
    stored = read_manifest(folder)
    if stored.model != model:
        raise UserError(f"{folder}: is a run of {stored.model}, not {model}. Name another folder.")
    if not trained_on(corpus, stored):
        raise UserError(
            f"{folder}: was trained on other dialogs or another ontology than those of "
            f"{corpus.name}. Name another folder for the run."
        )
    reached = steps_logged(folder)
    same = (stored.config, stored.training) == (
        config,
        replace(training, seed=stored.training.seed),
    )
    is_short = not reached or reached < (stored.steps or 0)
    if stored.vectors_sha256 is not None and (is_short or steps not in (None, reached)):
        raise UserError(f"{folder}: began from pretrained weights. Resume it with train.")
    finished = stored.steps is not None and reached >= stored.steps
    if stored.vectors_sha256 is None and (
        steps is not None or not reached or (same and not finished)
    ):
        settings = asdict(stored.config) | asdict(stored.training)
        steps = stored.steps if steps is None else steps
        fit(corpus, folder, model=model, steps=steps, settings=settings)
    else:
        logger.info("Using %s as it is, with its own settings and %d steps.", folder, reached)
