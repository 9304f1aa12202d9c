"""Line plots as SVG files that stand alone."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vhda_jax.core.files import write_atomically
from vhda_jax.evaluation.report.axes import axis_over
from vhda_jax.evaluation.report.page import fill


class Line(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] = ()
    """A bar of this length goes up and down from each point."""


def write_plot(
    path: Path,
    panels: Mapping[str, Mapping[str, Line]],
    *,
    across: str,
    label: str,
    logarithmic: bool = False,
) -> None:
    """The panels share both axes, and their lines' names."""
    lines = [line for panel in panels.values() for line in panel.values()]
    xs = sorted({x for line in lines for x in line.x})
    heights = [
        y + bar
        for line in lines
        for y, bar in zip(line.y, line.spread or [0] * len(line.y), strict=True)
    ]
    ticks = xs if logarithmic else axis_over(xs, finest=1).ticks
    scale = math.log if logarithmic else float
    width = scale(ticks[-1]) - scale(ticks[0]) or 1
    plot = fill(
        "lines.svg",
        panels=panels,
        names=list(dict.fromkeys(name for panel in panels.values() for name in panel)),
        ticks=ticks,
        share=lambda x: (scale(x) - scale(ticks[0])) / width,
        axis=axis_over(heights),
        across=across,
        label=label,
    )
    write_atomically(path, plot.encode())
