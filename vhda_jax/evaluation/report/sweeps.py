"""The plots of DVAM's ablations: an SVG file for each setting, and a page with them all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from vhda_jax.core.files import write_atomically
from vhda_jax.evaluation.report.axes import axis_over
from vhda_jax.evaluation.report.page import PAGE, fill

TITLES = {
    "codes": "Code-book size",
    "commitment": "Commitment weight",
    "latent_size": "Latent size",
}
_PANELS = {
    "rec": "Rec, nats",
    "kl": "KL, nats",
    "ppl": "Bound on PPL",
    "codes_in_use": "Codes in use",
}


def write_sweeps(
    folder: Path, title: str, label: str, sweeps: Mapping[str, Mapping[str, Mapping[str, Any]]]
) -> None:
    """`sweeps` has the figures at each value of each setting."""
    plots = {}
    for setting, rows in sweeps.items():
        lines = {name: [row[figure] for row in rows.values()] for figure, name in _PANELS.items()}
        panels = [(name, heights, axis_over(heights)) for name, heights in lines.items()]
        plot = fill(
            "sweep.svg", setting=TITLES[setting], label=label, values=[*rows], panels=panels
        )
        write_atomically(folder / f"{setting}.svg", plot.encode())
        plots[TITLES[setting]] = Markup(plot)
    write_atomically(folder / PAGE, fill("sweeps.html", title=title, plots=plots).encode())
