"""Measure a trained model, and the dialogs that it wrote."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from run._cli import run_command
from run._jax import use_compilation_cache
from vhda_jax.core.settings import require_within


@dataclass(frozen=True)
class Arguments:
    """Print a run's ELBO, its use of the conversation latent and label quality, as JSON.

    Example: python -m run.evaluate --run runs/woz2-vhda --generated synthetic.jsonl
    """

    run: Path
    """A folder that the train command made."""
    split: Literal["test", "validation", "train"] | None = None
    """By default test, or validation where the corpus has no test split."""
    generated: Path | None = None
    """A file of dialogs to measure beside the real ones."""
    seed: int = 0
    """For the latents' noise and the shuffles."""


def command(arguments: Arguments) -> None:
    from vhda_jax.augment import load_run
    from vhda_jax.corpus import read_dialogs
    from vhda_jax.evaluation.run_metrics import run_metrics

    require_within(arguments, "seed", 0, 2**32)
    use_compilation_cache()
    generated = read_dialogs(arguments.generated) if arguments.generated else ()
    run = load_run(arguments.run)
    split = arguments.split or ("test" if run.prepared.corpus.test else "validation")
    print(json.dumps(run_metrics(run, split, generated, seed=arguments.seed), indent=2))


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
