"""No command draws on a dialog that another one scores. Nothing here is trained."""

import pytest
from msgspec.structs import replace

from vhda_jax.augment import augment, fit, fitting, methods
from vhda_jax.corpus import Corpus
from vhda_jax.corpus.loading import hold_out
from vhda_jax.evaluation import Plan
from vhda_jax.evaluation.experiment.setting import settle
from vhda_jax.trackers import track, tracking
from vhda_jax.trackers.copies import warn_of_copies


class Reached(Exception):
    pass


def stop(*arguments):
    raise Reached(*arguments)


@pytest.fixture
def lone(sample):
    return Corpus("mine", sample.train[:30], ontology=sample.ontology)


@pytest.mark.parametrize("seed", [0, 7])
def test_every_command_holds_out_the_same_dialogs(lone, seed, tmp_path, monkeypatch):
    held = hold_out(lone)
    assert settle(lone, tmp_path, Plan(seed=seed)).corpus == held
    monkeypatch.setattr(fitting, "prepare", stop)
    monkeypatch.setattr(tracking, "warn_of_copies", stop)
    for command in (fit, track):
        with pytest.raises(Reached) as reached:
            command(lone, tmp_path, settings={"seed": seed})
        assert reached.value.args[0] == held
    monkeypatch.setattr(methods, "ensure_trained", lambda *_, **__: None)
    monkeypatch.setattr(methods, "draw_dialogs", lambda _, request: request)
    for method in methods.METHODS:
        request = augment(lone, method=method.name, ratio=2, seed=seed)
        assert (request.train, request.num) == (held.train, 54)


@pytest.mark.parametrize("method", ["duplicate", "substitute"])
@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_copies_of_scored_dialogs_are_warned_of(sample, method, split, caplog):
    source = replace(sample, train=getattr(sample, split)[:10])
    warn_of_copies(sample, list(augment(source, method=method)))
    assert len(caplog.messages) == (split != "train")
    assert all(f"{split} dialogs" in message for message in caplog.messages)


def test_real_dialogs_are_not_taken_for_copies(real_woz2, caplog):
    warn_of_copies(replace(real_woz2, train=()), real_woz2.train)
    assert not caplog.messages
