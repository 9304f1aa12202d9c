import shutil

import pytest

from run import augment
from vhda_jax.augment.methods import training
from vhda_jax.augment.run_folder import read_manifest
from vhda_jax.corpus import read_dialogs, write_dialogs


@pytest.fixture
def fits(monkeypatch):
    """The options of each call to `fit`, which trains nothing."""
    calls = []
    monkeypatch.setattr(training, "fit", lambda *_, **options: calls.append(options))
    return calls


def test_a_method_without_a_model(tmp_path):
    out = tmp_path / "new" / "more.jsonl"
    augment.main(["--dataset", "sample", "--method", "eda", "--ratio", "0.1", "--out", str(out)])
    assert len(read_dialogs(out)) == 14
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("mine.jsonl", "would overwrite the input"),
        ("mine.jsonl/more.jsonl", "cannot be written"),
        ("more.xlsx", "cannot be written"),
        ("runs/mine-vhda/metrics.jsonl", "is where the run"),
        (".", "is where the run"),
    ],
)
def test_a_bad_output_is_refused_before_training(
    sample, tmp_path, monkeypatch, capsys, fits, out, message
):
    monkeypatch.chdir(tmp_path)
    write_dialogs(sample.train, "mine.jsonl")
    with pytest.raises(SystemExit, match=r"^2$"):
        augment.main(["--dataset", "mine.jsonl", "--out", out])
    assert message in capsys.readouterr().err
    assert not fits
    assert read_dialogs("mine.jsonl") == sample.train


def test_a_run_of_another_preset_is_reused_as_it_is(trained, tmp_path, fits, capsys):
    out = tmp_path / "more.jsonl"
    augment.main(["--dataset", "sample", "--run", str(trained), "--num", "5", "--out", str(out)])
    assert len(read_dialogs(out)) == 5
    assert "5 dialogs kept" in capsys.readouterr().err
    assert not fits


def test_a_run_of_this_preset_is_resumed_with_its_own_seed(trained, sample, tmp_path, fits):
    run = shutil.copytree(trained, tmp_path / "run")
    training.ensure_trained(sample, run, model="vhda", preset="tiny", steps=None, seed=9)
    assert fits[0]["settings"]["seed"] == read_manifest(run).training.seed


def test_a_run_of_other_data_or_another_model_is_refused(trained, sample, tmp_path, capsys):
    write_dialogs(sample.train[:20], tmp_path / "few.jsonl")
    common = ["--run", str(trained), "--out", str(tmp_path / "more.jsonl")]
    for flags, message in [
        (["--dataset", str(tmp_path / "few.jsonl")], "other dialogs"),
        (["--dataset", "sample", "--method", "vhda-paper"], "is a run of vhda"),
        (["--dataset", "sample", "--out", str(trained / "metrics.jsonl")], "would overwrite"),
    ]:
        with pytest.raises(SystemExit, match=r"^2$"):
            augment.main(common + flags)
        assert message in capsys.readouterr().err
