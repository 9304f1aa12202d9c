"""Train the nine text models, and print their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dvam_jax.config import MODELS
from run._cli import run_command
from run._flags import StudyFlags
from vhda_jax.core.settings import require_within


@dataclass(frozen=True, kw_only=True)
class Arguments(StudyFlags):
    """Train and score the text models, and judge their sentences by the language model.

    Run again, it resumes. The folder gets a run for each, results.md and results.json.

    Example: python -m run.compare_text --dataset ptb --out runs/ptb
    """

    models: tuple[str, ...] = MODELS
    """In the order of training. lm always comes first, since it is the judge."""
    split: Literal["test", "validation"] | None = None
    """By default test, or validation where the corpus has no test split."""
    num: int = 1000
    """Sentences to draw from each prior."""
    samples: int = 10
    """Draws of a Gaussian latent, for Rec and the importance-weighted NLL."""


def command(arguments: Arguments) -> None:
    require_within(arguments, "num samples", 1)
    study = arguments.study()

    from vhda_jax.evaluation.text.study import compare

    options = {"num": arguments.num, "samples": arguments.samples, "seed": arguments.seed}
    print(compare(study, arguments.models, split=arguments.split, **options), end="")


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
