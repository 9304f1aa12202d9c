"""Sequences of unequal length laid end to end in a few lanes, so that little is padding."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_VECTOR = 8


class Packing(NamedTuple):
    """Where each sequence lies in a `[steps, lanes]` grid. Both arrays have that shape."""

    sequence: Any
    """The index of the sequence that a cell belongs to, or -1 for padding."""
    position: Any
    """The cell's place in its sequence, from 0. Padding has 0."""

    @property
    def mask(self) -> Any:
        return self.sequence >= 0

    @property
    def starts(self) -> Any:
        return self.position == 0


class Grid(NamedTuple):
    steps: int
    lanes: int


def _place(lengths: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The lane and first step of each sequence, by best-fit decreasing."""
    lane_of, offset_of = np.zeros((2, len(lengths)), np.int32)
    room: list[tuple[int, int]] = []  # (steps left, lane), sorted
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    for index, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        tightest = bisect.bisect_left(room, (length, 0))
        left, lane = room.pop(tightest) if tightest < len(room) else (steps, len(room))
        lane_of[index], offset_of[index] = lane, steps - left
        bisect.insort(room, (left - length, lane))
    return lane_of, offset_of


def _lanes_needed(lengths: np.ndarray, steps: int) -> int:
    return int(_place(lengths, steps)[0].max(initial=0)) + 1


def longest_usual(lengths: np.ndarray) -> int:
    """The greatest length that is no freak."""
    return int(lengths[lengths <= 3 * np.quantile(lengths, 0.99, method="lower")].max())


def plan_grid(all_lengths: np.ndarray, batches: Iterable[np.ndarray]) -> Grid:
    """One grid for batches like these, of sequences like those.

    Freak lengths are left out of the plan, so that they slow their own batch and no other.
    """
    lengths = all_lengths[all_lengths > 0]
    if not lengths.size:
        return Grid(1, 1)
    steps = longest_usual(lengths)
    return Grid(steps, room_for([_lanes_needed(batch[batch <= steps], steps) for batch in batches]))


def room_for(needed: Sequence[int]) -> int:
    """The spread seen so far, once more, and a little besides, is the room for unseen batches."""
    return int(np.ceil(1.02 * (2 * max(needed) - np.median(needed))))


def doubled(room: int, needed: int) -> int:
    """`room`, doubled until it is enough; few shapes can thus arise."""
    while room < needed:
        room *= 2
    return room


def plan_long_grid(all_lengths: np.ndarray, batches: Sequence[np.ndarray]) -> Grid:
    """`plan_grid` in fewer and longer lanes, which pack tighter and fill the hardware's vectors."""
    shortest, lanes = plan_grid(all_lengths, batches)
    if lanes < _VECTOR:
        return Grid(shortest, lanes)
    cells, lanes = shortest * lanes, lanes - lanes % _VECTOR

    def steps_needed(lengths: np.ndarray) -> int:
        steps = max(shortest, -(-int(lengths.sum()) // lanes))
        while _lanes_needed(lengths, steps) > lanes:
            steps += 1
        return steps

    needed = [steps_needed(batch[batch <= shortest]) for batch in batches]
    return Grid(min(room_for(needed), max(-(-cells // lanes), *needed)), lanes)


def _surely_fit(lengths: np.ndarray, grid: Grid) -> bool:
    """A sequence opens a lane too many only if longer ones leave it room in none of the others."""
    ranked = -np.sort(-lengths[lengths > 0])
    too_full = np.cumsum(ranked) - ranked >= grid.lanes * (grid.steps - ranked + 1)
    return not too_full[grid.lanes :].any()


def grown(grid: Grid, batches: Sequence[np.ndarray]) -> Grid:
    """`grid`, with a side doubled until it holds each of `batches`."""
    steps, lanes = grid
    while any(steps < lengths.max(initial=0) for lengths in batches):
        steps, lanes = 2 * steps, -(-lanes // 2)
    for lengths in batches:
        if not _surely_fit(lengths, Grid(steps, lanes)):
            lanes = doubled(lanes, _lanes_needed(lengths, steps))
    return Grid(steps, lanes)


def pack(lengths: np.ndarray, grid: Grid) -> tuple[Packing, np.ndarray]:
    """Lay sequences in `grid`, which is `grown` if it is too small.

    Also gives, for each item of the concatenated sequences, its index in the flattened grid.
    """
    steps, lanes = grown(grid, [lengths])
    lane_of, offset_of = _place(lengths, steps)
    owner = np.repeat(np.arange(len(lengths)), lengths)
    position = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
    cells = (offset_of[owner] + position) * lanes + lane_of[owner]
    shape = (steps, lanes)
    return Packing(scatter(owner, cells, shape, -1), scatter(position, cells, shape)), cells


def scatter(
    items: np.ndarray, cells: np.ndarray, shape: tuple[int, ...], padding: int = 0
) -> np.ndarray:
    """A grid that holds `items` at the `cells` that `pack` gave."""
    grid = np.full(shape, padding, np.int32)
    grid.flat[cells] = items
    return grid


def balanced_batches(
    sizes: np.ndarray, batch_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """One shuffled epoch of indices, in batches of near-equal total size, so one grid fits all.

    The examples are ranked by size, with jitter, and dealt out to the batches like cards.
    """
    count = -(-len(sizes) // batch_size)
    ranked = np.argsort(-sizes * rng.uniform(0.85, 1.15, len(sizes)))
    hands: list[list[int]] = [[] for _ in range(count)]
    totals = np.zeros(count)
    for start in range(0, len(ranked), count):
        largest_first = ranked[start : start + count]
        lightest_first = np.lexsort((rng.random(count), totals))[: len(largest_first)]
        totals[lightest_first] += sizes[largest_first]
        for hand, example in zip(lightest_first, largest_first, strict=True):
            hands[hand].append(example)
    return [np.array(hands[hand]) for hand in rng.permutation(count)]
