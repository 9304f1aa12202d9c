from vhda_jax.corpus import Act, Corpus, Dialog, Ontology, Turn
from vhda_jax.corpus.summary import SplitCounts, summarise

ROAD, ANY_DAY = Act("inform", "bike", "road"), Act("inform", "day", "dontcare")
ONTOLOGY = Ontology({"bike": ("road",), "day": ("monday",)}, ("price",))
CLEAN = Dialog(
    "clean",
    (
        Turn("user", "A ROAD bike", (ROAD,), (ROAD,)),
        Turn("system", "When?", (Act("request", "day"),)),
        Turn("user", "Any day. How much?", (ANY_DAY, Act("request", "price")), (ROAD, ANY_DAY)),
    ),
)


def problems(*turns, ontology=ONTOLOGY):
    corpus = Corpus("c", (Dialog("1", turns),), ontology=ontology)
    return [(problem.kind, problem.turn) for problem in summarise(corpus).problems]


def test_counts_of_a_clean_corpus():
    summary = summarise(Corpus("c", (CLEAN,), ontology=ONTOLOGY))
    assert summary.splits == {"train": SplitCounts(1, 3, 2, 2, 1)}
    assert summary.slots == {"bike": {"road": 1}, "day": {"dontcare": 1}}
    assert summary.requests == {"price": 1}
    assert summary.acts == {"user": {"inform": 2, "request": 1}, "system": {"request": 1}}
    assert summary.problems == ()


def test_labels_are_checked_only_against_an_ontology_that_exists():
    tandem = Act("inform", "bike", "tandem")
    turn = Turn("user", "A tandem. What colour?", (tandem, Act("request", "colour")), (tandem,))
    assert problems(turn) == [("outside_ontology", 0)] * 2
    assert problems(turn, ontology=Ontology()) == []


def test_a_slip_in_the_goal_is_reported_once():
    assert problems(Turn("user", "road", (ROAD,)), Turn("user", "Thanks")) == [("goal_mismatch", 0)]


def test_a_value_missing_from_the_text():
    assert problems(Turn("user", "A racer", (ROAD,), (ROAD,))) == [("value_not_in_text", 0)]


def test_shared_dialogs_are_found_by_text_and_not_by_id():
    other = Dialog("clean", (Turn("user", "Hello"),))
    (problem,) = summarise(Corpus("c", (CLEAN,), (other,), (Dialog("9", CLEAN.turns),))).problems
    assert (problem.kind, problem.split, problem.dialog) == ("shared_dialog", "test", "9")
