import numpy as np

from vhda_jax.augment import prepare
from vhda_jax.augment.filling import Filler
from vhda_jax.augment.observed import observed_turns
from vhda_jax.corpus import Corpus, Ontology
from vhda_jax.model import preset
from vhda_jax.model.turn import Draft

CITIES = ("york", "bath", "ely")


def refilled(dialog, informable, times):
    """The dialog, grounded and then filled in again and again."""
    prepared = prepare(Corpus("c", (dialog,), ontology=Ontology(informable)), preset()[0])
    _, turns = observed_turns(prepared.batches().dialogs, len(prepared.vocabulary.acts), 20)
    fill, drafts = Filler(prepared), Draft(*(part[:-1] for part in turns))
    return [fill(drafts, np.random.default_rng(seed)) for seed in range(times)]


def test_values_are_consistent_distinct_across_slots_and_all_used(dialog):
    trip = dialog(
        "york to bath | inform(from=york) inform(to=bath)", "to bath?", "no, ely | inform(to=ely)"
    )
    filled = refilled(trip, {"from": CITIES, "to": CITIES}, 60)
    for first, check, last in filled:
        origin, _, target = first.text.split()
        corrected = last.text.split()[-1]
        assert check.text == f"to {target}?"
        assert {origin, target, corrected} == set(CITIES)
        assert [act.value for act in first.acts] == [origin, target]
        assert [act.value for act in last.goal] == [origin, corrected]
    assert len(set(filled)) == 6
