"""Moves that go back over what the user has asked for: second choices, refusals, corrections."""

from collections.abc import Collection, Sequence

from vhda_jax.augment.compose.scene import Scene
from vhda_jax.augment.compose.script import AFFIRM, CONFIRM, NEGATE, OFFER, informs
from vhda_jax.corpus.dialog import DONTCARE, Act
from vhda_jax.text import english
from vhda_jax.text import english_patterns as patterns

_CHANGED, _HEDGED = 0.25, 0.2


class Revisions(Scene):
    _second_choice: tuple[str, str] | None = None

    def _other_choice(self, slots: Sequence[str]) -> tuple[str, str] | None:
        """One of `slots` that the user has chosen freely, and another value for it."""
        goal, kinds = self._goal, self._wording.kinds
        chosen = self._outline.optional.intersection(self._wanted())
        if not (free := [slot for slot in slots if slot in chosen and kinds[slot] == "choice"]):
            return None
        value = self._draw(slot := self._rng.choice(free), goal, unlike=goal[slot])
        return (slot, value) if value else None

    def maybe_hedge(self) -> None:
        """A second choice, which is no wish yet."""
        if self._chance(_HEDGED) and (other := self._other_choice(self._told())):
            self._second_choice = other
            self._say("user", patterns.SECOND_CHOICE, value=other[1])

    def ask_for_another(self, asked: str) -> bool:
        """The user changes a wish, if its new value could not be taken for the slot `asked`."""
        other = self._other_choice(self._told())
        if other is None or other[1] in self._wording.sampler.pools.get(asked, ()):
            return False
        self._say("user", patterns.INSTEAD, *informs(dict([other])), value=other[1])
        return True

    def maybe_change(self, *, late: bool, available: Collection[str]) -> None:
        """The system has said that there is something for the values of the `available` slots."""
        outline, goal = self._outline, self._goal
        slots = [
            slot
            for slot in self._told()
            if (slot in outline.late) == late and slot != outline.offered
            if slot in self._nouns and goal[slot] != DONTCARE
        ]
        if not slots or self._script.speaker != "user" or not self._chance(_CHANGED):
            return
        slot = self._rng.choice(slots)
        value, kind = self._draw(slot, goal, unlike=goal[slot]), self._wording.kinds[slot]
        if (second := self._second_choice) and second[0] == slot and second[1] != goal[slot]:
            value = second[1] if self._wording.sampler.agrees(*second, goal) else value
        old, new = self._alone(slot, goal[slot]), self._alone(slot, value)
        if not (value and old and new):
            return
        acts = informs({slot: value})
        # Nobody who is refused four seats asks for eight, or pays someone else.
        is_refusable = kind in ("date", "time") or (kind == "choice" and slot in outline.optional)
        if not is_refusable or slot in available or self._chance(0.2):
            self._say("system", patterns.READ_BACK, Act(CONFIRM, slot, goal[slot]), value=old)
            self._say("user", patterns.CORRECT, Act(NEGATE), *acts, value=new, second=old)
            return
        fact = self._wording.fact(slot, "modifier", goal)
        lines = patterns.REFUSE + patterns.FIND_NOTHING * bool(fact)
        self._say("system", lines, value=old, phrase=fact.text if fact else "")
        if self._chance(0.3):
            self._say("system", patterns.SUGGEST, Act(OFFER, slot, value), value=new)
            self._say("user", patterns.ACCEPT, Act(AFFIRM), *acts)
        elif self._chance(0.3) and (other := self._other_choice([slot])) and other[1] != value:
            self._say("system", patterns.SUGGEST, Act(OFFER, *other), value=other[1])
            self._say("user", patterns.TURN_DOWN, Act(NEGATE), value=other[1])
            self._say("user", patterns.INSTEAD, *acts, value=new)
        else:
            self._say("system", patterns.ASK_TO_CHANGE, slot=self._nouns[slot])
            self._say("user", patterns.CHANGE, *acts, value=new)

    def maybe_read_back(self) -> None:
        """Where the corpus's system does so. Agreeing changes nothing."""
        told = {
            slot: value
            for slot, value in self._wanted().items()
            if slot in self._outline.slots and self._wording.kinds[slot] != "fixed"
        }
        said = [self._alone(*each) for each in told.items()]
        if said and all(said) and self._script.has(CONFIRM) and self._chance(0.5):
            acts = (Act(CONFIRM, *each) for each in told.items())
            self._say("system", patterns.READ_BACK, *acts, value=", ".join(map(str, said)))
            self._say("user", patterns.AGREE, Act(AFFIRM))

    def _alone(self, slot: str, value: str | None) -> str | None:
        """A count with what it counts."""
        if value is None or self._wording.kinds[slot] != "count":
            return value
        if slot not in self._nouns:
            return None
        unit = self._nouns[slot].split()[-1]
        if value != "1":
            return f"{value} {unit}"
        return f"1 {english.singular(unit)}" if unit.endswith("s") else None
