"""Sentences laid end to end in lanes, in batches that are nearly all of one shape and full."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dvam_jax.texts import BOUNDARY
from vhda_jax.core.lanes import Grid, longest_usual, pack

_LANES_IN_STEP = 4
_PACKED_AT_ONCE = 20_000
_USUAL_SHARE = 0.95


class Batch(NamedTuple):
    """Each is `[steps, lanes]`, behind an axis of shards where it is meant for a mesh."""

    tokens: Any
    """The boundary and then the words. In a closed batch, the boundary follows once more."""
    targets: Any
    """The token to predict, or -1."""
    sentence: Any
    """Its index in the split, or -1 for padding."""
    position: Any
    last: Any
    """The step at which this cell's sentence ends."""

    @property
    def mask(self) -> Any:
        return self.sentence >= 0

    @property
    def starts(self) -> Any:
        return self.position == 0

    @property
    def ends(self) -> Any:
        return self.mask & (self.last == np.arange(self.last.shape[-2])[:, None])


def lay_out(
    sentences: Sequence[np.ndarray], lanes: Sequence[Sequence[int]], grid: Grid, *, closed: bool
) -> Batch:
    """The sentences that each of `lanes` names, one after another."""
    tokens, position, last = np.zeros((3, *grid), np.int32)
    targets, sentence = np.full((2, *grid), -1, np.int32)
    for lane, members in enumerate(lanes):
        start = 0
        for index in members:
            words = sentences[index]
            end = start + len(words) + 1 + closed
            tokens[start + 1 : end - closed, lane] = words
            targets[start : end - closed, lane] = [*words, BOUNDARY]
            sentence[start:end, lane], last[start:end, lane] = index, end - 1
            position[start:end, lane] = np.arange(end - start)
            start = end
    return Batch(tokens, targets, sentence, position, last)


class Batches:
    """Batches of `batch_size` sentences on average, each cut by its lanes into `shards`.

    The split is packed once. An epoch shuffles the lanes, and swaps sentences of equal length.
    The longest few have batches of their own, with lanes twice as long, unless `one_shape`.
    """

    def __init__(
        self,
        sentences: Sequence[np.ndarray],
        batch_size: int,
        *,
        closed: bool,
        shards: int = 1,
        seed: int = 0,
        one_shape: bool = False,
    ) -> None:
        self.sentences, self._closed, self._shards, self._seed = sentences, closed, shards, seed
        self.lengths = np.array([len(words) + 1 + closed for words in sentences])
        usual = int(np.quantile(self.lengths, _USUAL_SHARE, method="higher"))
        cells = round(min(batch_size, len(sentences)) * self.lengths.mean())
        grid = _grid(cells, longest_usual(self.lengths) if one_shape else usual)
        self._tiers = _tiers(self.lengths, grid, np.random.default_rng(seed))
        self.per_epoch = sum(-(-len(lanes) // grid.lanes) for grid, lanes in self._tiers)
        self._epoch: tuple[int, list[tuple[Grid, list[np.ndarray]]]] = (-1, [])

    @property
    def mean_sentences(self) -> float:
        return len(self.lengths) / self.per_epoch

    @property
    def mean_cells(self) -> float:
        return float(self.lengths.sum()) / self.per_epoch

    def at_step(self, step: int) -> Batch:
        """A function of the seed and the step alone."""
        epoch, place = divmod(step, self.per_epoch)
        dealt, batches = self._epoch
        if epoch != dealt:
            batches = self._deal(np.random.default_rng([self._seed, epoch]))
            self._epoch = epoch, batches
        (steps, width), lanes = batches[place]
        grid = Grid(steps, width + -width % self._shards)
        whole = lay_out(
            self.sentences, [lane.tolist() for lane in lanes], grid, closed=self._closed
        )
        return Batch(*(np.stack(np.split(part, self._shards, axis=1)) for part in whole))

    def __iter__(self) -> Iterator[Batch]:
        return map(self.at_step, range(self.per_epoch))

    def _deal(self, rng: np.random.Generator) -> list[tuple[Grid, list[np.ndarray]]]:
        stand_in = np.empty(len(self.lengths), int)
        shuffled = np.lexsort((rng.random(len(stand_in)), self.lengths))
        stand_in[np.argsort(self.lengths, kind="stable")] = shuffled
        batches = [
            (grid, [stand_in[lanes[lane]] for lane in chosen])
            for grid, lanes in self._tiers
            for chosen in np.array_split(rng.permutation(len(lanes)), -(-len(lanes) // grid.lanes))
        ]
        return [batches[index] for index in rng.permutation(len(batches))]


def _grid(cells: int, shortest: int) -> Grid:
    lanes = max(1, cells // shortest)
    lanes = lanes - lanes % _LANES_IN_STEP or lanes
    return Grid(max(shortest, -(-cells // lanes)), lanes)


def _tiers(
    lengths: np.ndarray, grid: Grid, rng: np.random.Generator
) -> list[tuple[Grid, list[np.ndarray]]]:
    """Each grid that is needed, with the members of every lane that is laid in it."""
    grids = [grid]
    while grids[-1].steps < lengths.max():
        grids.append(Grid(2 * grids[-1].steps, -(-grids[-1].lanes // 2)))
    tiers, left = [], rng.permutation(len(lengths))
    for tier in reversed(grids):
        taken = lengths[left] > (0 if tier is grid else tier.steps // 2)
        room = np.sum(tier.steps - lengths[left[taken]])  # Which shorter ones fill.
        taken |= np.cumsum(lengths[left] * ~taken) <= room
        if taken.any():
            tiers.append((tier, _fill_lanes(left[taken], lengths, tier.steps)))
        left = left[~taken]
    return tiers


def _fill_lanes(members: np.ndarray, lengths: np.ndarray, steps: int) -> list[np.ndarray]:
    lanes = []
    for some in np.array_split(members, -(-len(members) // _PACKED_AT_ONCE)):
        sizes = lengths[some]
        cells = pack(sizes, Grid(steps, len(some)))[1]
        lane = cells[np.cumsum(sizes) - sizes] % len(some)
        lanes += np.split(some[np.argsort(lane, kind="stable")], np.cumsum(np.bincount(lane))[:-1])
    return lanes
