"""A run's loss and KL terms against its steps."""

import math
from pathlib import Path
from typing import NamedTuple

from vhda_jax.core.metrics_log import Row, best_step, read_rows
from vhda_jax.evaluation.report.axes import Axis, axis_over

_MOST_POINTS = 150


class Chart(NamedTuple):
    lines: dict[str, list[tuple[int, float]]]
    x: Axis
    y: Axis


class Curves(NamedTuple):
    loss: Chart
    kl: Chart
    best: Row
    last: Row


def read_curves(run: Path) -> Curves | None:
    """None for a run that has not been validated yet."""
    rows = read_rows(run)
    if not rows:
        return None
    step, last = best_step(rows), rows[-1]
    best = next(row for row in rows if row.step == step)
    every = math.ceil(len(rows) / _MOST_POINTS)
    rows = [row for index, row in enumerate(rows) if not index % every or row in (best, last)]
    loss = {
        "validation": [(row.step, row.validation["loss"]) for row in rows],
        "training": [(row.step, _negative_elbo(row)) for row in rows],
    }
    kl = {
        name.removeprefix("kl_"): [(row.step, row.validation[name]) for row in rows]
        for name in best.validation
        if name.startswith("kl_")
    }
    return Curves(chart(loss, last.step), chart(kl, last.step), best, last)


def _negative_elbo(row: Row) -> float:
    """The logged training loss is annealed and refunded, so it cannot share validation's axis."""
    terms = [name for name in row.validation if name.startswith(("rec_", "kl_"))]
    return sum(row.train[name] for name in terms or ["loss"])


def chart(lines: dict[str, list[tuple[int, float]]], steps: int) -> Chart:
    heights = (value for points in lines.values() for _, value in points)
    return Chart(lines, axis_over([steps], finest=1), axis_over(heights))
