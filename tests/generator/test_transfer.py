import json
import shutil

import chex
import msgspec
import numpy as np
import pytest

from run import train
from vhda_jax import UserError
from vhda_jax.augment import fit, load_run, prepare
from vhda_jax.corpus import load_corpus
from vhda_jax.corpus.loading import hold_out
from vhda_jax.generator.training import ensure_trained
from vhda_jax.generator.transfer import transferred


@pytest.fixture(scope="module")
def other():
    return hold_out(load_corpus("sample-catering"))


def test_a_known_word_keeps_its_rows_and_every_other_weight_is_copied(trained, other):
    source = load_run(trained)
    prepared = prepare(other, source.prepared.config)
    params, old = transferred(trained, prepared, 0).weights, source.prepared.vocabulary
    new = prepared.vocabulary
    shared = set(new.tokens[: new.spoken]) & set(old.tokens[: old.spoken])
    assert 50 < len(shared) < new.spoken
    for part, name in (("encoders", "words"), ("words", "bias")):
        rows, before = params[part].pop(name), np.asarray(source.params[part].pop(name))
        for token in shared:
            assert np.all(rows[new.tokens.index(token)] == before[old.tokens.index(token)])
        if rows.ndim == 2:
            assert len(np.unique(rows, axis=0)) == len(new.tokens)
    chex.assert_trees_all_equal(params, source.params)


def test_the_command_starts_from_them_and_resumes_only_with_them(trained, other, tmp_path):
    flags = ["--dataset", "sample-catering", "--preset", "tiny", "--steps", "1", "--no-report"]
    flags += ["--set", "learning_rate=0", "--out", str(tmp_path / "run")]
    train.main([*flags, "--init", str(trained)])
    chex.assert_trees_all_close(
        load_run(tmp_path / "run").params["context"], load_run(trained).params["context"]
    )
    with pytest.raises(UserError, match="pretrained"):
        fit(other, tmp_path / "run", preset="tiny", settings={"learning_rate": 0})
    first = load_run(trained).prepared
    third = msgspec.structs.replace(other, test=first.corpus.train[:3])
    with pytest.raises(UserError, match="3 dialogs of the validation or test"):
        transferred(tmp_path / "run", prepare(third, first.config), 0)


def test_another_network_is_refused_before_anything_is_written(trained, other, tmp_path):
    with pytest.raises(UserError, match="not the one to train"):
        fit(other, tmp_path / "run", init=trained)
    assert not (tmp_path / "run").exists()


def test_a_run_that_learnt_a_held_out_dialog_is_refused(trained, other):
    corpus = msgspec.structs.replace(other, test=load_run(trained).prepared.corpus.train[:2])
    with pytest.raises(UserError, match="2 dialogs of the validation or test"):
        transferred(trained, prepare(corpus, load_run(trained).prepared.config), 0)


@pytest.mark.parametrize("unfinished", ["no row", "short of its steps"])
def test_an_unfinished_run_from_pretrained_weights_is_not_used(
    trained, sample, tmp_path, unfinished
):
    folder = shutil.copytree(trained, tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text()) | {"vectors_sha256": "0"}
    if unfinished == "no row":
        (folder / "metrics.jsonl").unlink()
    else:
        manifest["steps"] += 1
    (folder / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="Resume it with train"):
        ensure_trained(sample, folder, model="vhda", preset="tiny", steps=None, seed=0)
