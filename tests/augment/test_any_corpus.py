"""Whatever a valid corpus holds, a method writes its dialogs or says why it cannot."""

import random

import pytest

from vhda_jax import UserError
from vhda_jax.augment import Review, augment, compose
from vhda_jax.augment.methods import METHODS
from vhda_jax.augment.recombine import STEPS
from vhda_jax.corpus import Act, Corpus, Dialog, Ontology, Turn
from vhda_jax.corpus.dialog import Hypothesis, update_goal
from vhda_jax.text.tokens import tokenize
from vhda_jax.verify import check

VALUES = [
    *("St. Paul", "Dr. Alvarez", "Yahoo! Inc.", "Oliver!", "Who? Me", "A. B. C.", "Hut (City)"),
    *("[x]", "O'Hare", "Rosa's", "l’été", "a|b", "the", "the the", "a", ".", "?!", "<1>", "*"),
    *("北京。烤鸭", "Łódź", "İSTANBUL", "ﬁve", "ß", "שלום", "घर", "😀", "٣", "²", "e\u0301"),
    *("2", "1", "0", "two", "007", "1,000", "$5", "$0.50", "9 am", "24:00", "00:00", "noon"),
    *("Friday", "May 31st", "2024-02-29", "tomorrow", "TX-12", "a@b.org", "07700 900123"),
    *("dontcare", "yes", "no", "none", "Anna Berg", "x" * 30),
]
FRAMES = ["{}", "I want {}.", "To {}. Thanks!", "A {} one, any {slot}", "{}? No. {}!", "{}s", "Hm."]
SLOTS = ["city", "pick-up branch", "hotel-name", "hotel-day", "名称", "n"]
NAMES = [each.name for each in METHODS if not (each.model or each.word)] + [
    "duplicate+" + "+".join(STEPS)
]
EDITS = [name for name in NAMES if name != "compose"]


def corpus_of(seed):
    rng = random.Random(seed)
    values = {slot: rng.sample(VALUES, rng.randint(1, 5)) for slot in rng.sample(SLOTS, 3)}
    system_acts, spoken = rng.random() < 0.6, rng.random() < 0.3

    def dialog(number):
        turns, goal = [], ()
        for index in range(rng.randint(1, 6)):
            is_user = index % 2 == 0 or rng.random() < 0.1
            said = [(s, rng.choice(values[s])) for s in rng.sample([*values], rng.randint(0, 2))]
            text = " ".join(rng.choice(FRAMES).format(v, v, slot=s) for s, v in said)
            kind = "inform" if is_user else rng.choice(["offer", "confirm"])
            acts = tuple(Act(kind, slot, value) for slot, value in said)
            if rng.random() < 0.3:
                slot = rng.choice([*values])
                text, acts = f"{text} Which {slot}?", (*acts, Act("request", slot))
            if is_user:
                goal, asr = update_goal(goal, acts), (Hypothesis(text[1:], 0.5),) * spoken
                turns.append(Turn("user", text, acts, goal, asr))
            else:
                turns.append(Turn("system", text, acts * system_acts))
        return Dialog(str(number), tuple(turns))

    listed = {slot: tuple(each) for slot, each in values.items() if rng.random() < 0.3}
    dialogs = tuple(map(dialog, range(rng.choice([1, 2, 5, 12]))))
    return Corpus("odd", dialogs, ontology=Ontology(listed))


@pytest.mark.parametrize("method", NAMES)
def test_it_writes_its_dialogs_or_gives_a_user_error(method, monkeypatch):
    monkeypatch.setattr(compose, "obstacle", lambda request: None)
    written = 0
    for seed in range(25):
        try:
            assert len(list(augment(corpus_of(seed), method=method, num=8, seed=seed))) == 8
            written += 1
        except UserError:
            pass
    assert written >= (5 if method == "compose" else 8)


def test_a_new_dialog_has_no_kind_of_finding_that_its_source_lacks(sample):
    review = Review()
    new = list(augment(sample, num=140, review=review))
    for finding in check(new, sample):
        inherited = review.inherited[review.sources[finding.dialog]]
        assert finding.kind in {each.kind for each in inherited}
    assert review.inherited


@pytest.mark.parametrize("method", EDITS)
def test_no_method_repeats_a_personal_detail_unless_asked(dialog, method):
    real = tuple(
        dialog(
            f"Hi, this is Anna {name}. I want {day}. | inform(day={day})",
            f"Thanks Anna. I will call 07700 90012{n} or write to {name.lower()}@mail.org.",
        )
        for n, (name, day) in enumerate({"Meyer": "Monday", "Silva": "Friday"}.items())
    )
    details = {"anna", "meyer", "silva", "900120", "900121", "mail"}
    for keep in (False, True):
        new = augment(Corpus("c", real, real), method=method, num=6, keep_personal=keep)
        words = {word for each in new for turn in each.turns for word in tokenize(turn.text)}
        assert words & details == (details if keep else set())


def test_no_domain_vanishes_though_one_has_nothing_to_edit(dialog):
    tables = [dialog(f"A table for {n} | inform(table-seats={n})", id=str(n)) for n in (2, 9)]
    flight = dialog("I need a flight, any city | inform(flight-city=dontcare)", id="f")
    corpus = Corpus("c", (*tables, flight), (flight,))
    flights = sum("flight" in each.turns[0].text for each in augment(corpus, num=100))
    assert 5 <= flights <= 10


def test_a_clause_keeps_to_the_slots_that_it_is_seen_with(dialog):
    real = tuple(
        dialog(
            f"{trip} to {city}. | inform(city={city})", "When?", f"On {day}. | inform({slot}={day})"
        )
        for trip, slot in (("One way", "day"), ("A round trip", "return date"))
        for city, day in (("Oslo", "Monday"), ("Rome", "Friday"), ("Bern", "Sunday"))
    )
    for each in augment(Corpus("c", real, real), num=60):
        assert ("One way" in each.turns[0].text) == (each.turns[-1].acts[0].slot == "day")


def test_an_aside_and_a_correction_stay_in_their_own_dialog(dialog):
    plain = [dialog(f"On {day}. | inform(day={day})") for day in ("Monday", "Sunday")]
    aside = dialog("On Friday, he gets grumpy. | inform(day=Friday)", "Aside.")
    change = dialog(
        "On Monday. | inform(day=Monday)", "Fine.", "Change it to Friday. | inform(day=Friday)"
    )
    real = (*plain, aside, change)
    for each in augment(Corpus("c", real, real), num=80):
        first, last = each.turns[0].text, each.turns[-1].text
        assert ("grumpy" in first) == (last == "Aside.")
        assert "Change" not in first
