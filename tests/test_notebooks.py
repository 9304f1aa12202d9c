import json
from pathlib import Path

import jax
import pytest

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
SHOWS = {
    "augment_your_corpus": lambda names: names["scores"]["joint_goal"] > 0.5,
    "vhda_pure_functions": lambda names: names["losses"][-1] < 0.8 * names["losses"][0],
    "dvam_code_book": lambda names: names["errors"][True] < 0.1 * names["errors"][False],
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_shows_what_it_says(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jax.config.update("jax_disable_most_optimizations", False)  # These compute a good deal.
    names = {}
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        assert not cell.get("outputs")
        if cell["cell_type"] == "code":
            exec(compile("".join(cell["source"]), f"{path.name}, cell {cell['id']}", "exec"), names)
    assert SHOWS[path.stem](names)
