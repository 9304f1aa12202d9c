"""DVAM with one setting changed at a time, as tables and plots."""

from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from dvam_jax.metrics import evaluate
from vhda_jax.core.files import write_atomically
from vhda_jax.core.folders import read_record, write_record
from vhda_jax.evaluation.report.page import PAGE, require_free
from vhda_jax.evaluation.report.sweeps import TITLES, write_sweeps
from vhda_jax.evaluation.text.study import FORMAT, Figures, Study, markdown_table

_SPLIT = "validation"
_COLUMNS = {
    "Rec": ("rec", ".1f"),
    "KL": ("kl", ".1f"),
    "PPL": ("ppl", ",.1f"),
    "Codes in use": ("codes_in_use", "d"),
    "Their entropy": ("code_entropy", ".2f"),
}


class _Results(msgspec.Struct):
    format: int
    sweeps: dict[str, dict[str, Figures]] = {}


def ablate(study: Study, sweeps: Mapping[str, Sequence[float]]) -> str:
    """Train DVAM at each value of each setting, and give the tables in Markdown.

    They keep the points that the folder had. Figures are on validation, since they serve to choose
    settings.
    """
    usual, results = study.settings_of("dvam"), study.folder / "results.json"
    had = read_record(results, _Results).sweeps if results.is_file() else {}
    cases = [
        (setting, value)
        for setting in TITLES
        for value in sorted({*sweeps.get(setting, ()), *map(float, had.get(setting, ()))})
    ]
    for setting, value in cases:
        study.settings_of("dvam", **{setting: value})
    found: dict[str, dict[str, Figures]] = {}
    with study.held("ablation"):
        require_free(study.folder / PAGE, study.texts.files)
        for setting, value in cases:
            name = "default" if value == usual[setting] else f"{setting}-{value:g}"
            run = study.trained(name, "dvam", **{setting: value})
            figures = study.scored(name, run, _SPLIT, partial(evaluate, run, _SPLIT))
            found.setdefault(setting, {})[f"{value:g}"] = figures
            label = _label(study, figures["steps"])
            tables = f"{label}\n" + "".join(
                "\n" + markdown_table({TITLES[setting]: ("", "")} | _COLUMNS, rows)
                for setting, rows in found.items()
            )
            write_record(results, _Results(FORMAT, found))
            write_atomically(study.folder / "results.md", tables.encode())
            write_sweeps(study.folder, f"DVAM's ablations on {study.texts.name}", label, found)
    return tables


def _label(study: Study, steps: int) -> str:
    reduced = ", reduced" if study.texts.note else ""
    return (
        f"{study.texts.name}{reduced}, {_SPLIT} split, preset {study.preset}. "
        f"One run of only {steps:,} steps for each point."
    )
