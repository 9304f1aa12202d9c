import pytest

from vhda_jax.corpus import Corpus, Ontology

FOODS = ("thai", "greek", "north indian")
AREAS = ("north", "south")


@pytest.fixture(scope="session")
def toy(dialog):
    """A corpus in which only the system's act tells what "any" refers to."""
    lines = []
    for food in FOODS:
        first = f"some {food} food | inform(food={food})"
        lines.append((first, "where? | request(area)", "any | inform(area=dontcare)"))
        lines.append((first, "found one", "their phone please | request(phone)"))
    for area in AREAS:
        first = f"in the {area} | inform(area={area})"
        lines.append((first, "what? | request(food)", "any | inform(food=dontcare)"))
        lines.append((first, "found one", "thanks"))
    dialogs = tuple(dialog(*each, id=str(number)) for number, each in enumerate(lines))
    ontology = Ontology({"food": FOODS, "area": AREAS}, ("phone", "address"))
    return Corpus("toy", dialogs, dialogs, dialogs[:4], ontology)
