"""Where a real dialog's text gives its values, and which of them another value could replace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from vhda_jax.corpus.dialog import Dialog, Turn
from vhda_jax.corpus.grounding import Grounder, TemplateTurn
from vhda_jax.corpus.lexicon import Lexicon, neighbours
from vhda_jax.corpus.names import NAME
from vhda_jax.corpus.tokens import Value, split, tokenize
from vhda_jax.corpus.values import Span, ValueMatcher, values_of


class Mention(NamedTuple):
    start: int
    stop: int
    """Both count tokens."""
    value: Value


class Marked(NamedTuple):
    dialog: Dialog
    mentions: tuple[tuple[Mention, ...], ...]
    """For each turn, in order."""
    free: tuple[Value, ...]
    """Labelled values that can be swapped."""
    fixed: frozenset[Value]
    """All others that the dialog labels or speaks of."""


def is_form_of(word: str, value: Value) -> bool:
    """Whether `word` is the value with a short ending: "cheaper", "northern"."""
    stem = value.value.lower()
    return len(stem) >= 4 and word.startswith(stem) and 0 < len(word) - len(stem) <= 3


class Marker:
    """Frees more values than the `Grounder` does, since only the user's labels must stay true."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._ground, self._matcher = Grounder(lexicon), ValueMatcher(lexicon.values)
        self._aliases, self._set_phrases = lexicon.aliases, set(lexicon.set_phrases)
        self._everyday = set(lexicon.everyday)
        self._slots = {value.slot for value in lexicon.values}
        self._spelt: dict[tuple[str, ...], dict[str, Value]] = defaultdict(dict)
        for value in lexicon.values:
            self._spelt[tokenize(value.value)][value.slot] = value

    def __call__(self, dialog: Dialog) -> Marked:
        labelled = {value for turn in dialog.turns for value in values_of(turn.acts + turn.goal)}
        spellings = Counter(tokenize(value.value) for value in labelled)
        # In "2 people for 2 nights", nothing says which word is whose.
        pinned = self._everyday | {v for v in labelled if spellings[tokenize(v.value)] > 1}
        # The lexicon leaves out slots whose values cannot take each other's place: yes or no.
        pinned |= {value for value in labelled if value.slot not in self._slots}
        spoken_of, goal, offered = set(labelled), set[Value](), set[Value]()
        marked = []
        for turn, template in zip(dialog.turns, self._ground(dialog), strict=True):
            words = tokenize(turn.text)
            mentions = list(self._spelt_out(template))
            covered = {index for each in mentions for index in range(each.start, each.stop)}
            unmarked = [span for span in self._matcher.find(words) if span.start not in covered]
            covered.update(index for span in unmarked for index in range(span.start, span.stop))
            forms = [
                Mention(index, index + 1, value)
                for index, word in enumerate(words)
                for value in sorted(labelled)
                if index not in covered and is_form_of(word, value)
            ]
            pinned.update(self._in_set_phrases(words, mentions))
            if turn.speaker == "system":
                mentions += {form.start: form for form in forms}.values()
            said = {mention.value for mention in mentions}
            aliased = {self._aliases[word] for word in words if word in self._aliases}
            pinned |= aliased - said
            spoken_of |= said | aliased
            if turn.speaker == "system":
                offered = said
            else:
                # The user's own ways to give a value are what a tracker lacks most. They stay.
                reworded = {form.value for form in forms}.union(*(s.values for s in unmarked))
                accepted = {value for value in offered if not _misspelt(value, words)}
                pinned |= reworded | (_given(turn, goal) - said - accepted)
                spoken_of |= reworded
                goal, offered = set(values_of(turn.goal)), set()
            marked.append(tuple(sorted(mentions)))
        free = {each.value for turn in marked for each in turn} & labelled - pinned
        return Marked(dialog, tuple(marked), tuple(sorted(free)), frozenset(spoken_of - free))

    def spelt(self, text: str) -> list[tuple[str, ...]]:
        """The values in `text`, whatever they mean there."""
        words = tokenize(text)
        spans = self._matcher.find(words)
        return [words[s.start : s.stop] for s in spans if s.values[0].slot != NAME]

    def _spelt_out(self, template: TemplateTurn) -> Iterator[Mention]:
        start = 0
        for piece in template.pieces:
            if isinstance(piece.token, Value):
                stop = start + len(split(piece.written))
                yield Mention(start, stop, self._spelt[tokenize(piece.written)][piece.token.slot])
                start = stop
            else:
                start += 1

    def _in_set_phrases(self, words: Sequence[str], mentions: list[Mention]) -> Iterator[Value]:
        for start, stop, value in mentions:
            if not self._set_phrases.isdisjoint(neighbours(words, Span(start, stop, ()), value)):
                yield value


def _given(turn: Turn, goal_before: set[Value]) -> set[Value]:
    return set(values_of(turn.acts)) | (set(values_of(turn.goal)) - goal_before)


def _misspelt(value: Value, words: Sequence[str]) -> bool:
    return any(get_close_matches(part, words, 1, 0.8) for part in tokenize(value.value))
