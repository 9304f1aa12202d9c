"""Steps that put a corpus's clauses and questions together in new ways."""

import random
from collections.abc import Sequence

from msgspec.structs import replace

from vhda_jax.augment.methods.steps.clauses import scene_before
from vhda_jax.augment.methods.steps.phrasebook import Phrasebook
from vhda_jax.augment.methods.steps.sentences import joined
from vhda_jax.corpus.dialog import INFORM, REQUEST, Act, Turn, update_goal

Turns = tuple[Turn, ...]

_REWORDED = 0.5
_WITHHELD = 0.4
_WAIVED = 0.6
_VOLUNTEERED = 0.25
_IGNORED = 0.3


def reword(turns: Turns, book: Phrasebook, rng: random.Random) -> Turns:
    """The same labels, in other clauses."""
    edited = list(turns)
    for index in _plain(turns, book):
        turn = turns[index]
        if rng.random() < _REWORDED and (
            text := book.say(turn.acts, scene_before(turns[:index]), rng)
        ):
            edited[index] = Turn("user", text, turn.acts, turn.goal)
    return tuple(edited)


def withhold(turns: Turns, book: Phrasebook, rng: random.Random) -> Turns:
    """Of several wishes in a turn, the user gives one only when asked for it."""
    for index in reversed(_plain(turns, book)):
        turn, scene = turns[index], scene_before(turns[:index])
        known = {act.slot for act in scene.goal} | scene.asked
        informs = [act for act in turn.acts if act.sets_goal]
        new = [act for act in informs if act.slot not in known and act.slot in book.questions]
        if len(informs) < 2 or not new or rng.random() >= _WITHHELD:
            continue
        later = rng.choice(new)
        first = tuple(act for act in informs if act != later)
        if text := book.say(first, scene, rng):
            told = Turn("user", text, first, update_goal(scene.goal, first))
            rest = [act for act in turn.acts if act not in first]
            if exchange := _exchange(told, str(later.slot), rest, book, rng):
                turns = (*turns[:index], told, *exchange, *turns[index + 1 :])
    return turns


def waive(turns: Turns, book: Phrasebook, rng: random.Random) -> Turns:
    """A slot that the dialog leaves open gets `dontcare`, asked for or not."""
    for slot in rng.sample(book.optional, len(book.optional)):
        if slot in _touched(turns):
            continue
        searching = [index for index in _plain(turns, book) if _could_add(turns[index], slot, book)]
        if not searching or rng.random() >= _WAIVED:
            continue
        index, act = rng.choice(searching), Act(INFORM, slot, book.wildcard)
        turn = turns[index]
        edited: Turns = ()
        if slot in book.questions and rng.random() >= _VOLUNTEERED:
            if exchange := _exchange(turn, slot, [act], book, rng):
                edited = (turn, *exchange)
        elif text := book.say([*turn.acts, act], scene_before(turns[:index]), rng):
            edited = (Turn("user", text, (*turn.acts, act), (*turn.goal, act)),)
        if edited:
            after = (
                replace(each, goal=(*each.goal, act)) if each.speaker == "user" else each
                for each in turns[index + 1 :]
            )
            turns = (*turns[:index], *edited, *after)
    return turns


def ignore(turns: Turns, book: Phrasebook, rng: random.Random) -> Turns:
    """The system adds a question, and the user goes on as before: asking is not informing."""
    edited, marked = list(turns), book.mark(turns)
    for index in range(2, len(turns)):
        before, system, turn = turns[index - 2 : index + 1]
        if (before.speaker, system.speaker, turn.speaker) != ("user", "system", "user"):
            continue
        settled = {act.slot for act in (*turn.goal, *turn.acts, *system.acts)}
        slots = [s for s in sorted(book.questions.keys() - settled) if _could_add(before, s, book)]
        clauses = book.cut(marked, index)
        clear = clauses and not any(map(book.leans, clauses))
        if slots and clear and rng.random() < _IGNORED:
            slot = rng.choice(slots)
            text = joined([system.text.strip(), rng.choice(book.questions[slot])])
            edited[index - 1] = Turn("system", text, (*system.acts, Act(REQUEST, slot)))
    return tuple(edited)


def _exchange(
    after: Turn, slot: str, acts: Sequence[Act], book: Phrasebook, rng: random.Random
) -> tuple[Turn, Turn] | None:
    """The system's question for `slot`, and an answer that makes `acts`."""
    for text in rng.sample(book.questions[slot], min(8, len(book.questions[slot]))):
        question = Turn("system", text, (Act(REQUEST, slot),))
        if answer := book.say(acts, scene_before([after, question]), rng):
            return question, Turn("user", answer, tuple(acts), update_goal(after.goal, acts))
    return None


def _plain(turns: Turns, book: Phrasebook) -> list[int]:
    """The user's turns that have labels, and whose text shows all that they do."""
    marked = book.mark(turns)
    return [
        index
        for index, turn in enumerate(turns)
        if turn.speaker == "user" and book.cut(marked, index)
    ]


def _could_add(turn: Turn, slot: str, book: Phrasebook) -> bool:
    """Whether the turn only informs, and of the kind of thing that has this slot."""
    return bool(turn.acts) and all(
        a.sets_goal and book.go_together(slot, str(a.slot)) for a in turn.acts
    )


def _touched(turns: Turns) -> set[str | None]:
    """The slots that the user has a wish for, or that either speaker asks about."""
    asked = {act.slot for turn in turns for act in turn.acts if act.act == REQUEST}
    return asked | {act.slot for turn in turns for act in turn.goal}
