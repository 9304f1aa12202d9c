"""More dialogs for a corpus: verified ones from a model fitted to it, or edited real ones."""

from vhda_jax.augment.fitting import fit
from vhda_jax.augment.generation import Tally, generate
from vhda_jax.augment.methods import augment
from vhda_jax.augment.prepared import prepare
from vhda_jax.augment.run_folder import load_run
from vhda_jax.core.settings import Decoding

__all__ = ["Decoding", "Tally", "augment", "fit", "generate", "load_run", "prepare"]
