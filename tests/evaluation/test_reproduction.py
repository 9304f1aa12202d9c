import json
import math
from collections import Counter
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest

from run import reproduce
from tests.report.svg import lines_of
from vhda_jax.core.errors import UserError
from vhda_jax.corpus import Act
from vhda_jax.evaluation import measures, reproduction
from vhda_jax.model.turn import Steering
from vhda_jax.report.quality import dialog_quality
from vhda_jax.training.history import Row, write_rows


def test_rouge_l_against_enumeration():
    def subsequences(text):
        return {each for size in range(len(text) + 1) for each in combinations(text, size)}

    texts = [text for size in range(1, 5) for text in product("abc", repeat=size)]
    for first, second in product(texts, texts[::3]):
        longest = max(map(len, subsequences(first) & subsequences(second)))
        assert measures.rouge_l(first, second) == 2 * longest / (len(first) + len(second))


def test_the_entropies_have_their_logarithm():
    assert measures.act_entropy([[Act("a"), Act("b")], [Act("c")], [Act("d")]]) == pytest.approx(2)
    bits = measures.word_entropy(["a", "new"], Counter(a=3, b=2))
    assert bits == pytest.approx(-(math.log2(4 / 8) + math.log2(1 / 8)) / 2)


def test_the_set_that_is_held_to_a_goal_is_the_likeliest_that_obeys():
    rng, sets = np.random.default_rng(0), np.array([*product((False, True), repeat=5)])
    for _ in range(100):
        odds, allowed = rng.normal(size=5), rng.random(5) < 0.7
        due = allowed & (rng.random(5) < 0.4)
        obeying = sets[~(sets & ~allowed).any(1) & ((sets & due).any(1) | ~due.any())]
        chosen = measures.held_to(Steering(None, allowed, due), odds)
        assert (chosen == obeying[(obeying @ odds).argmax()]).all()


def test_each_variant_is_measured_once_and_a_second_call_repeats_nothing(
    sample, tmp_path, monkeypatch, capsys
):
    trained, scored, loaded = {}, [], Counter()

    def fit(corpus, folder, **options):
        trained[folder.parent.name] = options
        write_rows(folder, [Row(n, 0, {}, {"kl_conversation": 3 / n, "mi": 1}) for n in (1, 2)])

    def track(corpus, folder, *, extra, seed, **_):
        return {"test": {"joint_goal": 0.5 + 0.1 * bool(extra) + seed / 100, "request": 1}}

    def measure(run, dialogs, seed):
        scored.append(dialogs)
        if len(scored) == 1:
            raise UserError("It wrote nothing.")
        return {"rouge_l": 0.5, "act_accuracy": 0.25}

    run = SimpleNamespace(prepared=SimpleNamespace(corpus=sample))
    monkeypatch.setattr(reproduction, "fit", fit)
    monkeypatch.setattr(reproduction, "track", track)
    monkeypatch.setattr(reproduction, "load_run", lambda path, **_: loaded.update([path]) or run)
    monkeypatch.setattr(reproduction, "generate", lambda *_, **__: sample.train[:2])
    monkeypatch.setattr(reproduction.jax, "clear_caches", lambda: None)
    monkeypatch.setattr(reproduction.Reproduction, "_latent", lambda *_: {"kl": 1.0})
    monkeypatch.setattr(measures, "language", measure)
    monkeypatch.setattr(measures, "simulation", measure)
    flags = ["--dataset", "sample", "--out", str(tmp_path), "--runs", "2"]
    with pytest.raises(SystemExit, match=r"^1$"):
        reproduce.main(flags)
    assert set(loaded.values()) == {1}
    assert "| VHCR (1 of 2 failed) | 0.500 |" in capsys.readouterr().out
    for _ in range(2):
        reproduce.main(flags)
        assert scored == [sample.test] * 13
    assert len({json.dumps(options) for options in trained.values()}) == len(trained) == 11
    assert {options["steps"] for options in trained.values()} == {None}
    labels = dialog_quality(sample.train[:2], sample)
    cells = (f"{labels[name]:.2f} ± 0.00" for name in ("informs_per_dialog", "inform_in_text"))
    row = f"| VHDA without goals | {' | '.join(cells)} | 60.5 ± 0.7 | 100.0 ± 0.0 |"
    assert row in capsys.readouterr().out
    assert len(lines_of((tmp_path / "figure-2.svg").read_bytes())) == 8 * 3
    whole = (tmp_path / "results.md").read_text()
    assert whole.startswith("The test split.")
    assert "test split" not in (tmp_path / "figure-2.svg").read_text()  # It is of validation.
    reproduce.main([*flags, "--tables", "4"])
    assert capsys.readouterr().out == whole
    reproduce.main([*flags, "--tables", "3", "--dropouts", "0", "hierarchical"])
    assert capsys.readouterr().out.count("| Dropout ") == 4
    for more, cause in (("--steps 5", "steps was None"), ("--set mi_weight=2", "cannot be set")):
        with pytest.raises(SystemExit, match=r"^2$"):
            reproduce.main([*flags, *more.split()])
        assert cause in capsys.readouterr().err
