"""What a corpus holds, and where its labels look wrong."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from vhda_jax.corpus.dialog import (
    DONTCARE,
    INFORM,
    REQUEST,
    Act,
    Corpus,
    Dialog,
    Ontology,
    Turn,
    update_goal,
)
from vhda_jax.corpus.display import quoted
from vhda_jax.corpus.loading import splits_of

PROBLEM_KINDS = {
    "outside_ontology": "Labels outside the ontology",
    "goal_mismatch": "Goals that do not follow from the acts",
    "value_not_in_text": "Informs whose value is not in the text",
    "shared_dialog": "Dialogs present in two splits",
}


class SplitCounts(msgspec.Struct, frozen=True):
    """`informs` and `requests` are the user's."""

    dialogs: int
    turns: int
    user_turns: int
    informs: int
    requests: int


class Problem(msgspec.Struct, frozen=True):
    """`kind` is a key of `PROBLEM_KINDS`. `turn` counts from 0, and is None for a whole dialog."""

    kind: str
    split: str
    dialog: str
    turn: int | None
    detail: str


class Summary(msgspec.Struct, frozen=True):
    """Counts over all splits, most frequent first. `slots` and `requests` are the user's."""

    name: str
    splits: dict[str, SplitCounts]
    slots: dict[str, dict[str, int]]  # slot -> value -> informs
    requests: dict[str, int]  # slot -> requests
    acts: dict[str, dict[str, int]]  # speaker -> act -> uses
    has_ontology: bool
    problem_counts: dict[str, int]
    problems: tuple[Problem, ...]


def summarise(corpus: Corpus) -> Summary:
    splits = splits_of(corpus)
    turns = [turn for dialogs in splits.values() for dialog in dialogs for turn in dialog.turns]
    user_acts = _acts_by("user", turns)
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for act in user_acts:
        if act.act == INFORM and act.slot is not None and act.value is not None:
            values[act.slot][act.value] += 1
    requests = Counter(act.slot for act in user_acts if act.act == REQUEST and act.slot)
    problems = tuple(find_problems(corpus))
    return Summary(
        name=corpus.name,
        splits={name: _count(dialogs) for name, dialogs in splits.items()},
        slots={
            slot: dict(values[slot].most_common())
            for slot in sorted(values, key=lambda slot: -values[slot].total())
        },
        requests=dict(requests.most_common()),
        acts={
            speaker: dict(Counter(act.act for act in _acts_by(speaker, turns)).most_common())
            for speaker in ("user", "system")
        },
        has_ontology=corpus.ontology != Ontology(),
        problem_counts={
            kind: sum(problem.kind == kind for problem in problems) for kind in PROBLEM_KINDS
        },
        problems=problems,
    )


def find_problems(corpus: Corpus) -> Iterator[Problem]:
    """Suspect labels on the user turns, and dialogs whose text is also in an earlier split."""
    allowed = _allowed_acts(corpus.ontology)
    first_seen: dict[tuple[str, ...], tuple[str, str]] = {}
    for split, dialogs in splits_of(corpus).items():
        for dialog in dialogs:
            # By text, since some corpora number each split from 0.
            wording = tuple(_fold(turn.text) for turn in dialog.turns)
            other_split, other = first_seen.setdefault(wording, (split, dialog.id))
            if other_split != split:
                detail = f"has the text of {other_split} dialog {other}"
                yield Problem("shared_dialog", split, dialog.id, None, detail)
            goal: tuple[Act, ...] = ()
            for number, turn in enumerate(dialog.turns):
                if turn.speaker == "user":
                    for kind, detail in _turn_problems(turn, goal, allowed):
                        yield Problem(kind, split, dialog.id, number, detail)
                    goal = turn.goal  # So that one slip is reported once, where it happens.


def _turn_problems(
    turn: Turn, previous_goal: tuple[Act, ...], allowed: dict[str, set[Act]]
) -> Iterator[tuple[str, str]]:
    expected = update_goal(previous_goal, turn.acts)
    missing = [act for act in expected if act not in turn.goal]
    unexplained = [act for act in turn.goal if act not in expected]
    if missing or unexplained:
        parts = [f"lacks {act}" for act in missing] + [f"has {act}" for act in unexplained]
        yield "goal_mismatch", f"the goal {' and '.join(parts)}"
    for act in (*turn.acts, *unexplained):
        if allowed.get(act.act) and act not in allowed[act.act]:
            yield "outside_ontology", str(act)
    for act in turn.acts:
        value = _fold(act.value or "")
        if act.sets_goal and value != DONTCARE and value not in _fold(turn.text):
            yield "value_not_in_text", f"{act} in {quoted(turn.text)}"


def _allowed_acts(ontology: Ontology) -> dict[str, set[Act]]:
    """By the act's name. An empty set means that the ontology is silent about that act."""
    informs = {
        Act(INFORM, slot, value)
        for slot, values in ontology.informable.items()
        for value in (*values, DONTCARE)
    }
    return {INFORM: informs, REQUEST: {Act(REQUEST, slot) for slot in ontology.requestable}}


def _count(dialogs: Sequence[Dialog]) -> SplitCounts:
    turns = [turn for dialog in dialogs for turn in dialog.turns]
    acts = Counter(act.act for act in _acts_by("user", turns))
    user_turns = sum(turn.speaker == "user" for turn in turns)
    return SplitCounts(len(dialogs), len(turns), user_turns, acts[INFORM], acts[REQUEST])


def _acts_by(speaker: str, turns: Sequence[Turn]) -> list[Act]:
    return [act for turn in turns if turn.speaker == speaker for act in turn.acts]


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
