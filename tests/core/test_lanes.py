import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vhda_jax.core.lanes import Grid, balanced_batches, grown, pack, plan_grid, plan_long_grid


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=30), st.integers(1, 12), st.integers(1, 5))
def test_every_sequence_lies_whole_and_in_order_in_one_lane(lengths, steps, lanes):
    packing, cells = pack(np.array(lengths), Grid(steps, lanes))
    assert packing.mask.sum() == len(set(cells)) == sum(lengths)
    for index, length in enumerate(lengths):
        step, lane = np.nonzero(packing.sequence == index)
        assert len(set(lane)) <= 1
        assert (np.diff(step) == 1).all()
        assert packing.position[step, lane].tolist() == list(range(length))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 12), max_size=12), min_size=1, max_size=4), st.integers(1, 5)
)
def test_a_grid_grown_for_some_batches_holds_each_as_it_is(batches, lanes):
    batches = [np.array(lengths, int) for lengths in batches]
    grid = grown(Grid(6, lanes), batches)
    for lengths in batches:
        packing, _ = pack(lengths, grid)
        assert (packing.sequence.shape, packing.mask.sum()) == (grid, lengths.sum())


def test_a_freak_length_changes_the_shape_of_its_own_batch_alone():
    usual, freak = np.full(200, 10), np.array([500, *[10] * 199])
    grid = plan_grid(np.concatenate([usual, freak]), [usual, freak])
    assert grid.steps == 10
    assert pack(usual, grid)[0].sequence.shape == grid
    assert pack(freak, grid)[0].sequence.shape[0] == 640


def test_a_long_grid_holds_its_batches_in_whole_vectors_and_about_as_many_cells():
    batches = list(np.random.default_rng(0).integers(5, 20, (20, 32)))
    short, long = (plan(np.concatenate(batches), batches) for plan in (plan_grid, plan_long_grid))
    assert long.lanes % 8 == 0
    assert grown(long, batches) == long
    assert np.prod(long) <= 1.05 * np.prod(short)


def test_an_epoch_has_every_example_once_in_batches_of_like_size():
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 200, 600)
    batches = balanced_batches(sizes, 32, rng)
    assert sorted(np.concatenate(batches)) == list(range(600))
    assert {len(batch) for batch in batches} == {31, 32}
    totals = [sizes[batch].sum() for batch in batches]
    assert max(totals) < 1.03 * min(totals)
    assert not np.array_equal(batches[0], balanced_batches(sizes, 32, rng)[0])
