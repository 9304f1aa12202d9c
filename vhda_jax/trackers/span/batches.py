"""Training batches of whole dialogs, with every way that gives each slot its labelled value."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from vhda_jax.corpus.dialog import DONTCARE, Dialog, Turn, user_turns
from vhda_jax.text.forms import variants_of
from vhda_jax.text.tokens import tokenize
from vhda_jax.trackers.batches import is_request
from vhda_jax.trackers.span.context import Context, History, decayed, source_of
from vhda_jax.trackers.span.network import CHOICES, CLEAR, KEEP, WAIVE, Batch, SpanConfig, Tables
from vhda_jax.trackers.span.passages import SYSTEM, USER, GridBuilder, Packer, Passage, exchanges
from vhda_jax.trackers.span.schema import accepted
from vhda_jax.trackers.span.values import Match, key_of

_RIGHT_SPANS = 6
"""The latest so many count."""
_ATTEMPTS = 2
_LONGEST = 32
"""Passages. A batch has room for a turn of so many, if there is one."""


class _Example(NamedTuple):
    """One user turn."""

    passages: tuple[Passage, ...]
    context: Context
    ways: np.ndarray
    spans: list[tuple[int, int, int, int, int, int]]
    """The slot, a rank, the passage within the dialog, the speaker, the token and further words."""
    requests: list[bool]


class Batches:
    """From a step and a shard to a batch of about `turns` user turns, which nothing else shapes."""

    def __init__(
        self,
        dialogs: Sequence[Dialog],
        packer: Packer,
        tables: Tables,
        config: SpanConfig,
        *,
        turns: int,
        seed: int,
    ) -> None:
        self._packer, self._tables, self._config, self._seed = packer, tables, config, seed
        self._schema = packer.reader.schema
        # Spoken dialogs are learnt both as they were heard and as they were said.
        self._dialogs = [
            (dialog, transcripts)
            for dialog in dialogs
            if (own := user_turns([dialog]))
            for transcripts in ((False, True) if any(turn.asr for turn in own) else (False,))
        ]
        self._examples = cache(lambda index: list(self._prepared(*self._dialogs[index])))
        some = range(0, len(self._dialogs), math.ceil(len(self._dialogs) / 100))
        seen = [example.passages for index in some for example in self._examples(index)]
        tokens = np.mean([sum(len(passage.ids) for passage in each) for each in seen])
        said = (each for dialog, _ in self._dialogs for each, _ in exchanges(dialog))
        longest = min(len(packer.passages(max(said, key=lambda e: sum(map(len, e))))), _LONGEST)
        self._rows = max(math.ceil(turns * tokens / packer.length), longest)
        self._size = max(math.ceil(1.25 * turns * np.mean(list(map(len, seen)))), longest)

    def __call__(self, step: int, shard: int = 0) -> Batch:
        rng, size = np.random.default_rng([self._seed, step, shard]), self._size
        builder = GridBuilder(self._packer, self._rows, size)
        like = self._examples(0)[0]
        context = Context(*(np.zeros((size, *each.shape), each.dtype) for each in like.context))
        distances, decided = np.full((size, size), -1, np.int32), np.zeros(size, np.float32)
        ways = np.zeros((size, *like.ways.shape), bool)
        spans = np.zeros((size, len(like.ways), _RIGHT_SPANS, 3), np.int32)
        requests, misses = np.zeros((size, len(like.requests)), np.float32), 0
        draws = np.ones(size + 1)
        while misses < _ATTEMPTS:
            examples = self._examples(int(rng.integers(len(self._dialogs))))
            # Or the end of a dialog that is longer than a batch would never be learnt.
            sizes = [len(passage.ids) for example in examples for passage in example.passages]
            is_long = len(sizes) > size or sum(sizes) > 0.8 * self._rows * self._packer.length
            skipped = int(rng.integers(len(examples))) if is_long and rng.integers(2) else 0
            first, offset = builder.size, sum(len(each.passages) for each in examples[:skipped])
            starts, turns = list[int](), list[int]()
            for turn, example in enumerate(examples[skipped:]):
                if (placed := builder.add(example.passages)) is None:
                    misses += 1
                    break
                starts, turns = starts + placed, turns + [turn] * len(placed)
                here = builder.size - 1
                distances[here, first : here + 1] = turn - np.array(turns)
                decided[here], ways[here], requests[here] = 1, example.ways, example.requests
                for column, own in zip(context, example.context, strict=True):
                    column[here] = own
                for slot, rank, number, speaker, token, words in example.spans:
                    if (number := number - offset) >= 0:
                        source = source_of(distances[here, first + number], speaker)
                        spans[here, slot, rank] = starts[number] + token, words, source
            draws[first : builder.size] = rng.random()
        grid = builder.grid()
        # Every training value is listed, so listings are hidden as often as new ones will not be.
        hidden = draws[grid.segments].reshape(-1, 1, 1) < self._tables.novelty
        grid.matches[hidden & (grid.matches > Match.QUANTITY)] = Match.NONE
        special = np.isin(grid.ids, (self._packer.tokenizer.start, self._packer.tokenizer.end))
        dropped = (rng.random(grid.ids.shape) < self._config.word_dropout) & ~special
        grid.ids[dropped] = rng.choice(grid.ids.ravel(), dropped.sum())
        return Batch(grid, context, distances, decayed(distances), ways, spans, requests, decided)

    def _prepared(self, dialog: Dialog, transcripts: bool) -> Iterator[_Example]:
        history, so_far = History(self._packer.reader), list[Passage]()
        for exchange, turn in exchanges(dialog, transcripts=transcripts):
            context, passages = history.hear(exchange), self._packer.passages(exchange)
            so_far += passages
            right = accepted(turn)
            ways, spans = np.zeros((self._tables.slots, self._tables.ways), bool), []
            for index, slot in enumerate(self._schema.slots):
                values = right.get(slot.name, [])
                found = [] if values in ([], [DONTCARE]) else self._spans(so_far, index, values)
                spans += [(index, rank, *span) for rank, span in enumerate(found)]
                ways[index] = self._ways(index, values, history, turn, said=bool(found))
            asked = {act.slot for act in turn.acts if is_request(act)}
            requests = [slot.name in asked for slot in self._schema.requests]
            yield _Example(passages, context, ways, spans, requests)
            history.settle({slot: values[0] for slot, values in right.items()})

    def _ways(
        self, index: int, values: list[str], history: History, turn: Turn, *, said: bool
    ) -> np.ndarray:
        slots, ways = self._schema.slots, np.zeros(self._tables.ways, bool)
        keys, old = set(map(key_of, values)), history.state.get(slots[index].name)
        if not values:
            ways[CLEAR if old else KEEP] = True
            return ways
        ways[WAIVE] = DONTCARE in values
        for place, choice in enumerate(slots[index].choices, CHOICES):
            ways[place] = key_of(choice) in keys
        held = [key_of(history.state.get(other.name, "")) in keys for other in slots]
        ways[-len(slots) :] = held & self._tables.copyable[index] & ~ways[WAIVE]
        # A value that is informed of again must be found again, or its act would be missed.
        again = any(act.sets_goal and act.slot == slots[index].name for act in turn.acts)
        ways[KEEP] = held[index] and not (again and (said or ways.any()))
        return ways

    def _spans(
        self, passages: Sequence[Passage], slot: int, values: list[str]
    ) -> list[tuple[int, int, int, int]]:
        found = []
        for number in reversed(range(len(passages))):
            for speaker in (USER, SYSTEM):
                text, firsts = passages[number].texts[speaker], passages[number].firsts[speaker]
                for first, last in self._giving(text, slot, values):
                    found.append((number, speaker, firsts[first], last - first))
            if len(found) >= _RIGHT_SPANS:
                break
        return found[:_RIGHT_SPANS]

    def _giving(self, text: str, slot: int, values: list[str]) -> list[tuple[int, int]]:
        """The spans of `text` that are read as one of `values`."""
        reader, keys = self._packer.reader, set(map(key_of, values))
        spans = reader.spans(text)
        likely = {span for span, found in spans.matches.items() if slot in found}
        likely.update(span for span, key in spans.keys.items() if key in keys)
        for value in values if self._schema.slots[slot].kind == "choice" else ():
            likely.update((a, b - 1) for a, b, *_ in variants_of(value, tokenize(text)))
        read = {span: reader.read(text, span, slot) for span in sorted(likely & spans.keys.keys())}
        exact = [span for span, value in read.items() if value in values]
        return exact or [span for span, value in read.items() if key_of(value) in keys]
