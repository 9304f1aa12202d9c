import random
import re
from collections import Counter
from itertools import cycle, pairwise, permutations

import msgspec
import pytest

from vhda_jax import UserError
from vhda_jax.augment import Review, augment
from vhda_jax.corpus import Act, Corpus, Ontology
from vhda_jax.corpus.dialog import Hypothesis, update_goal, user_turns
from vhda_jax.text import english_patterns

INNS = ["Alder Lodge", "Birch Court", "Cedar Hall", "Dunmore", "Elm View", "Fairlea", "Glenside"]
INNS += ["Hazel Bank", "Ivybridge", "Juniper Rise"]
AREAS, DAYS = ["north", "south", "east", "west"], ["Monday", "Tuesday", "Friday", "Sunday"]
ROWS = tuple({"inn-name": name, "inn-area": AREAS[i % 4]} for i, name in enumerate(INNS))


@pytest.fixture
def travel(dialog):
    """Two domains, which no real dialog has together."""
    rng = random.Random(0)

    def inn(row):
        name, area, day, nights = *row.values(), rng.choice(DAYS), rng.randint(2, 5)
        return dialog(
            f"I need an inn in the {area}. | inform(inn-area={area})",
            f"I recommend {name}. It is in a quiet area.",
            f"Good. | inform(inn-name={name})",
            "Which day?",
            f"Reserve it for {nights} nights on {day}. "
            f"| inform(inn-day={day}) inform(inn-stay={nights})",
        )

    def cab(name):
        day, hour = rng.choice(DAYS), rng.randint(7, 11)
        return dialog(
            f"I need a cab to {name} on {day}. "
            f"| inform(cab-destination={name}) inform(cab-day={day})",
            "When?",
            f"I want to leave at {hour}:00 and arrive by {hour + 2}:30. "
            f"| inform(cab-start={hour}:00) inform(cab-end={hour + 2}:30)",
        )

    open_ = dialog("I need an inn, any area. | inform(inn-area=dontcare)")
    made = [*map(inn, ROWS * 2), *map(cab, INNS), open_]
    real = tuple(msgspec.structs.replace(each, id=str(n)) for n, each in enumerate(made))
    return Corpus("travel", real, real[:1], ontology=Ontology(entities=ROWS))


@pytest.fixture
def composed(travel):
    return list(augment(travel, method="compose", num=150))


def goal_of(turn):
    return {act.slot: act.value for act in turn.goal}


def test_every_label_is_said_offered_pointed_to_or_waived(composed):
    ways = Counter()
    for dialog in composed:
        assert [t.speaker for t in dialog.turns[:2]] == ["user", "system"]
        assert all(a.speaker != b.speaker and a.text for a, b in pairwise(dialog.turns))
        goal, before = (), ""
        for turn in dialog.turns:
            text, earlier = turn.text.lower(), {act.slot: act.value for act in goal}
            for act in turn.acts:
                if act.value == "dontcare":
                    listed = set(AREAS).intersection(re.findall(r"\w+", before))
                    assert "area" in f"{before} {text}" or len(listed) == 2
                    ways["waived"] += 1
                elif act.value.lower() in text:
                    ways["changed" if act.slot in earlier else "said"] += 1
                elif "the same day" in text and act.slot.endswith("day"):
                    assert act.value in earlier.values()
                    ways["same"] += 1
                elif "the inn" in text and act.slot == "cab-destination":
                    assert act.value == goal_of(turn).get("inn-name"), (before, turn)
                    ways["pointed"] += 1
                else:
                    assert act.value.lower() in before
                    ways["offered"] += 1
            if turn.speaker == "user":
                goal = update_goal(goal, turn.acts)
                assert set(turn.goal) == set(goal)
            before = text
    assert len(ways) == 6
    assert min(ways.values()) >= 3


def test_a_second_choice_or_a_value_that_is_turned_down_is_no_wish(travel):
    corpus, seen = msgspec.structs.replace(travel, ontology=Ontology()), Counter()
    moves = {
        "second": r"(?:If|Otherwise)[^.?]*",
        "refused": r"(?:not|n't) (?:want|like|care for)? ?\w+",
    }
    for turn in user_turns(augment(corpus, method="compose", num=500)):
        for move, pattern in moves.items():
            for area in set(AREAS).intersection(" ".join(re.findall(pattern, turn.text)).split()):
                assert goal_of(turn)["inn-area"] != area, turn
                seen[move] += 1
    assert min(seen[move] for move in moves) >= 3


def test_a_question_that_is_passed_over_leaves_no_label(sample):
    passed_over = Counter()
    for dialog in augment(sample, method="compose", num=150):
        for question, answer in pairwise(dialog.turns):
            asked = [act.slot for act in question.acts if act.act == "request"]
            if question.speaker == "system" and len(asked) == 1 and asked[0] not in goal_of(answer):
                has_wish = any(act.sets_goal for act in answer.acts)
                assert has_wish or answer.text.endswith("?")
                passed_over[has_wish] += 1
    assert min(passed_over[True], passed_over[False]) >= 3


@pytest.mark.parametrize("asked_for", [None, "area", "phone"])
def test_a_question_about_the_thing_is_no_wish_and_has_the_corpus_labels(dialog, asked_for):
    def real(size, area):
        question = [f"What is the {asked_for}? | request({asked_for})"] if asked_for else ["Fine."]
        wish = f"I need a {size} flat in the {area}. | inform(size={size}) inform(area={area})"
        return dialog(wish, "I have one.", *question)

    made = [real(size, area) for size in ("small", "large", "huge") for area in AREAS]
    made += [dialog("I need a small flat. | inform(size=small)")] * 4
    made += [dialog("I need a flat, any area. | inform(area=dontcare)")] * 2
    train = tuple(msgspec.structs.replace(each, id=str(n)) for n, each in enumerate(made))
    asked = 0
    for each in augment(Corpus("flats", train, train[:1]), method="compose", num=300):
        for index, (turn, answer) in enumerate(pairwise(each.turns)):
            told = re.match(rf"(?:It|That|The area) is ({'|'.join(AREAS)})\.", answer.text)
            if told and answer.speaker == "system":
                asked += 1
                assert turn.acts == ((Act("request", "area"),) if asked_for else ())
                assert goal_of(each.turns[-1]).get("area", "dontcare") == "dontcare"
                for choice in (t.text for t in each.turns[1:index:2]):
                    listed = set(AREAS).intersection(re.findall(r"\w+", choice))
                    assert len(listed) < 2 or told[1] in listed
    # Where users ask only for other things, it is not known how this question would be labelled.
    assert asked == 0 if asked_for == "phone" else asked >= 5, asked


def test_slots_that_share_their_values_are_not_confused(dialog):
    towns = ["Leeds", "Bristol", "York", "Derby"]
    made = [
        dialog(
            f"I need a coach to {end}. | inform(destination={end})",
            "The destination is noted. What is the origin? | request(origin)",
            f"I am leaving from {start}. | inform(origin={start})",
        )
        for start, end in permutations(towns, 2)
    ]
    for slot in ("origin", "destination"):
        made += [dialog(f"I need a coach, any {slot}. | inform({slot}=dontcare)")]
    train = tuple(msgspec.structs.replace(each, id=str(n)) for n, each in enumerate(made))
    changes = 0
    for each in augment(Corpus("coaches", train, train[:1]), method="compose", num=600):
        offered = set()
        for before, turn in pairwise(each.turns):
            named = set(towns).intersection(re.findall(r"\w+", turn.text))
            if turn.speaker == "system":
                refused = re.search(r"(\w+) is not (available|possible)", turn.text)
                assert not refused or refused[1] not in offered, each
                is_choice = len(named) == 2 and any(act.act == "request" for act in turn.acts)
                offered = named if is_choice else set()
                continue
            ends = [act.value for act in turn.goal if act.value != "dontcare"]
            assert len(ends) == len(set(ends)), each
            if re.match(r"(How|What) about \w+\?$", turn.text) and before.acts:
                assert turn.acts[0].slot in {act.slot for act in before.acts}, each
                changes += 1
    assert changes


def test_values_agree_with_the_table_and_with_each_other(composed):
    areas, both = {row["inn-name"]: row["inn-area"] for row in ROWS}, 0
    for goal in (goal_of(dialog.turns[-1]) for dialog in composed):
        if "inn-name" in goal:
            assert goal.get("inn-area", "dontcare") in ("dontcare", areas[goal["inn-name"]])
        if {"cab-start", "cab-end"} <= goal.keys():
            start, end = (goal[slot].zfill(5) for slot in ("cab-start", "cab-end"))
            assert start < end
        both += {"inn-area", "cab-day"} <= goal.keys()
    assert both > 20


def test_a_cab_mostly_goes_to_the_inn_that_was_chosen(composed):
    goals = [goal_of(dialog.turns[-1]) for dialog in composed]
    ends = [g["cab-destination"] == g.get("inn-name") for g in goals if "cab-destination" in g]
    assert 0.4 < sum(ends) / len(ends) < 0.9


def test_slots_of_two_tasks_are_not_mixed(dialog):
    real = tuple(
        dialog(
            f"{start} {value}. | inform({slot}={value})", "When?", f"On {day}. | inform(day={day})"
        )
        for start, slot, values in (
            ("Please send", "sum", ("$5", "$70")),
            ("See me in", "town", AREAS),
        )
        for value in values
        for day in DAYS
    )
    real += (dialog("See me in any town. | inform(town=dontcare)"),)
    new = list(augment(Corpus("c", real, real), method="compose", num=60))
    assert not any({"sum", "town"} <= goal_of(each.turns[-1]).keys() for each in new)


def test_a_count_is_not_read_back_with_another_slots_value(dialog):
    real = tuple(
        dialog(
            f"We have got {count} {animal} for a check. "
            f"| inform(count={count}) inform(animal={animal})",
            "Which day?",
            f"On {day}. | inform(day={day})",
            f"Is it {day}? | confirm(day={day})",
            "Yes. | affirm()",
        )
        for count, day in enumerate(DAYS, 2)
        for animal in ("cats", "dogs", "rabbits")
    )
    for each in augment(Corpus("c", real, real), method="compose", num=80):
        said = set(re.findall("cats|dogs|rabbits", " ".join(turn.text for turn in each.turns)))
        assert said <= {act.value for turn in each.turns for act in turn.acts}


def test_an_opening_keeps_its_task_and_its_words(dialog):
    real = tuple(
        dialog(
            f"{start} to {town}. | inform(town={town})", "When?", f"{end} | inform({slot}={day})"
        )
        for town in ("Oslo", "Rome", "Bern")
        for day in DAYS
        for start, slot, end in (
            ("One way", "day", f"I leave on {day}."),
            ("A round trip", "return", f"It is under {day}."),
        )
    )
    for each in augment(Corpus("c", real, real), method="compose", num=60):
        text = " ".join(turn.text.lower() for turn in each.turns)
        assert ("return" if "one way" in text else "day") not in goal_of(each.turns[-1])
        assert text.count("round") == text.count("round trip")
        assert "to under" not in text


def test_no_excerpt_points_at_what_its_new_dialog_lacks(dialog):
    real = tuple(
        dialog(
            f"{start} {area}. | inform(area={area})",
            question,
            f"I will be here on {day}. | inform(day={day})",
        )
        for area in AREAS
        for day in DAYS
        for start, question in (
            ("I need a room in the", "When?"),
            ("I saw yours. I want that in the", "We are closed today. Or after that day?"),
        )
    )
    new = list(augment(Corpus("c", real, real), method="compose", num=80))
    assert not [each.turns[0].text for each in new if "want that" in each.turns[0].text]
    text = " ".join(turn.text for each in new for turn in each.turns)
    assert not re.search("that day|(?<!be) here on", text)


def test_no_answer_brings_a_name_from_its_dialog(dialog):
    people = [f"Quor{letter}an" for letter in "bcdfghjklmnpqrstvwxz"]
    real = tuple(
        dialog(
            f"I need a clinic in the {area}. | inform(area={area})",
            f"{clinic} has room. Would you like it? | offer(clinic={clinic})",
            f"Yes please. Where will the letter go? | inform(clinic={clinic}) request(letter)",
            f"The letter will go to {person if number else 'you'}.",
        )
        for number, (person, area) in enumerate(zip(people, cycle(AREAS)))
        for clinic in [f"Elm{person[4]}ield"]
    )
    new = augment(Corpus("c", real, real), method="compose", num=60)
    text = " ".join(turn.text for each in new for turn in each.turns)
    assert "will go to you" in text
    assert "Quor" not in text


def test_acts_are_only_those_that_the_corpus_has(sample, composed):
    assert {act.act for dialog in composed for turn in dialog.turns for act in turn.acts} == {
        "inform"
    }

    def kinds(dialogs):
        return {(turn.speaker, act.act) for d in dialogs for turn in d.turns for act in turn.acts}

    new = kinds(augment(sample, method="compose", num=100))
    assert {("system", "offer"), ("system", "request"), ("user", "affirm")} <= new
    assert new <= kinds(sample.train)


def test_the_default_has_as_many_composed_dialogs_as_edited_ones(travel):
    review = Review()
    assert len(list(augment(travel, num=100, review=review))) == 100
    assert 40 <= len(review.sources) <= 60


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda turn: {"asr": (Hypothesis(turn.text, 1.0),)}, "spoken"),
        (lambda turn: {"acts": (*turn.acts, Act("intent", "book"))}, "intent"),
        (lambda turn: {"text": " ".join(["Bitte", *(a.value for a in turn.acts)])}, "English"),
    ],
)
def test_a_corpus_that_it_would_misrepresent_is_only_edited(travel, change, reason):
    def changed(dialog):
        turns = (
            msgspec.structs.replace(t, **change(t)) if t.speaker == "user" else t
            for t in dialog.turns
        )
        return msgspec.structs.replace(dialog, turns=tuple(turns))

    corpus = msgspec.structs.replace(travel, train=tuple(map(changed, travel.train)))
    with pytest.raises(UserError, match=reason):
        list(augment(corpus, method="compose"))
    mixed, edited = (user_turns(augment(corpus, method=m)) for m in ("mix", "recombine"))
    assert mixed == edited


def test_every_pattern_gives_clean_text_and_leaves_values_alone():
    fields = dict.fromkeys(("thing", "phrase", "slot", "other", "verb", "second", "also"), "x")
    rng = random.Random(0)
    for name, lines in vars(english_patterns).items():
        for _ in range(40 if name.isupper() else 0):
            text = english_patterns.spoken(lines, rng, value="(a|b) {c}", **fields)
            assert not re.search(r"[(){}|]|  | [,.?!]|^[,.]", text.replace("(a|b) {c}", "v")), name
            assert not re.search(r"[.?!] [a-z]{2}", text), text
