"""Measure speed and memory on this hardware."""

import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from run._cli import run_command
from vhda_jax.core.settings import require_within

if TYPE_CHECKING:
    from vhda_jax.evaluation.speed import Rate, Speed


@dataclass(frozen=True)
class Arguments:
    """Time training and generation, and set them against this machine's matrix-product rate.

    Example: python -m run.benchmark --dataset woz2
    """

    dataset: str = "sample"
    """The corpus to time training on."""
    presets: tuple[Literal["tiny", "small", "paper"], ...] = ("small", "paper")
    """Each is measured in a process of its own."""
    repeats: int = 3
    """Timed generations, and a quarter of the timed training steps."""
    json: bool = False
    """Print JSON in place of the table."""
    seed: int = 0
    """For the weights and the noise."""


def command(arguments: Arguments) -> None:
    import msgspec

    from vhda_jax.corpus import load_corpus
    from vhda_jax.evaluation.speed import measure_speed

    require_within(arguments, "repeats", 1)
    require_within(arguments, "seed", 0, 2**32)
    corpus, speeds = load_corpus(arguments.dataset), []
    for preset in arguments.presets:
        print(f"Measuring the {preset} preset.", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            job = process.submit(
                measure_speed, corpus, preset, repeats=arguments.repeats, seed=arguments.seed
            )
            speeds.append(job.result())
    if arguments.json:
        print(msgspec.json.format(msgspec.json.encode(speeds)).decode())
    else:
        _print_table(speeds)


def _print_table(speeds: list["Speed"]) -> None:
    from rich.console import Console
    from rich.table import Table

    def spread(rate: "Rate") -> str:
        return f"{rate.median:.1f} ({rate.lowest:.1f}-{rate.highest:.1f})"

    columns = [
        {
            "Device": speed.device,
            "Parameters": f"{speed.parameters / 1e6:.1f}M",
            "Training, dialogs/s": spread(speed.training),
            "Greedy generation, dialogs/s": spread(speed.greedy),
            "Beam 4 generation, dialogs/s": spread(speed.beam),
            "Peak memory, GB": f"{speed.peak_gb:.2f}",
            "Matrix products, GFLOP/s": f"{speed.matmul_gflops:.0f}",
            "Share of that in training": f"{speed.matmul_share:.0%}",
            "Token positions that are real": f"{speed.real_token_share:.0%}",
            "Batch shapes in 500 steps": str(speed.shapes),
        }
        for speed in speeds
    ]
    caption = "Median (range). Generation: 32 dialogs of 10 turns of 30 words."
    table = Table("", *(speed.preset for speed in speeds), caption=caption)
    for name in columns[0] if columns else ():
        table.add_row(name, *(column[name] for column in columns))
    Console().print(table)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
