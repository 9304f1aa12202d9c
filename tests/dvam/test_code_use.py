"""A word that is split among codes costs the prior nats, and tells the decoder nothing."""

import jax
import numpy as np
import pytest

from dvam_jax import preset
from dvam_jax.batches import Batch
from dvam_jax.network import forward
from dvam_jax.prior import prior_costs
from dvam_jax.training import Stage, network_task
from tests.dvam.toys import config_of, prior_of
from vhda_jax.training.devices import single_device_mesh

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def begun():
    """Half of all words are word 2."""
    rng = np.random.default_rng(0)
    sentences = list(np.where(rng.random((64, 9)) < 0.5, 2, rng.integers(3, 40, (64, 9))))
    stage = Stage(
        config_of("dvam", codes=16), preset()[1], sentences, sentences, single_device_mesh()
    )
    task = network_task(stage, 40)
    params, shards = jax.jit(task.init)(KEY), task.batch(0)
    batch = Batch(*(part[0] for part in shards))
    found = forward(stage.config, params, batch, key=KEY, dropout=False)
    return task, params, shards, batch, jax.device_get(found)


def test_at_first_the_commonest_word_has_one_code_whatever_its_context(begun):
    *_, batch, found = begun
    assert len(set(found.codes[batch.mask & (batch.tokens == 2)])) == 1
    assert len(set(found.codes[batch.mask])) > 10


def test_a_dead_code_moves_to_the_vector_that_is_worst_served(begun):
    task, params, shards, batch, _ = begun
    book = {name: np.array(part) for name, part in params["carried"]["codebook"].items()}
    dead = 3
    book["vectors"][dead], book["counts"][dead] = 100, 0
    params = params | {"carried": {"codebook": book}}
    found = forward(config_of("dvam", codes=16), params, batch, key=KEY, dropout=False)
    worst = np.where(batch.mask & ~batch.starts, found.commitment, 0).argmax()
    after = jax.jit(task.loss)(params, shards, KEY, np.int32(0))[1]["carried"]["codebook"]
    np.testing.assert_allclose(
        after["vectors"][dead], found.encoded.reshape(-1, 4)[worst], atol=1e-4
    )


def test_the_priors_dropout_is_for_training_alone(begun):
    batch, params = begun[3], jax.device_put(prior_of(config_of("dvam", codes=40)))
    plain = prior_costs(params, batch)
    np.testing.assert_array_equal(prior_costs(params, batch, KEY), plain)
    assert not np.allclose(prior_costs(params, batch, KEY, 0.3), plain)
