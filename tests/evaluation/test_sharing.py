"""Several commands on one experiment's folder, as the tasks of a Slurm array are."""

import json
import os
import signal
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.faults.processes import Job
from vhda_jax.core.errors import UserError
from vhda_jax.corpus import load_corpus
from vhda_jax.evaluation import Plan, run_experiment
from vhda_jax.evaluation.experiment import jobs, runner
from vhda_jax.evaluation.experiment.board import Board
from vhda_jax.evaluation.experiment.recipe import recipe_of

PLAN = Plan(
    methods=("duplicate",), trackers=("gce",), sets=2, seeds=2, baseline_runs=3, fraction=0.2, num=5
)


def task(argv):
    """Its trackers note who trains them, and wait for the file `go`."""
    root = Path(argv[0])

    def track(corpus, folder, **options):
        with (root / "trained").open("a") as log:
            print(os.getpid(), folder, file=log)
        print("training", flush=True)
        while not (root / "go").exists():
            time.sleep(0.01)
        return {"test": dict.fromkeys(jobs.METRICS, 0.5 + options["seed"] % 100 / 1e4)}

    jobs.track, runner._SECONDS_BETWEEN_LOOKS = track, 0.02
    results = run_experiment(load_corpus("sample"), root / "out", plan=PLAN, workers=1)
    print(f"{len(results.runs)} runs")


def test_commands_share_the_jobs_and_take_over_from_one_that_is_killed(tmp_path):
    tasks = [Job(task, [tmp_path]) for _ in range(3)]
    try:
        for each in tasks:
            each.wait_for("training")
        tasks[0].send(signal.SIGKILL)
        tasks[0].result()
        (tmp_path / "go").touch()
        for status, printed in (each.result() for each in tasks[1:]):
            assert (status, printed.splitlines()[-1]) == (0, "7 runs")
    finally:
        for each in tasks:
            each.close()
    lines = (tmp_path / "trained").read_text().splitlines()
    who, what = zip(*(line.split(maxsplit=1) for line in lines), strict=True)
    assert (len(set(who)), len(set(what)), len(what)) == (3, 7, 8)
    assert len(json.loads((tmp_path / "out" / "results.json").read_text())["runs"]) == 7


def test_another_recipe_is_refused_as_soon_as_a_job_is_taken(sample, tmp_path):
    def board(plan):
        return closing(Board(tmp_path, recipe_of(jobs.set_up(sample, tmp_path, plan))))

    with board(PLAN) as first, board(replace(PLAN, num=6)) as second:
        assert first.take(jobs.jobs_of(PLAN))
        with pytest.raises(UserError, match="num was 5 and is now 6"):
            second.take(jobs.jobs_of(PLAN))
