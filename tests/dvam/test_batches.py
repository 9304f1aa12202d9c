import numpy as np
import pytest

from dvam_jax.batches import Batches


@pytest.fixture(scope="module")
def sentences():
    rng = np.random.default_rng(0)
    return [rng.integers(1, 99, length) for length in [*rng.gamma(4, 5, 1500).astype(int) + 1, 400]]


@pytest.mark.parametrize(
    ("closed", "shards", "size"), [(False, 1, 32), (True, 3, 5), (True, 1, 9999)]
)
def test_every_epoch_holds_each_sentence_once_and_whole(sentences, closed, shards, size):
    batches = Batches(sentences, size, closed=closed, shards=shards)
    orders = []
    for epoch in range(2):
        order = []
        for step in range(epoch * batches.per_epoch, (epoch + 1) * batches.per_epoch):
            batch = batches.at_step(step)
            for shard, start, lane in np.argwhere(batch.starts & batch.mask):
                index = batch.sentence[shard, start, lane]
                cells = shard, slice(start, batch.last[shard, start, lane] + 1), lane
                assert batch.tokens[cells].tolist() == [0, *sentences[index], *[0] * closed]
                assert batch.targets[cells].tolist() == [*sentences[index], 0, *[-1] * closed]
                order.append(index)
            assert (batch.targets[~batch.mask] == -1).all()
        assert sorted(order) == [*range(len(sentences))]
        orders.append(order)
    assert orders[0] != orders[1]


def test_batches_are_full_and_of_few_shapes_despite_a_freak(sentences):
    batches = Batches(sentences, 32, closed=True)
    assert np.concatenate([batch.mask.ravel() for batch in batches]).mean() > 0.9
    assert len({batch.mask.shape for batch in batches}) <= 3
    assert batches.mean_sentences == pytest.approx(32, rel=0.1)


def test_a_step_has_the_same_sentences_on_any_number_of_devices(sentences):
    one, four = (Batches(sentences, 5, closed=True, shards=n).at_step(700) for n in (1, 4))
    assert {*one.sentence[one.mask]} == {*four.sentence[four.mask]}
