"""Fit a model to a corpus, and write verified dialogs with it."""

from vhda_jax.augment.fitting import fit
from vhda_jax.augment.generation import Tally, generate
from vhda_jax.augment.prepared import prepare
from vhda_jax.augment.run_folder import load_run
from vhda_jax.core.settings import Decoding

__all__ = ["Decoding", "Tally", "fit", "generate", "load_run", "prepare"]
