"""The protocol, with stand-ins for training. `tests/run/test_experiment.py` trains for real."""

import json
import logging
import os
from collections import Counter
from concurrent.futures import Future
from dataclasses import replace

import msgspec
import pytest

from run import curve
from run.__main__ import main
from tests.report.svg import lines_of
from vhda_jax.core.errors import UserError
from vhda_jax.corpus import read_dialogs
from vhda_jax.corpus.dialog import user_turns
from vhda_jax.evaluation import Plan, run_experiment
from vhda_jax.evaluation.experiment import jobs, recipe, runner
from vhda_jax.evaluation.experiment.curve import real_dialogs_for, run_curve
from vhda_jax.evaluation.experiment.jobs import METRICS, jobs_of
from vhda_jax.evaluation.experiment.plan import subset_of
from vhda_jax.report.plots import Line
from vhda_jax.trackers import classifier

PLAN = Plan(
    methods=("duplicate",), trackers=("gce",), sets=2, seeds=2, baseline_runs=3, fraction=0.2, num=5
)


@pytest.fixture
def calls(monkeypatch):
    """Of a tracker that gains 20 points from any extra dialogs."""
    made = []

    def track(corpus, folder, **options):
        made.append({"corpus": corpus, "folder": folder, **options})
        score = 0.5 + 0.2 * bool(options["extra"]) + options["seed"] % 100 / 1e4
        return dict.fromkeys(("validation", "test"), dict.fromkeys(METRICS, score))

    monkeypatch.setattr(jobs, "track", track)
    return made


@pytest.fixture
def go(sample, tmp_path, calls):
    def go(corpus=sample, **changes):
        return run_experiment(corpus, tmp_path, plan=replace(PLAN, **changes), workers=1)

    return go


def test_every_arm_has_one_recipe_and_every_run_is_listed(go, calls, sample, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "vhda_jax"):
        go(subset_seed=(4, 5, 6))
    assert caplog.messages[0] == "27 of 27 jobs to do."
    assert caplog.messages[-1].endswith("0 jobs left.")
    assert len({call["seed"] for call in calls}) == len(calls) == 3 * (3 + 2 * 2)
    assert len({(call["steps"], call["preset"]) for call in calls}) == 1
    assert len({call["corpus"].train for call in calls}) == 3
    for call in calls:
        seen = call["corpus"]
        assert (len(seen.train), len(seen.validation), seen.test) == (28, 4, sample.test)
        # The users' turns, since the phone numbers that the system gives are made up.
        real = {tuple(user_turns([d])) for d in seen.train}
        assert {tuple(user_turns([d])) for d in call["extra"]} <= real
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["format"], len(results["runs"])) == (1, 21)
    assert [each["subset"] for each in results["comparisons"]] == [None, 4, 5, 6]
    last_line = (tmp_path / "results.md").read_text().splitlines()[-1]
    assert last_line.startswith("Use the new dialogs of duplicate")


def test_an_interrupted_experiment_repeats_nothing_and_ends_the_same(go, calls, sample, tmp_path):
    track = jobs.track

    def interrupted(*arguments, **options):
        if len(calls) == 4:
            raise KeyboardInterrupt
        return track(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs, "track", interrupted)
        go()
    resumed = go()
    assert go() == resumed
    assert len({call["folder"] for call in calls}) == len(calls) == 7
    at_once = run_experiment(sample, tmp_path / "other", plan=PLAN, workers=1)
    assert at_once.comparisons == resumed.comparisons


def test_a_later_call_adds_to_the_table(go, calls):
    go(methods=("none",), num=None)
    go()
    results = go(methods=("eda",), trackers=("gce", "rnn"), baseline_runs=4)
    assert len({call["folder"] for call in calls}) == len(calls) == len(results.runs) == 20
    compared = [(each.tracker, each.method) for each in results.comparisons]
    assert compared == [("gce", "duplicate"), ("gce", "eda"), ("rnn", "eda")]


def test_a_method_with_steps_is_set_against_substitution_too(go):
    results = go(methods=("auto", "substitute", "duplicate+waive"), sets=1)
    rivals = {each.method for each in results.comparisons if each.against == "substitute"}
    assert rivals == {"mix", "duplicate+waive"}


def test_other_data_or_another_recipe_is_refused(go, sample):
    go()
    changes = {"num": 6, "fraction": 0.5, "tracker_steps": 7, "split": "validation", "seed": 1}
    for name, value in changes.items():
        with pytest.raises(UserError, match=f"another experiment: .*{name}"):
            go(**{name: value})
    for split in ("train", "validation", "test"):
        with pytest.raises(UserError, match="differ"):
            go(msgspec.structs.replace(sample, **{split: getattr(sample, split)[1:]}))


@pytest.mark.parametrize("fraction", [0.2, 1.0])
def test_scoring_validation_keeps_the_test_split_from_the_tracker(go, calls, sample, fraction):
    assert go(split="validation", fraction=fraction).recipe.scored_dialogs == 20
    assert {call["corpus"].test for call in calls} == {sample.validation if fraction < 1 else ()}


def test_a_failed_generator_is_in_the_table_and_text_stays_text(go, sample, tmp_path, monkeypatch):
    def fit(corpus, folder, **options):
        assert corpus == subset_of(named, 0.2, 0)
        raise UserError("no `<b>luck</b>`\n# today")

    named = msgspec.structs.replace(sample, name="[a](b)")
    monkeypatch.setattr(jobs, "fit", fit)
    results = go(named, methods=("vhda", "duplicate"))
    assert [failure.job for failure in results.failures] == ["subset-0/vhda/generator-0"]
    table = (tmp_path / "results.md").read_text()
    for part in ("| vhda | failed |", "vhda: **failed**", "`` no `<b>luck</b>` # today ``"):
        assert part in table
    assert "`[a](b)`" in table
    with pytest.raises(UserError, match="the generator of subset-0/vhda"):
        go(named, methods=("vhda",), generator_steps=5)


@pytest.fixture
def generators(tmp_path, monkeypatch):
    """The folders that were trained in, and for each method those that were drawn from."""
    trained, drawn = [], {}

    def fit(corpus, folder, **options):
        folder.mkdir(parents=True)
        trained.append(folder.relative_to(tmp_path).as_posix())

    def draw(method, request):
        drawn.setdefault(method.name, set()).add(request.run.relative_to(tmp_path).as_posix())
        return request.train[:2]

    monkeypatch.setattr(jobs, "fit", fit)
    monkeypatch.setattr(jobs, "draw_dialogs", draw)
    return trained, drawn


@pytest.mark.parametrize("per_set", [False, True])
def test_methods_of_one_model_share_its_generators(go, generators, per_set):
    trained, drawn = generators
    go(methods=("vhda+reword", "vhda-paper", "vhda"), generator_per_set=per_set)
    go(methods=("vhda+waive",), generator_per_set=per_set)
    shared = {f"subset-0/vhda+reword/generator-{index}" for index in range(1 + per_set)}
    assert drawn["vhda"] == drawn["vhda+reword"] == drawn["vhda+waive"] == shared
    assert sorted(trained) == sorted(shared | drawn["vhda-paper"])
    assert len(trained) == 2 * len(shared)
    go(methods=("vhda+ignore",), generator_steps=5)
    assert drawn["vhda+ignore"] == {"subset-0/vhda+ignore/generator-0"}


def test_an_arm_that_has_its_own_generator_keeps_it(go, generators, monkeypatch):
    """As in a folder of 0.1.0, which shared none."""
    trained, drawn = generators
    with monkeypatch.context() as patch:
        patch.setattr(runner, "shared_generators", lambda *_: {})
        before = go(methods=("vhda", "vhda+reword"))
    after = go(methods=("vhda", "vhda+reword"), sets=3)
    assert len(trained) == 2
    assert drawn["vhda+reword"] == {"subset-0/vhda+reword/generator-0"}
    assert all(run in after.runs for run in before.runs)


def test_a_shared_generator_fails_for_each_method_until_it_is_trained(
    go, generators, tmp_path, monkeypatch
):
    def refuse(*_, **__):
        raise UserError("No room.")

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "fit", refuse)
        go(methods=("vhda", "vhda+reword"))
    table = (tmp_path / "results.md").read_text()
    assert "| vhda | failed |" in table
    assert "| vhda+reword | failed |" in table
    assert not go(methods=("vhda", "vhda+reword")).failures
    assert len(generators[0]) == 1


def test_a_job_whose_worker_is_killed_is_recorded_and_tried_again(
    go, sample, tmp_path, monkeypatch
):
    def submit(pool, work, job):
        if job.name == "subset-0/duplicate/set-0":
            return original(pool, os._exit, 9)
        (task := Future()).set_result(work(job))
        return task

    original = runner.Pool.submit
    monkeypatch.setattr(runner.Pool, "submit", submit)
    results = run_experiment(sample, tmp_path, plan=PLAN, workers=2)
    assert [each.job for each in results.failures] == ["subset-0/duplicate/set-0"]
    assert "was killed" in results.failures[0].message
    assert len(results.runs) == 3 + 2
    results = go()
    assert (results.failures, len(results.runs)) == ([], 3 + 2 * 2)


def test_a_set_is_what_augment_writes_with_the_same_values_and_ids(calls, sample, tmp_path):
    values, ids, out = tmp_path / "values.json", tmp_path / "ids.txt", tmp_path / "out"
    values.write_text('{"bike": ["quadricycle", "velomobile", "rickshaw"]}')
    ids.write_text("\n".join(dialog.id for dialog in sample.train[:12]))
    shared = f"--dataset sample --values {values} --ids {ids} --num 40 --no-report"
    main(f"experiment {shared} --out {out} --methods recombine --sets 1 --workers 1".split())
    assert {call["corpus"].train for call in calls} == {sample.train[:12]}
    seed = recipe.read_outcomes(out)["subset-0/recombine/set-0"].job.seed
    main(f"augment {shared} --out {tmp_path}/new.jsonl --method recombine --seed {seed}".split())
    drawn = read_dialogs(out / "subset-0/recombine/set-0/dialogs.jsonl")
    said = [[(turn.text, turn.acts) for turn in dialog.turns] for dialog in drawn]
    written = read_dialogs(tmp_path / "new.jsonl")
    assert said == [[(turn.text, turn.acts) for turn in dialog.turns] for dialog in written]
    assert "velomobile" in str(said)


def test_generators_come_first_one_for_each_subset_or_set():
    plan = Plan(methods=("eda", "vhda"), fraction=0.1, subset_seed=(0, 1))
    assert [job.kind for job in jobs_of(plan, ())][:3] == ["generator", "generator", "set"]
    each = jobs_of(replace(plan, generator_per_set=True), ())
    assert [job.seed for job in each if job.kind == "generator"] == [0, 1, 2] * 2


def test_a_smaller_cut_lies_within_a_larger(sample):
    assert set(subset_of(sample, 0.1, 3).train) < set(subset_of(sample, 0.5, 3).train)
    assert subset_of(sample, 1.0, 3).train == sample.train


@pytest.mark.parametrize(
    "changes",
    [
        {"methods": ("magic",)},
        {"trackers": ("magic",)},
        {"trackers": ()},
        {"sets": 0},
        {"fraction": 0.0},
        {"fraction": 1.0, "subset_seed": (0, 1)},
        {"ratio": 2.0},
    ],
)
def test_a_bad_plan_writes_nothing(go, tmp_path, changes):
    with pytest.raises(UserError):
        go(**changes)
    assert not any(tmp_path.iterdir())


def test_a_folder_in_other_use_is_refused(go, tmp_path):
    (tmp_path / "results.md").write_text("mine")
    with pytest.raises(UserError, match="is no experiment"):
        go()


@pytest.mark.parametrize(
    "files",
    [
        {"experiment.json": '{"mine": 1}'},
        {"experiment.json": '{"format": 1}'},
        {"experiment.json": '{"format": 2}'},
        {"experiment.json": "notes", ".lock": ""},
        {".lock": "", "results.md": "mine"},
    ],
)
def test_files_that_only_have_our_names_are_left_alone(go, tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UserError):
        go()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize("lookup", ["named_preset", "preset"])
@pytest.mark.parametrize(("part", "field"), [(0, "word_size"), (1, "batch_size")])
def test_a_preset_that_an_upgrade_changed_is_refused(go, monkeypatch, lookup, part, field):
    def fit(*_, **__):
        raise UserError("not trained")

    def upgraded(*arguments, **options):
        settings = list(original(*arguments, **options))
        settings[part] = replace(settings[part], **{field: 7})
        return settings

    original = getattr(recipe, lookup)
    monkeypatch.setattr(jobs, "fit", fit)
    for method in ("vhda", "vhda", "none"):
        go(methods=(method,), baseline_runs=1)
    monkeypatch.setattr(recipe, lookup, upgraded)
    with pytest.raises(UserError, match=f"{field} of the preset small .* is now 7"):
        go(methods=("vhda",))


def test_a_curve_has_as_many_runs_at_every_size(calls, tmp_path, capsys):
    flags = ["--dataset", "sample", "--methods", "duplicate", "--workers", "1", "--num", "4"]
    curve.main([*flags, "--out", str(tmp_path)])
    sizes = Counter(len(call["corpus"].train) for call in calls)
    assert sizes == {7: 6, 14: 6, 35: 6, 140: 6}
    assert "| gce | 7 real | 14 real | 35 real | 140 real |" in capsys.readouterr().out
    assert sum(map(len, lines_of((tmp_path / "curve.svg").read_bytes()).values())) == 8


def test_a_curve_passes_its_encoder_on(calls, tmp_path, encoder_folder):
    flags = "--dataset sample --methods duplicate --workers 1 --sizes 7 --subsets 1 --tracker span"
    curve.main([*flags.split(), "--encoder", str(encoder_folder), "--out", str(tmp_path)])
    assert {call["encoder"] for call in calls} == {str(encoder_folder)}


def test_a_curve_keeps_its_sizes_and_its_data_and_tells_of_failures(
    calls, sample, tmp_path, monkeypatch
):
    def refuse(*_):
        raise UserError("No dialogs.")

    run_curve(sample, tmp_path, [14], PLAN, 1)
    monkeypatch.setattr(jobs, "draw_dialogs", refuse)
    table, failed = run_curve(sample, tmp_path, [7], PLAN, 1)
    assert failed == 2
    assert "| gce | 7 real | 14 real |" in table
    assert "for 7 leave out 2 failed jobs" in table
    calls.clear()
    with pytest.raises(UserError, match="differ"):
        run_curve(msgspec.structs.replace(sample, train=sample.train[::-1]), tmp_path, [3], PLAN, 1)
    assert not calls


@pytest.mark.parametrize("command", ["experiment --sets 1 --seeds 1", "curve --sizes 7"])
def test_a_failed_job_gives_exit_status_1_after_the_results(
    command, calls, tmp_path, monkeypatch, capsys
):
    def refuse(*_):
        raise UserError("No dialogs.")

    flags = [*command.split(), "--dataset", "sample", "--out", str(tmp_path), "--workers", "1"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"^1$"):
        patch.setattr(jobs, "draw_dialogs", refuse)
        main([*flags, "--methods", "eda"])
    assert capsys.readouterr().out == (tmp_path / "results.md").read_text()
    main([*flags, "--methods", "duplicate", "--num", "140"])  # A method given up is no failure.


def test_an_experiment_that_goes_on_loses_its_old_report(calls, tmp_path):
    flags = f"experiment --dataset sample --out {tmp_path} --workers 1 --sets 1 --num 5 --methods"
    for more, stays in (("eda", True), ("eda --no-report", True), ("duplicate --no-report", False)):
        main(f"{flags} {more}".split())
        assert (tmp_path / "report.html").exists() == stays


def test_no_arm_trains_on_a_scored_dialog(sample, tmp_path, monkeypatch):
    trained = []

    def examples(dialogs, _):
        trained.append(dialogs)
        raise UserError("That will do.")

    monkeypatch.setattr(classifier, "training_examples", examples)
    monkeypatch.setattr(jobs, "draw_dialogs", lambda *_: sample.test + sample.train[:5])
    plan = replace(PLAN, methods=("duplicate", "substitute", "recombine"), sets=1, seeds=1)
    do = jobs.set_up(sample, tmp_path, plan).run
    for job in jobs_of(plan, ()):
        do(job)
    assert sorted(map(len, trained)) == [28] * 3 + [28 + 5] * 3


def test_what_an_accuracy_is_worth_in_real_dialogs():
    def accuracy(size):
        return 100 - 200 / size**0.5

    baseline = Line([10, 100, 400], [accuracy(size) for size in (10, 100, 400)])
    for size in (10, 37, 250, 400):
        assert real_dialogs_for(accuracy(size), baseline) == pytest.approx(size)
    assert real_dialogs_for(accuracy(401), baseline) is None
