"""Which acts a user with a goal may make next, and which are due."""

from collections.abc import Mapping, Sequence

import numpy as np

from vhda_jax.augment.goals import Goal, goal_of
from vhda_jax.corpus.dialog import DONTCARE, INFORM, REQUEST, Act, Dialog, Turn
from vhda_jax.corpus.implied import ACCEPT, is_implied
from vhda_jax.corpus.tokens import Value, placeholder
from vhda_jax.corpus.vocabulary import USER, Vocabulary
from vhda_jax.model.turn import Steering

_PATIENCE = 2
"""How often a user gives the same answer before they go on with what they want."""


def untold(goal: Goal, turns: Sequence[Turn]) -> list[Act]:
    """Having no wish for a slot goes without saying, until the system asks for it."""
    told = {_folded(act) for act in goal_of(Dialog("", tuple(turns)))}
    asked = {a.slot for t in turns if t.speaker == "system" for a in t.acts if a.act == REQUEST}
    due = (act for act in goal if act.value != DONTCARE or act.slot in asked)
    return [act for act in due if _folded(act) not in told]


def next_acts(
    vocabulary: Vocabulary, goal: Goal, turns: Sequence[Turn], values: Mapping[Value, Value]
) -> tuple[Steering, dict[Value, Value]]:
    """A `Guide`: first answer the system, then tell the goal, then ask. Never contradict it."""
    wishes = {act.slot: act for act in goal if act.sets_goal}
    fresh = _new_placeholders(goal, values)
    meanings = [_meaning(act, {**values, **fresh}) for act in vocabulary.acts]
    left = [_folded(act) for act in untold(goal, turns)]
    made = [_folded(act) for turn in turns if turn.speaker == "user" for act in turn.acts]
    asks_freely = not any(act.act == REQUEST for act in goal)

    def is_allowed(act: Act | None) -> bool:
        if act is None:
            return False
        if act.sets_goal:
            return act == _folded(wishes.get(act.slot, Act(INFORM, act.slot, DONTCARE)))
        if act.act == REQUEST:
            return act in left or (asks_freely and act not in made)
        return act.value is None

    allowed = np.array([is_allowed(act) for act in meanings])
    allowed &= np.isin(np.arange(len(meanings)), vocabulary.state_acts[USER])
    asked = {act.slot for turn in turns[-1:] for act in turn.acts if act.act == REQUEST}
    answers = {
        a for a in meanings if a and a.sets_goal and a.slot in asked and made.count(a) < _PATIENCE
    }
    choices = (answers, {act for act in left if act.sets_goal}, set(left))
    due = (allowed & np.array([act in choice for act in meanings]) for choice in choices)
    one_of = next((flags for flags in due if flags.any()), allowed & False)
    return Steering(np.arange(3) == USER, allowed, one_of), fresh


def _new_placeholders(goal: Goal, values: Mapping[Value, Value]) -> dict[Value, Value]:
    """A wish that no one has spelt yet will be its slot's next placeholder."""
    known = {(value.slot, value.value.casefold()) for value in values.values()}
    return {
        placeholder(act.slot, 1 + sum(blank.slot == act.slot for blank in values)): Value(
            act.slot, act.value
        )
        for act in goal
        if act.slot and act.value and act.value != DONTCARE
        if (act.slot, act.value.casefold()) not in known
    }


def _meaning(act: Act, values: Mapping[Value, Value]) -> Act | None:
    """The label that a template's act would get, or None if that is not up to the user."""
    if is_implied(act) and act.act != ACCEPT:
        return None
    value = Value(act.slot or "", act.value or "")
    if value.is_placeholder and value not in values:
        return None
    kind = INFORM if act.act == ACCEPT else act.act
    return _folded(Act(kind, act.slot, values[value].value if value in values else act.value))


def _folded(act: Act) -> Act:
    return Act(act.act, act.slot, act.value and act.value.casefold())
