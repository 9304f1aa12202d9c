"""Measure speed and memory on this hardware."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from run._cli import FAILED, print_error, run_command
from run._flags import Encoding
from run._jax import use_a_device_per_core
from vhda_jax.core.errors import UserError
from vhda_jax.core.settings import Precision, require_seed, require_within
from vhda_jax.evaluation.workers import Pool

if TYPE_CHECKING:
    from vhda_jax.evaluation.speed import Speed

Preset = Literal["tiny", "small", "paper"]


@dataclass(frozen=True)
class Arguments:
    """Time training, generation, the trackers and the text models, each in a process of its own.

    Example: python -m run.benchmark --dataset woz2
    """

    check: bool = False
    """Test a new machine instead: train and sample each model, kill and resume one, compare the
    losses with a CPU's, and print it all as JSON. The exit status is 1 if any part fails."""
    workers: int | None = None
    """Processes that share the device in that check. Give 1 for a GPU in exclusive mode."""
    dataset: str = "sample"
    """The corpus to time training on."""
    work: tuple[Literal["training", "generation", "trackers", "text", "growth"], ...] = (
        "training",
        "generation",
        "trackers",
        "text",
    )
    """growth is training on ten times the corpus, and with two very long dialogs added. On a
    corpus of sentences, only text is done."""
    text_models: tuple[str, ...] = ("dvam",)
    """Whose training step text times: dvam (its first stage), gvam, vae, vae-lagging or lm."""
    presets: tuple[Preset, ...] = ("small", "paper")
    """The sizes to measure."""
    precisions: tuple[Precision, ...] = ("float32",)
    """Of the operands of matrix products."""
    run: Path | None = None
    """A trained run. With it, the whole generate command is timed too, and so is --help."""
    num: tuple[int, ...] = (600,)
    """How many dialogs that command writes. Past 5,000, it is run only once."""
    repeats: int = 3
    """Timed generations, and timed groups of four training steps."""
    json: bool = False
    """Print JSON in place of the table."""
    seed: int = 0
    """For the weights and the noise."""
    encoding: Encoding = None


def command(arguments: Arguments) -> None:
    import msgspec

    from vhda_jax.evaluation.speed import command_speed, measurements

    require_within(arguments, "repeats workers", 1)
    require_seed(arguments.seed)
    if arguments.check:
        return _check(arguments)
    if arguments.workers is not None:
        raise UserError("--workers goes with --check. Timings have the machine to themselves.")
    cases = measurements(
        arguments.dataset,
        arguments.work,
        presets=arguments.presets,
        precisions=arguments.precisions,
        text_models=arguments.text_models,
        encoding=arguments.encoding,
    )
    if arguments.run is not None:
        cases = chain(cases, [("commands", partial(command_speed, arguments.run, arguments.num))])
    speeds = []
    for work, measure in cases:
        with closing(Pool(1)) as own:
            if work == "generation":  # As the generate command does.
                own.submit(use_a_device_per_core).result()
            timed = partial(measure, repeats=arguments.repeats, seed=arguments.seed)
            found = own.submit(timed).result()
        for speed in found:
            print(f"{speed.work}: {speed.rate.median:.1f} {speed.unit}/s", file=sys.stderr)
        speeds += found
    if arguments.json:
        print(msgspec.json.format(msgspec.json.encode(speeds)).decode())
    else:
        _print_table(speeds)


def _check(arguments: Arguments) -> None:
    import msgspec

    from vhda_jax.evaluation.checkup import check_machine

    repeats, workers = arguments.repeats, arguments.workers
    if arguments != Arguments(check=True, workers=workers, repeats=repeats, json=arguments.json):
        raise UserError("--check has its own data and sizes. It takes --workers and --repeats.")
    checkup = check_machine(repeats, workers)
    print(msgspec.json.format(msgspec.json.encode(checkup)).decode(), flush=True)
    if not checkup.passed:
        print_error("Failed: " + "; ".join(f.name for f in checkup.findings if not f.passed))
        raise SystemExit(FAILED)


def _print_table(speeds: list["Speed"]) -> None:
    from rich.console import Console
    from rich.table import Table

    caption = (
        "Median (range). Generation: 32 dialogs of 10 turns of 30 words. "
        "Products: the step's matrix products per second, over the devices' float32 rate."
    )
    table = Table("Work", "Per second", "Peak GB", "Products", "Devices", caption=caption)
    for speed in speeds:
        rate, share = speed.rate, speed.details.get("share_of_that")
        table.add_row(
            speed.work,
            f"{rate.median:.1f} {speed.unit} ({rate.lowest:.1f}-{rate.highest:.1f})",
            f"{speed.peak_gb:.2f}",
            "" if share is None else f"{share:.0%}",
            speed.devices,
        )
    Console().print(table)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
