"""Dialogs as the encoder reads them: each user turn with the system's words before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vhda_jax.corpus.dialog import Dialog, Turn
from vhda_jax.pretrained import Tokenizer
from vhda_jax.text.tokens import SENTENCE_ENDS, excerpt, sentences, split
from vhda_jax.trackers.span.values import Match, ValueReader

SYSTEM, USER = 0, 1
_MOST_PIECES = 12
"""Of one word, such as a link. The encoder skips the rest."""


class Exchange(NamedTuple):
    system: str
    user: str


def system_words(turn: Turn) -> str:
    """Its acts stand in where a log has no text for the system."""
    acts = (" ".join(filter(None, (act.act, act.slot, act.value))) for act in turn.acts)
    return turn.text.strip() or " , ".join(acts)


def heard(turn: Turn) -> str:
    """The recogniser's best hypothesis, since a deployed tracker has no transcript."""
    return max(turn.asr, key=lambda each: each.probability).text if turn.asr else turn.text


def exchanges(dialog: Dialog, *, transcripts: bool = False) -> Iterator[tuple[Exchange, Turn]]:
    """One for each user turn, with that turn."""
    said: list[str] = []
    for turn in dialog.turns:
        if turn.speaker == "system":
            said.append(system_words(turn))
        else:
            yield Exchange(" ".join(said), turn.text if transcripts else heard(turn)), turn
            said = []


@dataclass(frozen=True, eq=False)
class Passage:
    """An exchange, or as much of a long one as fits: [CLS] system [SEP] user [SEP]."""

    texts: Exchange
    ids: np.ndarray
    speakers: np.ndarray
    firsts: tuple[np.ndarray, np.ndarray]
    """By speaker, the token at which each word begins."""
    ends: np.ndarray
    """By first token and number of further words, a span's last token. 0 where there is no span."""
    elsewhere: np.ndarray
    """Token and further words, of each span that is listed for some slot."""
    matches: np.ndarray
    """Token, further words, slot and `Match`."""


class Grid(NamedTuple):
    """Passages end to end in rows. A token's number counts through all the rows."""

    ids: np.ndarray
    speakers: np.ndarray
    positions: np.ndarray
    segments: np.ndarray
    """Each token's passage. Padding has the number after the last."""
    ends: np.ndarray
    """[token, further words]: the span's last token, or 0."""
    matches: np.ndarray
    """[token, further words, slot]"""
    starts: np.ndarray
    """Each passage's first token."""
    lengths: np.ndarray


class Packer:
    """Cuts exchanges into passages of at most `length` tokens, and lays those out in grids."""

    def __init__(self, reader: ValueReader, tokenizer: Tokenizer, length: int) -> None:
        self.reader, self.tokenizer, self.length = reader, tokenizer, length
        self.passages = lru_cache(2**16)(self._passages)

    def pieces(self, text: str) -> list[tuple[int, ...]]:
        """For each word. One that the tokenizer drops stands as a separator."""
        found = (self.tokenizer.pieces(" " * w.spaced + w.written) for w in split(f" {text}"))
        return [each[:_MOST_PIECES] or (self.tokenizer.end,) for each in found]

    def _passages(self, exchange: Exchange) -> tuple[Passage, ...]:
        room = self.length - 3
        if sum(len(word) for text in exchange for word in self.pieces(text)) <= room:
            return (self._passage(exchange),)
        parts = [Exchange(part, "") for part in self._parts(exchange.system, room)]
        first, *others = self._parts(exchange.user, room) or [""]
        if parts:  # An answer is read with its question, where there is room.
            question = excerpt(parts[-1].system, sentences(parts[-1].system)[-1])
            if sum(len(word) for text in (question, first) for word in self.pieces(text)) <= room:
                rest = parts.pop().system.removesuffix(question).strip()
                parts += [Exchange(rest, "")] if rest else []
                parts.append(Exchange(question, first))
                first = ""
        parts += [Exchange("", part) for part in (first, *others) if part]
        return tuple(map(self._passage, parts))

    def _parts(self, text: str, room: int) -> list[str]:
        """Cut at the end of a sentence, or failing that at a space."""
        words, sizes = split(text), np.cumsum([0, *map(len, self.pieces(text))])
        parts, start = [], 0
        while start < len(words):
            # A word may have more pieces once it opens a text.
            left = room - len(self.pieces(words[start].written)[0])
            stop = int(np.searchsorted(sizes, sizes[start + 1] + left, "right")) - 1
            if stop < len(words):
                spaces = [i for i in range(start + 1, stop + 1) if words[i].spaced]
                ends = [i for i in spaces if words[i - 1].token in SENTENCE_ENDS]
                stop = (ends or spaces or [stop])[-1]
            parts.append(excerpt(text, range(start, stop)))
            start = stop
        return parts

    def _passage(self, texts: Exchange) -> Passage:
        ids, speakers, firsts = [self.tokenizer.start], [SYSTEM], []
        ends = np.zeros((self.length, self.reader.schema.longest), np.int16)
        matches, elsewhere = [], []
        for speaker, text in enumerate(texts):
            pieces = self.pieces(text)
            places = len(ids) + np.cumsum([0, *map(len, pieces)])
            ids += [*(piece for word in pieces for piece in word), self.tokenizer.end]
            speakers += [speaker] * (len(ids) - len(speakers))
            firsts.append(places[:-1])
            spans = self.reader.spans(text)
            first, last = np.array([*spans.keys], int).reshape(-1, 2).T
            ends[places[first], last - first] = places[last + 1] - 1
            for (first, last), found in spans.matches.items():
                place = places[first], last - first
                matches += [(*place, slot, match) for slot, (match, _) in found.items()]
                if any(match == Match.LISTED for match, _ in found.values()):
                    elsewhere.append(place)
        return Passage(
            texts,
            np.array(ids, np.int32),
            np.array(speakers, np.int32),
            (firsts[SYSTEM], firsts[USER]),
            ends[: len(ids)].copy(),
            np.array(elsewhere, np.int32).reshape(-1, 2),
            np.array(matches, np.int32).reshape(-1, 4),
        )


class GridBuilder:
    """Fills a `Grid` of fixed shape, so that one compiled program reads any passages."""

    def __init__(self, packer: Packer, rows: int, passages: int, length: int = 0) -> None:
        self._length = length or packer.length
        self._room = np.full(rows, self._length)
        schema, tokens = packer.reader.schema, rows * self._length
        self.size = 0
        self._grid = Grid(
            ids=np.zeros(tokens, np.int32),
            speakers=np.zeros(tokens, np.int32),
            positions=np.zeros(tokens, np.int32),
            segments=np.full(tokens, passages, np.int32),
            ends=np.zeros((tokens, schema.longest), np.int32),
            matches=np.zeros((tokens, schema.longest, len(schema.slots)), np.int8),
            starts=np.zeros(passages, np.int32),
            lengths=np.zeros(passages, np.int32),
        )

    def add(self, passages: Sequence[Passage]) -> list[int] | None:
        """The first token of each, or None, with nothing added, unless all fit."""
        room, starts = self._room.copy(), []
        for passage in passages:
            row = int(np.argmin(np.where(room >= len(passage.ids), room, self._length + 1)))
            starts.append((row + 1) * self._length - int(room[row]))
            room[row] -= len(passage.ids)
        if room.min() < 0 or self.size + len(passages) > len(self._grid.starts):
            return None
        self._room = room
        for passage, start in zip(passages, starts, strict=True):
            self._place(passage, start)
        return starts

    def _place(self, passage: Passage, start: int) -> None:
        grid, size = self._grid, len(passage.ids)
        own = slice(start, start + size)
        grid.ids[own], grid.speakers[own] = passage.ids, passage.speakers
        grid.positions[own], grid.segments[own] = np.arange(size), self.size
        grid.ends[own] = np.where(passage.ends > 0, passage.ends + np.int32(start), 0)
        grid.matches[own][tuple(passage.elsewhere.T)] = Match.ELSEWHERE
        grid.matches[own][tuple(passage.matches.T[:3])] = passage.matches[:, 3]
        grid.starts[self.size], grid.lengths[self.size] = start, size
        self.size += 1

    def grid(self) -> Grid:
        rows = (each.reshape(-1, self._length) for each in self._grid[:4])
        return Grid._make([*rows, *self._grid[4:]])
