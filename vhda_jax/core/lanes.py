"""Sequences of unequal length laid end to end in a few lanes, so that little is padding."""

import bisect
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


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


def plan_grid(all_lengths: np.ndarray, batches: Iterable[np.ndarray]) -> Grid:
    """One grid for batches like these, of sequences like those.

    Freak lengths are left out of the plan, so that they slow their own batch and no other.
    """
    lengths = all_lengths[all_lengths > 0]
    if not lengths.size:
        return Grid(1, 1)
    steps = int(lengths[lengths <= 3 * np.quantile(lengths, 0.99, method="lower")].max())
    needed = [_place(batch[batch <= steps], steps)[0].max(initial=0) + 1 for batch in batches]
    # The spread seen so far, once more, and a little besides, is the room for unseen batches.
    return Grid(steps, int(np.ceil(1.02 * (2 * max(needed) - np.median(needed)))))


def pack(lengths: np.ndarray, grid: Grid) -> tuple[Packing, np.ndarray]:
    """Lay sequences in `grid`, doubling a side that is too short; few shapes can thus arise.

    Also gives, for each item of the concatenated sequences, its index in the flattened grid.
    """
    steps, lanes = grid
    while steps < lengths.max(initial=0):
        steps, lanes = 2 * steps, -(-lanes // 2)
    lane_of, offset_of = _place(lengths, steps)
    while lanes <= lane_of.max(initial=0):
        lanes *= 2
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
