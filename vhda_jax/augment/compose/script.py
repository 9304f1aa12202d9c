"""A dialog as it is written, with the corpus's own names for acts and its style of text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from vhda_jax.corpus.dialog import INFORM, REQUEST, Act, Dialog, Speaker, Turn, update_goal
from vhda_jax.text.tokens import SENTENCE_ENDS

OFFER, CONFIRM, AFFIRM, NEGATE, BYE = "offer", "confirm", "affirm", "negate", "bye"
_NAMES = {
    OFFER: (OFFER, "recommend"),
    AFFIRM: (AFFIRM, "ack"),
    NEGATE: (NEGATE, "deny"),
    BYE: (BYE, "goodbye", "thank", "thankyou"),
}
"""What corpora call the acts of the moves. Where a corpus has none of the names, it gets no act."""
USERS_ACTS = frozenset(
    (INFORM, REQUEST, "greet", "hello", "thanks", *_NAMES[AFFIRM], *_NAMES[NEGATE], *_NAMES[BYE])
)
"""Were a corpus to label others, such as intents, new dialogs would lack them."""


def informs(values: Mapping[str, str]) -> tuple[Act, ...]:
    return tuple(Act(INFORM, slot, value) for slot, value in values.items())


class Style:
    def __init__(self, dialogs: Iterable[Dialog]) -> None:
        turns = [turn for dialog in dialogs for turn in dialog.turns]
        self._slots: dict[tuple[Speaker, str], Counter[str | None]] = defaultdict(Counter)
        for turn in turns:
            for act in turn.acts:
                self._slots[turn.speaker, act.act][act.slot] += 1
        self._is_lower = all(turn.text == turn.text.lower() for turn in turns)
        marks = Counter(mark for turn in turns for mark in re.findall(r"( ?)[?,]", turn.text))
        self._is_spaced = marks[" "] > marks[""]

    def acts(self, speaker: Speaker, acts: Iterable[Act]) -> list[Act]:
        found = []
        for act in acts:
            names = [n for n in _NAMES.get(act.act, [act.act]) if (speaker, n) in self._slots]
            if names and (act.slot or self._slots[speaker, names[0]][None]):
                found.append(Act(names[0], act.slot, act.value))
        return found

    def can_ask_for(self, slot: str) -> bool:
        """Whether a user's question about it gets the labels that it would get in the corpus."""
        asked = self._slots.get(("user", REQUEST))
        return not asked or slot in asked

    def text(self, text: str) -> str:
        text = text.lower() if self._is_lower else text
        return re.sub(r"(?<=\S)(?=[,.?!](?: |$))", " ", text) if self._is_spaced else text


class Script:
    """What a speaker says twice running is one turn."""

    def __init__(self, style: Style) -> None:
        self.style, self.turns, self.goal = style, list[Turn](), dict[str, str]()
        self._deferred: list[str] = []

    @property
    def speaker(self) -> Speaker | None:
        return self.turns[-1].speaker if self.turns else None

    def say(self, speaker: Speaker, text: str, acts: Sequence[Act] = ()) -> None:
        """`text` is a sentence, or ends with a comma and opens one."""
        last = self.turns.pop() if self.speaker == speaker else Turn(speaker, "")
        before = last.text
        if speaker == "system" and self._deferred:
            before, self._deferred = " ".join(self._deferred), []
        if text and not before.endswith(","):
            text = text[0].upper() + text[1:]
        text += "." if text and not text.endswith((*SENTENCE_ENDS, ",")) else ""
        made = tuple(dict.fromkeys([*last.acts, *self.style.acts(speaker, acts)]))
        goal = update_goal(informs(self.goal), made) if speaker == "user" else ()
        self.goal |= {str(act.slot): str(act.value) for act in goal}
        self.turns.append(Turn(speaker, f"{before} {text}".strip(), made, goal))

    def has(self, act: str) -> bool:
        """Whether the corpus's system makes that act."""
        return bool(self.style.acts("system", [Act(act, "any")]))

    def run_on(self) -> None:
        """Let the user go on to the next matter, and the system's last words come after that."""
        self._deferred = [self.turns.pop().text]

    def finished(self) -> tuple[Turn, ...]:
        return tuple(replace(turn, text=self.style.text(turn.text)) for turn in self.turns)
