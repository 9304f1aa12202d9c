import pytest

from run import experiment, track, train
from vhda_jax.corpus import Act, Dialog, Turn, write_dialogs


class ReachedError(Exception):
    pass


def about(domain, number):
    acts = (Act("inform", f"{domain}-area", "north"),)
    return Dialog(f"{domain}{number}", (Turn("user", f"North {number}", acts, acts),))


@pytest.mark.parametrize(
    ("command", "work"),
    [(train, "augment.fit"), (track, "trackers.track"), (experiment, "evaluation.run_experiment")],
)
def test_the_work_gets_only_the_domains_dialogs(command, work, tmp_path, monkeypatch):
    def stop(corpus, *_, **__):
        raise ReachedError(corpus)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(f"vhda_jax.{work}", stop)
    write_dialogs([about(each, n) for each in ("hotel", "taxi") for n in (1, 2)], "mine.jsonl")
    with pytest.raises(ReachedError) as caught:
        command.main(["--dataset", "mine.jsonl", "--domain", "hotel", "--out", "out"])
    (corpus,) = caught.value.args
    assert corpus.name == "mine-hotel"
    assert {each.id for each in corpus.train + corpus.validation} == {"hotel1", "hotel2"}


@pytest.mark.parametrize("format", ["native", "multiwoz22", "convlab"])
def test_extra_dialogs_are_chosen_alike(format, tmp_path, monkeypatch, capsys):
    def stop(*_, extra, **__):
        raise ReachedError(extra)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vhda_jax.trackers.track", stop)
    write_dialogs([about("hotel", 1), about("train", 2)], "mine.jsonl")
    write_dialogs([about("taxi", 3), about("hotel", 4)], "more.json", format=format)
    flags = ["--dataset", "mine.jsonl", "--extra", "more.json", "--out", "out", "--domain"]
    with pytest.raises(ReachedError) as caught:
        track.main([*flags, "hotel"])
    assert [dialog.turns[0].text for dialog in caught.value.args[0]] == ["North 4"]
    assert "left out 1 of 2 dialogs" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        track.main([*flags, "train"])
    assert 'more.json: no dialog is about "train" alone' in capsys.readouterr().err
