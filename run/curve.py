"""Find out how many real dialogs a method is worth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import tyro

from run._cli import exit_if_failed, run_command
from run._flags import Encoding
from run._jax import use_compilation_cache
from vhda_jax.core.chat import Server
from vhda_jax.evaluation import Plan


@dataclass(frozen=True)
class Arguments:
    """Plot a tracker's accuracy against the number of real dialogs, with each method and none.

    Run again, it resumes. The folder gets curve.svg, results.md, and an experiment for each size.
    If a job fails, the rest go on, and the exit status is 1.

    Example: python -m run.curve --dataset woz2 --out runs/curve --sizes 30 60 150 600 --num 600
    """

    dataset: str
    """A registered name (sample, woz2), a file or a folder."""
    out: Path
    """The folder for the experiments and the results."""
    sizes: tuple[int, ...] = ()
    """Numbers of real training dialogs; by default a twentieth, a tenth, a quarter and all."""
    methods: tuple[str, ...] = Plan.methods
    """Any that augment takes. none always runs."""
    num: int | None = None
    """Dialogs to add at every size; by default as many as the whole training split has."""
    subsets: int = 3
    """At each size. Each has one run of every method."""
    tracker: str = "auto"
    """span, gce, glad or rnn. auto chooses as the track command does."""
    tracker_preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the trackers."""
    encoder: str | None = None
    """For span: a BERT-style model's name at huggingface.co, or its folder."""
    split: Literal["test", "validation"] | None = None
    """What to score; by default test, if there is one."""
    domain: str | None = None
    """Of a multi-domain corpus, use only the dialogs that are about this domain alone."""
    workers: int | None = None
    """Jobs at a time; by default one for each core or GPU, or one in all on a TPU."""
    seed: int = 0
    """Every other seed follows from this one, except those of the subsets."""
    encoding: Encoding = None
    server: tyro.conf.OmitArgPrefixes[Server] = field(default_factory=Server)


def command(arguments: Arguments) -> None:
    from vhda_jax.core.settings import require_within
    from vhda_jax.corpus import load_corpus
    from vhda_jax.corpus.loading import hold_out

    require_within(arguments, "subsets", 1, 1000)
    corpus = load_corpus(arguments.dataset, domain=arguments.domain, encoding=arguments.encoding)
    corpus = hold_out(corpus)

    from vhda_jax.evaluation.experiment.curve import curve_plan, run_curve

    plan = curve_plan(
        corpus,
        subsets=arguments.subsets,
        num=arguments.num,
        methods=arguments.methods,
        trackers=(arguments.tracker,),
        split=arguments.split,
        tracker_preset=arguments.tracker_preset,
        encoder=arguments.encoder,
        seed=arguments.seed,
        server=arguments.server,
    )
    use_compilation_cache()
    table, failed = run_curve(corpus, arguments.out, arguments.sizes, plan, arguments.workers)
    print(table, end="")
    exit_if_failed(failed)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
