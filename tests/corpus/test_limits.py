import gzip
import json
import time

import pytest

from vhda_jax.core.errors import UserError
from vhda_jax.corpus import read_dialogs
from vhda_jax.corpus.formats import limits
from vhda_jax.corpus.formats.source import Source

HEADER = "dialog,speaker,text,acts\n"


def test_a_huge_file_is_refused_by_its_size_alone(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(UserError, match="limit of 2,147,483,648 bytes"):
        Source(tmp_path / "sparse")


def test_an_archives_member_is_unzipped_and_limited_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    assert Source(tmp_path / "absent", gzip.compress(b"a" * 1000)).text == "a" * 1000
    with pytest.raises(UserError, match="absent: holds more than"):
        Source(tmp_path / "absent", gzip.compress(b"a" * 1001))
    with pytest.raises(UserError, match="absent: holds more than"):
        Source(tmp_path / "absent", gzip.compress(b"a" * 600) * 2)  # It declares only 600.


def test_nesting_is_limited_exactly(tmp_path):
    def nested(levels):
        return Source(tmp_path, b'{"a":' * levels + b"1" + b"}" * levels)

    assert len(nested(limits.MAX_DEPTH).records) == 1
    with pytest.raises(UserError, match="the limit is 100 levels"):
        len(nested(limits.MAX_DEPTH + 1).records)


def test_a_goal_cannot_grow_without_end(tmp_path):
    acts = [{"act": "inform", "slot": str(slot), "value": "a"} for slot in range(1001)]
    record = {"id": 1, "turns": [{"speaker": "user", "text": "", "acts": acts}]}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    with pytest.raises(UserError, match="limit of 1,000 slots"):
        read_dialogs(tmp_path / "in.jsonl")


@pytest.mark.parametrize("piece", [" ", "(", "a,", "; ", '"', "\\", "a ", "()", "'"])
def test_no_cell_of_acts_takes_quadratic_time(tmp_path, piece):
    cell = f"inform(a={piece * 60_000}".replace('"', '""')
    (tmp_path / "in.csv").write_text(f'{HEADER}1,user,Hi,"{cell}!"')
    start = time.process_time()
    with pytest.raises(UserError, match="row 2, acts"):
        read_dialogs(tmp_path / "in.csv")
    assert time.process_time() - start < 2


@pytest.mark.parametrize("members", [3, 300])  # Below the limit on size, and above it.
def test_gzip_that_understates_its_size_is_refused_by_its_start(tmp_path, monkeypatch, members):
    monkeypatch.setattr(limits, "RATIO_APPLIES_FROM", 2**23)
    member = gzip.compress(b"a" * 2**23)
    assert len(Source(tmp_path, member).contents) == 2**23
    start = time.process_time()
    with pytest.raises(UserError, match="limit of 500 times its size"):
        Source(tmp_path, member * members)
    assert time.process_time() - start < 1
