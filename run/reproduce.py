"""Test the VHDA paper's claims: its Tables 2 to 5, and Figure 2."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from run._cli import exit_if_failed, parse_settings, run_command
from run._flags import Encoding
from run._jax import use_compilation_cache
from vhda_jax.core.errors import UserError
from vhda_jax.core.settings import require_within


@dataclass(frozen=True)
class Arguments:
    """Train the paper's variants of its model, and measure them as it does.

    Run again, it resumes. The folder gets results.md, results.json and figure-2.svg. Table 1 is
    the experiment command's. If a variant fails, the rest go on, and the exit status is 1.

    Example: python -m run.reproduce --dataset woz2 --out runs/paper
    """

    dataset: str
    """A registered name (sample, woz2), a file or a folder."""
    out: Path
    """The folder for the runs and the results."""
    tables: tuple[Literal[2, 3, 4, 5], ...] = (2, 3, 4, 5)
    """Goal tracking (2), dropout and the MI term (3), language (4) and user simulation (5)."""
    runs: int = 3
    """Seeds for each measure. Each tracker has a synthetic set of its own."""
    dropouts: tuple[Literal["0", "0.25", "0.5", "hierarchical"], ...] = (
        "0",
        "0.25",
        "0.5",
        "hierarchical",
    )
    """The rows of Table 3, each with and without the MI term."""
    steps: int | None = None
    """Exactly this many updates of each variant. By default each stops as the authors' does."""
    preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the variants."""
    tracker_preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the GCE+ trackers."""
    domain: str | None = None
    """Of a multi-domain corpus, use only the dialogs that are about this domain alone."""
    seed: int = 0
    """For the variants' weights. The measures' seeds count up from it."""
    set: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """Change fields of the preset in every variant: --set batch_size=16"""
    encoding: Encoding = None


def command(arguments: Arguments) -> None:
    from vhda_jax.corpus import load_corpus
    from vhda_jax.corpus.loading import hold_out

    require_within(arguments, "runs steps", 1, 2**31)
    require_within(arguments, "seed", 0, 2**31)
    if not arguments.tables:
        raise UserError("Name at least one of the tables 2, 3, 4 and 5.")
    if not arguments.dropouts:
        raise UserError("Name at least one of the dropouts 0, 0.25, 0.5 and hierarchical.")
    corpus = load_corpus(arguments.dataset, domain=arguments.domain, encoding=arguments.encoding)
    corpus = hold_out(corpus)

    from vhda_jax.evaluation.reproduction import Reproduction

    use_compilation_cache()
    reproduction = Reproduction(
        corpus=corpus,
        folder=arguments.out,
        preset=arguments.preset,
        steps=arguments.steps,
        tracker_preset=arguments.tracker_preset,
        seed=arguments.seed,
        settings=parse_settings(arguments.set),
        dropouts=arguments.dropouts,
    )
    tables, failed = reproduction.reproduce(arguments.tables, arguments.runs)
    print(tables, end="")
    exit_if_failed(failed)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
