import json
import os
from contextlib import closing
from functools import partial

import pytest

from run import benchmark
from vhda_jax.evaluation import checkup
from vhda_jax.evaluation.checkup import Checkup, Finding
from vhda_jax.evaluation.workers import Pool


def test_a_part_that_fails_or_dies_is_a_finding_and_the_rest_go_on():
    jobs = {
        "raises": partial(float, "x"),
        "dies": partial(os._exit, 1),
        "works": partial(float, "2.5"),
    }
    with closing(Pool(2)) as pool:
        raises, dies, works = checkup._side_by_side(pool, 2, jobs)
    assert not raises.passed and raises.error.startswith("ValueError")
    assert not dies.passed and dies.error.startswith("BrokenProcessPool")
    assert works == Finding("works", passed=True, loss=2.5)


@pytest.mark.parametrize(
    ("loss", "expected", "passed"),
    [(101.0, 100.0, True), (103.0, 100.0, False), (float("nan"), 1.0, False), (1.0, None, False)],
)
def test_a_loss_must_be_near_the_one_that_it_is_compared_with(loss, expected, passed):
    found = checkup._compared(Finding("a", True, loss), Finding("b", bool(expected), expected))
    assert (found.passed, found.expected, found.error is None) == (passed, expected, passed)


def test_a_failed_check_prints_its_json_and_names_the_part(monkeypatch, capsys):
    findings = [Finding("lm", True, 1.0), Finding("vae", False, error="Out of memory")]
    failed = Checkup(False, "0", ["cpu"], 1.0, findings, [])
    monkeypatch.setattr(checkup, "check_machine", lambda *_: failed)
    with pytest.raises(SystemExit, match="1"):
        benchmark.main(["--check"])
    printed = capsys.readouterr()
    assert json.loads(printed.out)["findings"][1]["error"] == "Out of memory"
    assert "Failed: vae" in printed.err


@pytest.mark.parametrize("flags", ["--check --dataset woz2", "--workers 2", "--check --workers 0"])
def test_flags_that_would_do_nothing_are_refused(flags):
    with pytest.raises(SystemExit, match="2"):
        benchmark.main(flags.split())


@pytest.mark.slow
def test_two_devices_train_every_model_as_one_does(monkeypatch, capsys):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    benchmark.main(["--check", "--repeats", "1"])
    found = json.loads(capsys.readouterr().out)
    *trained, _ = found["findings"]
    assert found["devices"] == ["cpu", "cpu"]
    assert [each["name"] for each in trained] == [*checkup.MODELS, "vhda, killed and resumed"]
    assert all(each["loss"] == pytest.approx(each["expected"], rel=0.01) for each in trained)
    assert len(found["speeds"]) == 4
