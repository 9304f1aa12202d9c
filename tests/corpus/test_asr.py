import json

import pytest

from vhda_jax.core.errors import UserError
from vhda_jax.corpus import Dialog, Turn, read_dialogs, write_dialogs
from vhda_jax.corpus.dialog import Hypothesis


@pytest.mark.parametrize("format", ["native", "woz"])
def test_hypotheses_survive_and_a_repeat_of_the_transcript_is_none(format, tmp_path):
    turns = (
        Turn("user", "thai", asr=(Hypothesis("tie", 0.75), Hypothesis("", 0.25))),
        Turn("user", "cheap", asr=(Hypothesis("chip", 1.0),)),
        Turn("user", "typed"),
    )
    write_dialogs([Dialog("1", turns)], tmp_path / "d.json", format=format)
    assert read_dialogs(tmp_path / "d.json")[0].turns == turns


def test_a_record_omits_empty_hypotheses_and_nothing_else(tmp_path):
    write_dialogs([Dialog("1", (Turn("user", "hi"),))], tmp_path / "d.jsonl")
    (turn,) = json.loads((tmp_path / "d.jsonl").read_text())["turns"]
    assert turn == {"speaker": "user", "text": "hi", "acts": [], "goal": []}


@pytest.mark.parametrize("format", ["native", "woz"])
def test_a_log_probability_is_refused(format, tmp_path):
    turn = Turn("user", "thai", asr=(Hypothesis("tie", -0.07),))
    write_dialogs([Dialog("1", (turn,))], tmp_path / "d.json", format=format)
    with pytest.raises(UserError, match=r"asr\[0\]: has the probability -0.07"):
        read_dialogs(tmp_path / "d.json")
