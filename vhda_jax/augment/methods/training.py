"""The trained run that a model's method draws from: made, resumed or taken as it is."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

from vhda_jax.augment.fitting import fit
from vhda_jax.augment.run_folder import MANIFEST, Manifest, data_digest, read_manifest, steps_logged
from vhda_jax.core.errors import UserError
from vhda_jax.corpus.dialog import Corpus
from vhda_jax.corpus.loading import hold_out
from vhda_jax.model.config import preset as named_preset

logger = logging.getLogger(__name__)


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
    if reached and stored.vectors_sha256 is not None and steps not in (None, reached):
        raise UserError(f"{folder}: has pretrained vectors. Resume it with the train command.")
    finished = stored.steps is not None and reached >= stored.steps
    if stored.vectors_sha256 is None and (
        steps is not None or not reached or (same and not finished)
    ):
        settings = asdict(stored.config) | asdict(stored.training)
        steps = stored.steps if steps is None else steps
        fit(corpus, folder, model=model, steps=steps, settings=settings)
    else:
        logger.info("Using %s as it is, with its own settings and %d steps.", folder, reached)
