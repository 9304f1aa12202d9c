import json
import math
import re
import shutil
from dataclasses import replace

import pytest

from dvam_jax import Texts, fit, load_run, training
from dvam_jax import evaluate as evaluate_run
from dvam_jax import generate as sentences
from dvam_jax.config import MODELS
from run import ablate_text, augment, benchmark, compare_text, evaluate, generate, train
from tests.dvam.toys import SENTENCES, SETTINGS
from tests.report.svg import lines_of, plots_in, texts_of
from vhda_jax import UserError
from vhda_jax.training.checkpoints import fingerprint
from vhda_jax.training.history import read_rows

SET = ["--set", *(f"{name}={value}" for name, value in SETTINGS.items())]


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    path = tmp_path_factory.mktemp("texts") / "mine.txt"
    path.write_text("\n".join(SENTENCES), "utf-8")
    return path


def train_into(folder, mine, *more):
    flags = ["--dataset", mine, "--model", "dvam", "--preset", "tiny", "--steps", 120, *SET]
    train.main([*map(str, [*flags, "--out", folder, *more])])


@pytest.fixture(scope="module")
def run(mine):
    train_into(mine.parent / "first", mine, "--no-report")
    return (mine.parent / "first").rename(mine.parent / "moved")


def test_evaluation_gives_a_bound_and_leaves_the_book_alone(run, capsys):
    loaded = load_run(run)
    before = fingerprint(loaded.params)
    evaluate.main(["--run", str(run)])
    found = json.loads(capsys.readouterr().out)
    assert evaluate_run(loaded) == evaluate_run(loaded, seed=1) == found
    assert fingerprint(loaded.params) == fingerprint(load_run(run).params) == before
    # Validation saw the stored book too, and stage two the codes that it gives.
    for stage, term in ((run, "rec"), (run / "prior", "kl")):
        best = min(read_rows(stage), key=lambda row: row.validation["loss"])
        assert found[term] == pytest.approx(best.validation[term])
    nats = (found["rec"] + found["kl"]) * found["sentences"]
    assert found["ppl"] == pytest.approx(math.exp(nats / found["tokens"]))
    assert found["rec"] < 4 < found["kl"]
    assert found["codes_in_use"] > 4


def test_dvam_takes_the_likeliest_words_of_sampled_codes_unless_told(run, capsys):
    def lines(*flags):
        generate.main(["--run", str(run), "--num", "40", *flags])
        return capsys.readouterr().out.splitlines()

    assert lines() == lines("--decoding", "greedy") == list(sentences(load_run(run), 40))
    assert lines() != lines("--decoding", "sample")
    assert len(set(lines())) > 5


def test_generate_writes_exactly_num_sentences_of_known_words(run, tmp_path):
    def lines(num, seed):
        generate.main([*map(str, ["--run", run, "--num", num, "--seed", seed, "--out", out])])
        return out.read_text("utf-8").splitlines()

    out = tmp_path / "new.txt"
    many = lines(70, 0)
    assert len(many) == 70
    assert lines(5, 0) == many[:5] != lines(5, 1)
    assert {word for line in many for word in line.split(" ")} <= {*" ".join(SENTENCES).split()}
    # Words drawn blindly would make about four. So short a run gets few whole sentences right.
    openings = {tuple(sentence.split()[:2]) for sentence in SENTENCES}
    assert sum(tuple(line.split()[:2]) in openings for line in many) > 12


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        (generate, "--run RUN --num 1 --out MINE", "would overwrite"),
        (generate, "--run RUN --num 1 --out RUN/prior/metrics.jsonl", "would overwrite"),
        (generate, "--run RUN --num 0", "must be at least 1"),
        (generate, "--run RUN", "Give --num"),
        (generate, "--run RUN --num 1 --format csv", "plain lines"),
        (evaluate, "--run RUN --split test", "has no test split"),
        (train, "--dataset MINE --model lm --out RUN", "model was dvam and is now lm"),
        (train, "--dataset sample --out RUN", "dvam, which writes no dialogs"),
        (augment, "--dataset sample --run RUN --out MINE.jsonl", "which writes no dialogs"),
        (train, "--dataset MINE --model lm --variant cyclic", "--variant is for"),
        (train, "--dataset MINE --model lm --set free_bits=1", "vae alone"),
        (train, "--dataset MINE --model dvam --set prior=gru", "wrong type"),
        (compare_text, "--dataset MINE --out RUN --models dvm", "no text model 'dvm'"),
        (compare_text, "--dataset MINE --out RUN --split test", "has no test split"),
        (ablate_text, "--dataset MINE --out RUN", "is no ablation"),
    ],
)
def test_mistakes_get_a_message(run, mine, command, flags, message, capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        command.main([f.replace("RUN", str(run)).replace("MINE", str(mine)) for f in flags.split()])
    assert message in capsys.readouterr().err


def test_a_test_split_can_be_added_and_corrected(tmp_path, monkeypatch):
    monkeypatch.setattr(training._Stages, "run", lambda _: None)
    for given, stored in (([], None), (["a"], ["a"]), (["b"], ["b"]), ([], ["b"])):
        fit(Texts("mine", SENTENCES, test=given), tmp_path, model="lm", preset="tiny")
        assert json.loads((tmp_path / "sentences.json").read_text("utf-8")).get("test") == stored


def test_a_prior_of_other_weights_is_refused(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "prior" / "fitted-to.json").write_text('"other"')
    with pytest.raises(UserError, match="has no prior for the weights"):
        load_run(copy)


@pytest.mark.slow
def test_reconstructions_the_report_and_a_longer_run(run, mine, tmp_path, capsys):
    generate.main(["--run", str(run), "--reconstruct", str(mine)])
    pairs = zip(capsys.readouterr().out.splitlines(), SENTENCES, strict=True)
    assert sum(written == given for written, given in pairs) > 25
    copy = shutil.copytree(run, tmp_path / "copy")
    train_into(copy, mine, "--steps", 180)
    assert [read_rows(stage)[-1].step for stage in (copy, copy / "prior")] == [180, 180]
    assert load_run(copy).step > 120
    page = (copy / "report.html").read_text("utf-8")
    assert (page.count("<li "), page.count('class="usage"'), page.count('class="attention"')) == (
        20,
        1,
        3,
    )
    assert "&lt;b&gt;Bo" in page
    assert "<b>Bo" not in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "more_cards"),
    [
        ("lm", []),
        ("vae", ["KL", "Active units"]),
        ("gvam", ["KL"]),
        ("dvam", ["KL", "Codes in use"]),
    ],
)
def test_each_kind_of_model_gets_a_report_of_its_own_figures(model, more_cards, mine, tmp_path):
    train_into(tmp_path, mine, "--model", model, "--steps", 5)
    page = (tmp_path / "report.html").read_text("utf-8")
    cards = re.findall(r'class="card"><span>(.*?)</span>', page)
    assert cards == ["Perplexity on validation", "Rec", *more_cards]


PLATEAU = {"decay": "plateau", "patience": 1, "batch_size": 16, "learning_rate": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "more"), [("dvam", {}), ("vae-pretrained", {}), ("vae-lagging", PLATEAU)]
)
def test_a_run_stopped_in_every_stage_equals_an_unbroken_one(model, more, tmp_path, monkeypatch):
    def go(name):
        settings = SETTINGS | {"validate_every": 5, "pretraining": 0.5 * ("pre" in model)} | more
        how = {"model": model, "preset": "tiny", "steps": 90 if more else 24, "settings": settings}
        fit(Texts("mine", SENTENCES), tmp_path / name, **how)

    def breaking_once(task, config, folder, **options):
        def batch(step):
            if step == options["steps"] - 3 and folder not in broken:
                raise InterruptedError(folder)
            return task.batch(step)

        whole(replace(task, batch=batch), config, folder, **options)

    go("whole")
    whole, broken = training.train, set()
    monkeypatch.setattr(training, "train", breaking_once)
    for _ in range(1 if more else 2):
        with pytest.raises(InterruptedError) as stopped:
            go("broken")
        broken.update(stopped.value.args)
    go("broken")
    runs = (load_run(tmp_path / name, checkpoint="latest") for name in ("whole", "broken"))
    assert len({fingerprint(each.params) for each in runs}) == 1


@pytest.mark.slow
def test_the_paper_preset_halves_its_rate_five_times_and_stops(tmp_path, caplog):
    texts = Texts("apart", ["a b"] * 4 + ["c"], ["b a"])
    with caplog.at_level("INFO"):
        fit(texts, tmp_path, model="lm", preset="paper", settings={"hidden_size": 8})
    assert sum("at half the rate" in message for message in caplog.messages) == 5
    assert 20 < read_rows(tmp_path)[-1].step < 100
    best, latest = (load_run(tmp_path, checkpoint=which) for which in ("best", "latest"))
    assert fingerprint(best.params) == fingerprint(latest.params)


@pytest.mark.slow
def test_the_table_has_every_model_and_is_not_made_twice(mine, tmp_path, capsys):
    flags = ["--dataset", str(mine), "--out", str(tmp_path), "--preset", "tiny", "--steps", "60"]
    flags += ["--num", "20", "--samples", "2", *SET]
    compare_text.main(flags)
    table = capsys.readouterr().out
    rows = json.loads((tmp_path / "results.json").read_text())["models"]
    assert (*rows,) == MODELS
    assert rows["lm"]["kl"] == 0 < min(rows[model]["kl"] for model in MODELS[1:])
    assert rows["vae"]["kl"] < rows["vae-pretrained"]["kl"]
    assert all(row["samples"]["sentences"] == 20 for row in rows.values())
    assert rows["lm"]["samples"]["ppl"] < 10
    compare_text.main([*flags, "--models", "gvam"])
    again = capsys.readouterr()
    assert "Scoring" not in again.err
    assert again.out == table == (tmp_path / "results.md").read_text()
    assert [rows[model]["all_steps"] for model in ("lm", "vae-pretrained", "dvam")] == [60, 75, 120]


@pytest.mark.slow
def test_the_ablations_share_their_default_run(mine, tmp_path):
    flags = ["--dataset", str(mine), "--out", str(tmp_path), "--preset", "tiny", "--steps", "5"]
    ablate_text.main([*flags, "--codes", "2", "16", "--commitment", "5", "--latent-size", *SET])
    assert sorted(path.parent.name for path in tmp_path.glob("*/run.json")) == [
        "codes-2",
        "default",
    ]
    assert sum(map(len, lines_of((tmp_path / "codes.svg").read_bytes()).values())) == 8
    plots = plots_in((tmp_path / "report.html").read_text())
    assert ["only 5 steps" in " ".join(texts_of(plot)) for plot in plots] == [True] * 2
    whole = (tmp_path / "results.md").read_text()
    ablate_text.main([*flags, "--codes", "16", "--commitment", "--latent-size", *SET])
    assert (tmp_path / "results.md").read_text() == whole


@pytest.mark.slow
def test_the_benchmark_times_a_text_model_on_sentences(mine, capsys):
    flags = ["--presets", "tiny", "--repeats", "1", "--precisions", "bfloat16", "--json"]
    benchmark.main(["--dataset", str(mine), *flags])
    [speed] = json.loads(capsys.readouterr().out)
    assert speed["work"] == "Text model dvam, tiny, bfloat16"
    assert speed["rate"]["median"] > 0
