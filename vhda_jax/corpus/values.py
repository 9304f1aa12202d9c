"""The values that a corpus knows, and where a text spells them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vhda_jax.corpus.dialog import DONTCARE, Act, Dialog, Ontology
from vhda_jax.corpus.tokens import Value, tokenize


def values_of(acts: Iterable[Act]) -> list[Value]:
    return [Value(a.slot, a.value) for a in acts if a.slot is not None and a.value is not None]


def known_values(dialogs: Iterable[Dialog], ontology: Ontology) -> tuple[Value, ...]:
    """The ontology's values and those that users inform of, `dontcare` aside.

    A value that the ontology's list for its slot lacks must be seen twice, or it is likely a slip.
    """
    values = {
        Value(slot, value) for slot, listed in ontology.informable.items() for value in listed
    }
    user_acts = (a for d in dialogs for t in d.turns if t.speaker == "user" for a in t.acts)
    seen = Counter(values_of(act for act in user_acts if act.sets_goal))
    values.update(v for v, count in seen.items() if count > bool(ontology.informable.get(v.slot)))
    return tuple(sorted(v for v in values if v.value != DONTCARE and tokenize(v.value)))


class Span(NamedTuple):
    start: int
    stop: int
    values: tuple[Value, ...]
    """Several, where slots share a spelling."""


class ValueMatcher:
    """Finds values by whole words, longest first: "north american" holds no "north"."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._spelt: dict[tuple[str, ...], list[Value]] = defaultdict(list)
        for value in values:
            self._spelt[tokenize(value.value)].append(value)
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for words in self._spelt:
            self._lengths[words[0]].add(len(words))

    def find(self, words: Sequence[str]) -> list[Span]:
        found = [
            Span(start, start + length, tuple(self._spelt[spelling]))
            for start, word in enumerate(words)
            for length in self._lengths.get(word, ())
            if start + length <= len(words)
            and (spelling := tuple(words[start : start + length])) in self._spelt
        ]
        taken: set[int] = set()
        spans = []
        for span in sorted(found, key=lambda span: (span.start - span.stop, span.start)):
            if taken.isdisjoint(covered := range(span.start, span.stop)):
                taken.update(covered)
                spans.append(span)
        return sorted(spans)

    def mask(self, text: str) -> tuple[str, ...]:
        """The wording of `text`: its tokens, with each value replaced by its slot."""
        words = list(tokenize(text))
        for span in reversed(self.find(words)):
            words[span.start : span.stop] = [f"[{span.values[0].slot}]"]
        return tuple(words)
