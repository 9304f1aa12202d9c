"""From a corpus to a run folder, or on with the run that is there."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vhda_jax.augment import run_folder
from vhda_jax.augment.prepared import Prepared, prepare
from vhda_jax.augment.run_folder import FORMAT, MANIFEST, Manifest
from vhda_jax.augment.task import build_task
from vhda_jax.core.errors import UserError
from vhda_jax.core.folders import require_same_run
from vhda_jax.core.settings import override
from vhda_jax.core.training import train
from vhda_jax.corpus.dialog import Corpus
from vhda_jax.corpus.loading import hold_out, splits_of
from vhda_jax.corpus.vectors import read_vectors
from vhda_jax.model.config import preset as named_preset

logger = logging.getLogger(__name__)

_FREE_TO_CHANGE = ("max_steps", "patience")


def fit(
    corpus: Corpus,
    folder: str | Path,
    *,
    model: str = "vhda",
    preset: str = "small",
    steps: int | None = None,
    vectors: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Train into `folder`, or resume the run there.

    `steps` is the exact number of updates to reach. `settings` replace fields of the preset's
    `VHDAConfig` and `TrainingConfig`, by name.
    """
    folder = Path(folder)
    if steps is not None and steps < 1:
        raise UserError(f"steps is {steps}, but must be at least 1.")
    if not corpus.train or not all(dialog.turns for dialog in corpus.train):
        raise UserError(f"{corpus.name}: needs training dialogs, each with at least one turn.")
    config, training = override(*named_preset(preset, model=model), settings or {})
    prepared = prepare(hold_out(corpus), config)
    pretrained, vectors_digest, sources = None, None, corpus.files
    if vectors is not None:
        sources += (Path(vectors).absolute(),)
        prepared, pretrained = _with_vectors(prepared, Path(vectors))
        vectors_digest = hashlib.sha256(np.array([*pretrained.values()]).tobytes()).hexdigest()
    manifest = Manifest(
        FORMAT,
        model,
        corpus.name,
        tuple(splits_of(prepared.corpus)),
        run_folder.data_digest(prepared.corpus),
        vectors_digest,
        prepared.config,
        training,
        tuple(map(str, sources)),
        steps,
    )
    if (folder / MANIFEST).exists():
        stored = run_folder.read_manifest(folder)
        _require_same(folder, stored, manifest)
        # `train` refuses steps that the run is past, so they must not be recorded as its end.
        passed = steps is not None and steps < run_folder.steps_logged(folder)
        resumed = msgspec.structs.replace(
            stored,
            training=training,
            sources=tuple(dict.fromkeys(stored.sources + manifest.sources)),
            steps=stored.steps if passed else steps,
        )
        run_folder.write_manifest(folder, resumed)
        prepared = run_folder.read_prepared(folder, stored)
    else:
        run_folder.create(folder, manifest, prepared)
    logger.info(
        "Training %s on %d dialogs of %s (%d tokens, %d acts), in %s.",
        model,
        len(prepared.corpus.train),
        corpus.name,
        len(prepared.vocabulary.tokens),
        len(prepared.vocabulary.acts),
        folder,
    )
    train(build_task(prepared, training, pretrained), training, folder, steps=steps)


def _with_vectors(prepared: Prepared, path: Path) -> tuple[Prepared, dict[str, np.ndarray]]:
    """The model takes its word size from the file."""
    words = {token for token in prepared.vocabulary.tokens if isinstance(token, str)}
    vectors = read_vectors(path, words)
    logger.info("%s has vectors for %d of %d words.", path, len(vectors), len(words))
    config = replace(prepared.config, word_size=len(next(iter(vectors.values()))))
    return replace(prepared, config=config), vectors


def _require_same(folder: Path, stored: Manifest, asked: Manifest) -> None:
    then, now = (
        {"model": m.model} | asdict(m.config) | asdict(m.training) for m in (stored, asked)
    )
    require_same_run(
        folder,
        then,
        {name: value for name, value in now.items() if name not in _FREE_TO_CHANGE},
        same_data=stored.data_sha256 == asked.data_sha256,
        same_vectors=stored.vectors_sha256 == asked.vectors_sha256,
    )
