"""Find out whether synthetic dialogs give a better tracker, by repeated runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import tyro

from run._cli import exit_if_failed, run_command
from run._flags import InputFlags
from run._jax import use_compilation_cache
from vhda_jax.core.chat import Server
from vhda_jax.evaluation import Plan


@dataclass(frozen=True, kw_only=True)
class Arguments(Plan):
    """Train trackers with and without each method's dialogs, and compare them.

    Run again, it resumes; with more methods, trackers, subsets or runs, it adds them. Commands that
    run at once share the jobs. If a job fails, the rest go on, and the exit status is 1.

    Example: python -m run.experiment --dataset woz2 --out runs/tenth --fraction 0.1 --num 600
    """

    dataset: str
    """A registered name (sample, woz2), a file or a folder."""
    out: Path
    """The folder for the runs, results.json, results.md and report.html."""
    domain: str | None = None
    """Of a multi-domain corpus, use only the dialogs that are about this domain alone."""
    workers: int | None = None
    """Jobs at a time; by default one for each core or GPU, or one in all on a TPU."""
    report: bool = True
    """Leave report.html, with the gains, the verdicts and each method's dialogs."""
    server: tyro.conf.OmitArgPrefixes[Server] = field(default_factory=Server)
    inputs: tyro.conf.OmitArgPrefixes[InputFlags] = field(default_factory=InputFlags)


def command(arguments: Arguments) -> None:
    from vhda_jax.corpus.loading import hold_out

    corpus = hold_out(arguments.inputs.load(arguments.dataset, arguments.domain))

    from vhda_jax.evaluation import run_experiment
    from vhda_jax.evaluation.experiment.report import markdown
    from vhda_jax.evaluation.experiment.runner import failed_jobs

    use_compilation_cache()
    # A plain Plan, since the workers cannot count on importing this module's classes.
    plan = Plan(**{each.name: getattr(arguments, each.name) for each in fields(Plan)})
    results = run_experiment(corpus, arguments.out, plan=plan, workers=arguments.workers)
    print(markdown(results), end="")
    if arguments.report:
        from vhda_jax.evaluation.experiment.report import write_experiment_report

        write_experiment_report(results, corpus, arguments.out, plan)
    exit_if_failed(failed_jobs(results, plan))


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
