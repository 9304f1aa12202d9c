"""Telling the user's voice from the system's, since a language model slips into the agent's."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import log

from vhda_jax.text.alignment import Aligned
from vhda_jax.text.mentions import Mention
from vhda_jax.text.tokens import is_word, tokenize

_SMOOTHING = 0.5


def _features(text: str, mentions: Sequence[Mention]) -> set[tuple[str, ...]]:
    """Words and pairs of words. Values are left out, as both speakers have them."""
    words = list(tokenize(text))
    for mention in reversed(mentions):
        words[mention.start : mention.stop] = ["0"]
    words = ["", *(word for word in words if word == "0" or is_word(word))]
    return {*zip(words[1:]), *pairwise(words)}


class Voices:
    """Naive Bayes over the turns of the `real` dialogs."""

    def __init__(self, real: Sequence[Aligned]) -> None:
        self._counts = {speaker: Counter[tuple[str, ...]]() for speaker in ("user", "system")}
        for each in real:
            for turn, mentions in zip(each.turns, each.mentions, strict=True):
                self._counts[turn.speaker].update(_features(turn.text, mentions))
        self._bias = log((self._counts["user"].total() + 1) / (self._counts["system"].total() + 1))

    def is_the_systems(self, text: str, mentions: Sequence[Mention]) -> bool:
        user, system = self._counts["user"], self._counts["system"]
        known = (each for each in _features(text, mentions) if user[each] or system[each])
        odds = (log((system[each] + _SMOOTHING) / (user[each] + _SMOOTHING)) for each in known)
        return bool(system) and sum(each + self._bias for each in odds) > 0
