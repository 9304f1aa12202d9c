"""What an earlier release stored still opens. An archive in `stored/` is never made anew.

Each format's holds a dialog model, a tracker and a DVAM, tiny enough to have learnt their data by
heart. The span tracker's is apart.
"""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

import dvam_jax
import vhda_jax
from dvam_jax import run_folder as text_folder
from vhda_jax.corpus import read_dialogs
from vhda_jax.generator import run_folder as dialog_folder
from vhda_jax.trackers import load_tracker, score, track
from vhda_jax.trackers import training as tracker_folder
from vhda_jax.training.history import read_rows

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(STORED.glob("format-*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("module", [dialog_folder, tracker_folder, text_folder])
def test_every_version_has_an_archive(module):
    for version in range(1, module.FORMAT + 1):
        assert (STORED / f"format-{version}.tar.xz").exists()


def test_the_dialog_model_writes_what_it_learnt(stored):
    run = vhda_jax.load_run(stored / "vhda")
    turns = [turn for dialog in vhda_jax.generate(run, 4) for turn in dialog.turns]
    real = {turn.text for dialog in run.prepared.corpus.train for turn in dialog.turns}
    assert len(real & {turn.text for turn in turns}) >= 3
    values = [(act.value, turn.text.lower()) for turn in turns for act in turn.acts if act.value]
    assert len(values) >= 8
    assert all(value in text for value, text in values if value != "dontcare")


def test_the_tracker_predicts_as_it_did(stored):
    gold = read_dialogs(stored / "vhda" / "corpus" / "test.jsonl")
    then = json.loads((stored / "tracker" / "metrics.json").read_text("utf-8"))["test"]
    now = score(load_tracker(stored / "tracker").predict(gold), gold)
    assert {name: now[name] for name in then} == then


@pytest.mark.parametrize("version", range(1, tracker_folder.FORMAT + 1))
def test_the_span_tracker_predicts_as_it_did(version, tmp_path):
    with tarfile.open(STORED / f"span-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    then = read_dialogs(tmp_path / "span" / "predictions.jsonl")
    assert score(load_tracker(tmp_path / "span").predict(then), then)["joint_goal"] == 1


def test_dvam_scores_as_it_did_and_writes(stored):
    run = dvam_jax.load_run(stored / "dvam")
    figures = dvam_jax.evaluate(run)
    assert (figures["rec"], figures["kl"]) == pytest.approx((0.0115, 8.0915), abs=1e-3)
    assert set(dvam_jax.generate(run, 20)) & set(run.texts.train)


@pytest.mark.parametrize(("name", "module"), [("vhda", dialog_folder), ("dvam", text_folder)])
def test_a_run_from_before_a_setting_existed_is_the_same_run(stored, name, module):
    then = module.read_manifest(stored / name)
    now = msgspec.structs.replace(then, config=replace(then.config))  # With every field set.
    assert module.RUNS._same_run(stored / name, now, None).config == now.config


def as_trained(folder):
    """Without the test split, which has a training dialog that would now be left out."""
    return msgspec.structs.replace(vhda_jax.load_run(folder).prepared.corpus, test=())


@pytest.mark.slow
def test_the_dialog_model_trains_on(stored):
    folder = stored / "vhda"
    then = json.loads((folder / "run.json").read_text("utf-8"))
    corpus = as_trained(folder)
    vhda_jax.fit(corpus, folder, steps=610, settings=then["config"] | then["training"])
    before, after = read_rows(folder)[-2:]
    assert (before.step, after.step) == (600, 610)
    assert after.validation["loss"] < 2 * before.validation["loss"]


@pytest.mark.slow
def test_the_tracker_trains_on(stored):
    folder = stored / "tracker"
    then = json.loads((folder / "tracker.json").read_text("utf-8"))
    corpus = as_trained(stored / "vhda")
    settings, steps = then["config"] | then["training"], then["training"]["max_steps"] + 5
    track(corpus, folder, tracker=then["tracker"], steps=steps, settings=settings)
    assert [row.step for row in read_rows(folder)[-2:]] == [steps - 5, steps]
    assert json.loads((folder / "tracker.json").read_text("utf-8")).keys() >= then.keys()


@pytest.mark.slow
def test_dvam_trains_on(stored):
    folder = stored / "dvam"
    then = json.loads((folder / "run.json").read_text("utf-8"))
    steps, texts = then["steps"] + 5, dvam_jax.load_run(folder).texts
    settings = then["config"] | then["training"] | {"prior_dropout": 0}  # The upgrade step.
    dvam_jax.fit(texts, folder, steps=steps, settings=settings)
    assert read_rows(folder)[-1].step == steps
    assert dvam_jax.evaluate(dvam_jax.load_run(folder))["rec"] < 0.1
    assert json.loads((folder / "run.json").read_text("utf-8")).keys() == then.keys()
