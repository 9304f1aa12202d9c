import json
from contextlib import closing
from functools import partial

import jax
import numpy as np
import pytest

from run import track
from tests.faults.processes import Job, host_flags
from vhda_jax.corpus import write_dialogs
from vhda_jax.training.checkpoints import Checkpoints


def test_one_device_and_two_hosts_train_the_same_tracker(sample, encoder_folder, tmp_path):
    write_dialogs(sample.train[:12], tmp_path / "few.jsonl")

    def command(out, *more):
        flags = ["--dataset", tmp_path / "few.jsonl", "--out", tmp_path / out, "--tracker", "span"]
        flags += ["--encoder", encoder_folder, "--steps", 3, "--no-report", *more, "--set"]
        return [*map(str, flags), "frozen_layers=0", "head_size=8", "length=48", "shards=4"]

    first, second = host_flags()
    with (
        closing(Job(track.main, command("hosts", *first), devices=2)) as one,
        closing(Job(track.main, command("unseen", *second), devices=2)) as other,
    ):
        track.main(command("plain"))
        (status, printed), (other_status, other_printed) = one.result(), other.result()
    assert (status, other_status) == (0, 0), printed + other_printed
    assert "joint_goal" in printed
    assert "joint_goal" not in other_printed
    assert not (tmp_path / "unseen").exists()

    def results(name):
        row = json.loads((tmp_path / name / "metrics.jsonl").read_text())
        return row["train"], Checkpoints(tmp_path / name).load_weights("best", {}, command="")[0]

    close = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4)
    jax.tree.map(close, results("hosts"), results("plain"))


def test_the_other_trackers_take_no_hosts(tmp_path, capsys):
    flags = ["--dataset", "sample", "--out", str(tmp_path), "--tracker", "gce", *host_flags()[0]]
    with pytest.raises(SystemExit, match=r"^2$"):
        track.main(flags)
    assert "Only the span tracker" in capsys.readouterr().err
