from dataclasses import replace

import jax
import pytest

from vhda_jax.augment import prepare
from vhda_jax.corpus import Corpus
from vhda_jax.model import init_params, preset


@pytest.fixture(scope="session")
def untrained(sample, micro):
    """A grounded micro model for six dialogs, and its initial parameters."""
    prepared = prepare(Corpus("six", sample.train[:6]), replace(preset()[0], **micro))
    batch = prepared.batches().at_step(0)
    return prepared, jax.jit(lambda key: init_params(prepared.model, batch, key))(jax.random.key(0))
