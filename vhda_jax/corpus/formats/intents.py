"""Each service's active intent, which the native record has only where an act names it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from vhda_jax.corpus.formats.exporting import Label

NO_INTENT = "NONE"

_FAREWELLS = ("thank", "thank_you", "bye", "goodbye")


class IntentGuesser:
    """Which intent was active in real dialogs when a user set a slot or asked for it."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def observe(self, domain: str, slots: Iterable[str], intent: str) -> None:
        if intent != NO_INTENT:
            for slot in ("", *slots):
                self._counts[domain, slot][intent] += 1

    def guess(self, domain: str, slots: Sequence[str]) -> str:
        votes: dict[str, float] = defaultdict(float)
        for slot in [slot for slot in slots if (domain, slot) in self._counts] or [""]:
            counts = self._counts.get((domain, slot), Counter())
            for intent, count in counts.items():
                votes[intent] += count / counts.total()
        if votes:
            return max(votes, key=votes.__getitem__)
        # MultiWOZ 2.2's names.
        books = domain == "taxi" or any(slot.startswith("book") for slot in slots)
        return domain if domain == "police" else f"{'book' if books else 'find'}_{domain}"


class Intents:
    """Follows one dialog. An act that names an intent decides; the rest is guessed."""

    def __init__(self, guesser: IntentGuesser) -> None:
        self._guesser = guesser
        self._named: dict[str, str] = {}
        self._guessed: dict[str, str] = {}
        self._system: Sequence[Label] = ()

    def hear_system(self, labels: Sequence[Label]) -> None:
        self._system = labels

    def after_user(self, domain: str, labels: Sequence[Label], *, is_last: bool) -> str:
        """The intent in `domain` after a user turn whose acts there are `labels`."""
        acts = {label.act: label for label in labels}
        heard = {label.act: label for label in self._system}
        slots = [label.slot for label in labels if label.slot]
        if named := _intent(acts.get("inform_intent")):
            self._named[domain] = named
        elif "affirm_intent" in acts and (offered := _intent(heard.get("offer_intent"))):
            self._named[domain] = offered
        elif "negate_intent" in acts or ("negate" in acts and "req_more" in heard):
            self._named[domain] = NO_INTENT
        if domain in self._named:
            return self._named[domain]
        if not slots and (is_last or any(act in acts for act in _FAREWELLS)):
            return NO_INTENT
        if slots or domain not in self._guessed:
            self._guessed[domain] = self._guesser.guess(domain, slots)
        return self._guessed[domain]


def _intent(label: Label | None) -> str:
    """We read `inform_intent(Rent)`, but people also write `inform_intent(intent=Rent)`."""
    return (label.value or label.slot) if label else ""
