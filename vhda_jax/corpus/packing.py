"""Templates to packed batches of arrays."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vhda_jax.core.lanes import Grid, Packing, balanced_batches, pack, plan_grid, scatter
from vhda_jax.corpus.grounding import Template
from vhda_jax.corpus.vocabulary import END_OF_DIALOG, END_OF_TURN, SPEAKERS, UNKNOWN, Vocabulary

_BATCHES_TO_PLAN_BY = 64


class Sequences(NamedTuple):
    """One sequence of ids for each turn. `packing.sequence` indexes the flattened turn grid."""

    ids: Any
    packing: Packing


class Batch(NamedTuple):
    """Dialogs as arrays. Each ends in a pseudo-turn whose speaker is `END_OF_DIALOG`."""

    dialogs: Any
    """Each dialog's index in its split, or -1 for padding. It selects the dialog's noise."""
    turns: Packing
    speakers: Any
    """On the grid of `turns`."""
    words: Sequences
    goals: Sequences
    states: Sequences


class Ragged(NamedTuple):
    """Sequences of ids, end to end."""

    ids: np.ndarray
    lengths: np.ndarray


class EncodedDialog(NamedTuple):
    speakers: np.ndarray
    words: Ragged
    goals: Ragged
    states: Ragged


class Layout(NamedTuple):
    """The shape of a batch."""

    dialogs: int
    turns: Grid
    words: Grid
    goals: Grid
    states: Grid


def encode(templates: Sequence[Template], vocabulary: Vocabulary) -> list[EncodedDialog]:
    """Outside the training split a word may be unknown, and an act missing from the inventory."""
    token_ids = {token: i for i, token in enumerate(vocabulary.tokens[: vocabulary.spoken])}
    act_ids = {act: i for i, act in enumerate(vocabulary.acts)}

    def ragged(rows: list[list[int]]) -> Ragged:
        ids = np.array([id_ for row in rows for id_ in row], np.int32)
        return Ragged(ids, np.array([*map(len, rows), 0]))  # The pseudo-turn holds nothing.

    def act_set(acts: Sequence[Any]) -> list[int]:
        return sorted({act_ids[act] for act in acts if act in act_ids})

    return [
        EncodedDialog(
            np.array([*(SPEAKERS.index(turn.speaker) for turn in turns), END_OF_DIALOG]),
            ragged([[*(token_ids.get(t, UNKNOWN) for t in u.tokens), END_OF_TURN] for u in turns]),
            ragged([act_set(turn.goal) for turn in turns]),
            ragged([act_set(turn.acts) for turn in turns]),
        )
        for turns in templates
    ]


def _lengths(dialogs: Sequence[EncodedDialog]) -> list[np.ndarray]:
    """The lengths of the sequences in each grid of a layout."""
    parts = zip(
        *((d.words.lengths, d.goals.lengths, d.states.lengths) for d in dialogs), strict=True
    )
    return [np.array([len(d.speakers) for d in dialogs]), *map(np.concatenate, parts)]


def pack_batch(
    dialogs: Sequence[EncodedDialog],
    indices: np.ndarray,
    layout: Layout,
    rng: np.random.Generator | None = None,
) -> Batch:
    """Pack the dialogs at `indices`. With `rng`, each set of acts is shuffled."""
    chosen = [dialogs[index] for index in indices]
    turn_counts, word_counts, goal_sizes, state_sizes = _lengths(chosen)
    turns, turn_cells = pack(turn_counts, layout.turns)

    def sequences(parts: list[Ragged], lengths: np.ndarray, grid: Grid, is_set: bool) -> Sequences:
        ids, owners = np.concatenate([part.ids for part in parts]), np.repeat(turn_cells, lengths)
        if is_set and rng is not None:
            ids = ids[np.lexsort((rng.random(len(ids)), np.repeat(range(len(lengths)), lengths)))]
        packing, cells = pack(lengths, grid)
        shape = packing.sequence.shape
        packing = packing._replace(sequence=scatter(owners, cells, shape, -1))
        return Sequences(scatter(ids, cells, shape), packing)

    speakers = np.concatenate([dialog.speakers for dialog in chosen])
    return Batch(
        scatter(indices, np.arange(len(indices)), (layout.dialogs,), -1),
        turns,
        scatter(speakers, turn_cells, turns.sequence.shape, END_OF_DIALOG),
        sequences([d.words for d in chosen], word_counts, layout.words, is_set=False),
        sequences([d.goals for d in chosen], goal_sizes, layout.goals, is_set=True),
        sequences([d.states for d in chosen], state_sizes, layout.states, is_set=True),
    )


class Batches:
    """The batches of one split, nearly always of a single shape."""

    def __init__(self, dialogs: Sequence[EncodedDialog], batch_size: int, seed: int = 0) -> None:
        self.dialogs, self._batch_size, self._seed = dialogs, batch_size, seed
        self._sizes = np.array([len(dialog.words.ids) for dialog in dialogs])
        self.per_epoch = -(-len(dialogs) // batch_size)
        self._epoch: tuple[int, list[np.ndarray]] = (-1, [])

    @cached_property
    def layout(self) -> Layout:
        batches = [self._indices(step) for step in range(_BATCHES_TO_PLAN_BY)]
        seen = zip(*(_lengths([self.dialogs[i] for i in batch]) for batch in batches), strict=True)
        grids = map(plan_grid, _lengths(self.dialogs), seen)
        return Layout(-(-len(self.dialogs) // self.per_epoch), *grids)

    def at_step(self, step: int) -> Batch:
        """The training batch of a step: a function of the seed and the step alone."""
        rng = np.random.default_rng([self._seed, step, 1])
        return pack_batch(self.dialogs, self._indices(step), self.layout, rng)

    def __iter__(self) -> Iterator[Batch]:
        """Every dialog once, with its acts in a fixed order."""
        for step in range(self.per_epoch):
            yield pack_batch(self.dialogs, self._indices(step), self.layout)

    def _indices(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch[0]:
            rng = np.random.default_rng([self._seed, epoch, 0])
            self._epoch = epoch, balanced_batches(self._sizes, self._batch_size, rng)
        return self._epoch[1][place]
