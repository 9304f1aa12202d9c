import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vhda_jax.core import products
from vhda_jax.core.lanes import Grid, pack, scatter
from vhda_jax.core.lstm import lstm_scan
from vhda_jax.core.sequence_encoder import SequenceEncoder

SEQUENCES = [[1, 2, 3], [], [4], [5, 1, 1, 2, 0], [3, 2]]
TABLE = jax.random.normal(jax.random.key(0), (6, 4))
QUERY = jax.random.normal(jax.random.key(1), (5, 3))
ENCODER = SequenceEncoder(8)


def packed(grid):
    packing, cells = pack(np.array([len(each) for each in SEQUENCES]), grid)
    ids = scatter(np.concatenate(SEQUENCES), cells, packing.sequence.shape)
    return jax.tree.map(jnp.asarray, (ids, packing))


@pytest.fixture(scope="module")
def params():
    return ENCODER.init(jax.random.key(2), TABLE, *packed(Grid(5, 3)), 5, QUERY)["params"]


def alone(params, ids, query):
    gates = TABLE[jnp.array(ids)] @ params["input"]["kernel"] + params["input"]["bias"]
    starts = (jnp.arange(len(ids)) == 0)[:, None]
    forward = lstm_scan(params["recurrent"][0], gates[:, None, :16], starts)
    backward = lstm_scan(params["recurrent"][1], gates[::-1, None, 16:], starts)[::-1]
    states = jnp.concatenate([forward, backward], axis=-1)[:, 0]
    keys = states @ params["key"]["kernel"] + params["key"]["bias"]
    scores = jnp.tanh(keys + query @ params["query"]["kernel"]) @ params["score"]["kernel"]
    return jax.nn.softmax(scores[:, 0]) @ states


@pytest.mark.parametrize("grid", [Grid(5, 3), Grid(14, 1)])
def test_packed_sequences_encode_as_they_would_alone(params, grid):
    encoded = ENCODER.apply({"params": params}, TABLE, *packed(grid), 5, QUERY)
    for row, ids, query in zip(encoded, SEQUENCES, QUERY, strict=True):
        np.testing.assert_allclose(row, alone(params, ids, query) if ids else 0, atol=1e-6)


def test_the_query_matters_and_an_empty_sequence_spoils_no_gradient(params):
    def total(query):
        return ENCODER.apply({"params": params}, TABLE, *packed(Grid(5, 3)), 5, query).sum()

    effect = np.abs(jax.grad(total)(QUERY)).max(axis=1)
    assert np.isfinite(effect).all()
    assert (effect > 1e-4).tolist() == [len(ids) > 1 for ids in SEQUENCES]


@pytest.mark.parametrize("grid", [Grid(5, 3), Grid(14, 1)])
def test_an_accelerators_loop_has_the_values_and_gradients_of_a_cpus(params, grid, monkeypatch):
    def found(on_cpu):
        monkeypatch.setattr(products, "on_cpu", lambda: on_cpu)
        values, pull_back = jax.vjp(
            lambda own, table: ENCODER.apply({"params": own}, table, *packed(grid), 5, QUERY),
            *(params, TABLE),
        )
        return values, pull_back(jnp.cos(values))

    chex.assert_trees_all_close(found(True), found(False), atol=1e-5)
