"""Tables 2 to 5 and Figure 2 of the VHDA paper: its variants, each trained and measured once."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import jax
import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import digest, read_record, write_atomically, write_record
from vhda_jax.corpus import Corpus, Dialog, read_dialogs, write_dialogs
from vhda_jax.corpus.dialog import essence
from vhda_jax.corpus.display import counted
from vhda_jax.corpus.loading import hold_out
from vhda_jax.evaluation import measures
from vhda_jax.evaluation.markdown import grid
from vhda_jax.generator.generation import generate
from vhda_jax.generator.run_folder import Run, data_digest, load_run
from vhda_jax.generator.training import elbo_meter, fit
from vhda_jax.model.config import LEVELS, preset
from vhda_jax.report.plots import Line, write_plot
from vhda_jax.report.quality import dialog_quality
from vhda_jax.trackers import track
from vhda_jax.training.config import override
from vhda_jax.training.devices import single_device_mesh
from vhda_jax.training.folders import claimed, read_versioned, require_same_run
from vhda_jax.training.history import read_rows

logger = logging.getLogger(__name__)

FORMAT = 1
MANIFEST = "reproduction.json"
Figures = dict[str, float]
_MEASURES = {2: ["tracker"], 3: ["latent", "tracker"], 4: ["language"], 5: ["simulation"]}

Rows = dict[str, list[dict[str, float]]]
"""By title, the figures of each seed."""
BASELINE = "No augmentation"
FAILED = "failed"

_TRACKER = {
    "Informs per dialog": ("informs_per_dialog", 2),
    "Their value is in the text": ("inform_in_text", 2),
    "Joint goal": ("joint_goal", 1),
    "Request": ("request", 1),
}
_COLUMNS = {
    2: ("Goal tracking", _TRACKER),
    3: (
        "Dropout and the MI term",
        {"KL of z^(c)": ("kl", 2), "MI": ("mi", 2), "Cost of shuffling z^(c)": ("shuffle_rise", 1)}
        | _TRACKER,
    ),
    4: (
        "Language",
        {
            "ROUGE-L": ("rouge_l", 3),
            "Against another anchor": ("rouge_l_floor", 3),
            "Bits per word": ("word_entropy", 2),
            "Of real dialogs": ("real_word_entropy", 2),
        },
    ),
    5: (
        "User simulation",
        {
            "Act accuracy": ("act_accuracy", 3),
            "Seeing the answer": ("act_accuracy_seeing", 3),
            "Of the commonest set": ("act_accuracy_floor", 3),
            "Held to the goal": ("act_accuracy_with_goal", 3),
            "Of a rule with the goal": ("act_accuracy_by_rule", 3),
            "Bits per act": ("act_entropy", 2),
            "Bits of real turns": ("real_act_entropy", 2),
            "Acts per turn": ("acts_per_turn", 2),
            "Acts of real turns": ("real_acts_per_turn", 2),
        },
    ),
}


@dataclass(frozen=True)
class Variant:
    name: str
    title: str
    model: str = "vhda-paper"
    settings: dict[str, Any] = field(default_factory=dict)
    dropout: str = "hierarchical"


def _with_dropout(dropout: float | None, mi: bool) -> Variant:
    """`dropout` is one rate for every level, or None for the paper's rising ones."""
    rates = {} if dropout is None else {f"{level}_dropout": dropout for level in (*LEVELS, "word")}
    scheme = "hierarchical" if dropout is None else f"{dropout:g}"
    return Variant(
        f"dropout-{scheme}" + "-mi" * mi,
        f"Dropout {scheme}, {'with' if mi else 'no'} MI",
        settings=rates | {"mi_weight": float(mi)},
        dropout=scheme,
    )


_FULL = replace(_with_dropout(None, True), title="VHDA")
_NO_GOAL = Variant(
    "no-goal", "VHDA without goals", settings=_FULL.settings | {"goal_tracking": False}
)

TABLES: dict[int, tuple[Variant, ...]] = {
    2: (_NO_GOAL, _FULL),
    3: tuple(
        _with_dropout(dropout, mi) for dropout in (0.0, 0.25, 0.5, None) for mi in (False, True)
    ),
    4: (Variant("vhcr", "VHCR", "vhcr"), _NO_GOAL, _FULL),
    5: (Variant("vhus", "VHUS", "vhus"), _NO_GOAL, _FULL),
}


class _Manifest(msgspec.Struct):
    format: int
    data_sha256: str
    recipe: dict[str, Any]


class _Results(msgspec.Struct):
    format: int
    tables: dict[int, Rows]


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """The paper's variants on `corpus`, each trained in `folder` for `steps` or until it stops.

    `settings` change fields of `preset` in every variant, and the measures' seeds count up from
    `seed`. Table 3 has the rows of the schemes in `dropouts`.
    """

    corpus: Corpus
    folder: Path
    preset: str
    steps: int | None
    tracker_preset: str
    seed: int
    settings: Mapping[str, Any]
    dropouts: Collection[str]
    _loaded: dict[str, Run] = field(default_factory=dict, init=False, repr=False, compare=False)

    def reproduce(self, tables: Sequence[int], runs: int) -> tuple[str, int]:
        """Fill in `tables`, taking each measure `runs` times. What the folder has is not redone.

        Returns the tables in Markdown, with any others that the folder had, and how many of the
        runs asked for have failed. Raises `UserError` for a bad setting, or a folder of other data
        or settings.
        """
        if not self.corpus.train:
            raise UserError(f"{self.corpus.name}: has no training dialogs.")
        for variant in (each for table in tables for each in TABLES[table]):
            if fixed := sorted(self.settings.keys() & variant.settings.keys()):
                raise UserError(f"{fixed[0]} cannot be set, since the variants differ in it.")
            override(*preset(self.preset, model=variant.model), self._settings(variant))
        read = partial(
            read_versioned, name=MANIFEST, kind=_Manifest, format=FORMAT, command="reproduce"
        )
        with claimed(self.folder, MANIFEST, read, kind="reproduction"):
            own = self._manifest()
            if (self.folder / MANIFEST).exists():
                then = read(self.folder)
                same = then.data_sha256 == own.data_sha256
                require_same_run(
                    self.folder, then.recipe, own.recipe, same_data=same, same_vectors=True
                )
            write_record(self.folder / MANIFEST, own)
            path = self.folder / "results.json"
            found = read_record(path, _Results).tables if path.exists() else {}
            for table in sorted(set(tables)):
                later = {each.name for n in tables if n > table for each in TABLES[n]}
                found = dict(sorted((found | {table: self._rows(table, runs, later)}).items()))
                text = _markdown(f"The {self._split} split. {self._label}", found)
                write_record(path, _Results(FORMAT, found))
                write_atomically(self.folder / "results.md", text.encode())
                if table == 3:
                    runs_of = {each.title: self.folder / each.name / "run" for each in TABLES[3]}
                    _write_figure(self.folder / "figure-2.svg", self._label, runs_of)
        asked = (seeds for table in set(tables) for seeds in found[table].values())
        return text, sum(FAILED in figures for seeds in asked for figures in seeds)

    @property
    def _scored(self) -> tuple[Dialog, ...]:
        return self.corpus.test or hold_out(self.corpus).validation

    def _manifest(self) -> _Manifest:
        recipe = {
            name: getattr(self, name) for name in ("preset", "steps", "tracker_preset", "seed")
        }
        data = digest((data_digest(self.corpus), essence(self.corpus.test)))
        return _Manifest(FORMAT, data, recipe | {"settings": dict(self.settings)})

    @property
    def _label(self) -> str:
        length = f"of {self.steps:,} steps" if self.steps else "to its end"
        return f"Each variant is one run {length} at the preset {self.preset}."

    @property
    def _split(self) -> str:
        return "test" if self.corpus.test else "validation"

    def _settings(self, variant: Variant) -> dict[str, Any]:
        return {"seed": self.seed, **self.settings, **variant.settings}

    def _rows(self, table: int, runs: int, later: Collection[str]) -> Rows:
        """The variants named in `later` stay loaded for the tables to come."""
        steps: dict[str, Callable[[Variant, int], Figures]] = {
            "latent": self._latent,
            "tracker": self._tracker,
            "language": lambda each, seed: measures.language(self._run(each), self._scored, seed),
            "simulation": lambda each, seed: measures.simulation(
                self._run(each), self._scored, seed
            ),
        }
        steps = {name: steps[name] for name in _MEASURES[table]}
        seeds, rows = range(self.seed, self.seed + runs), {}
        if "tracker" in steps:
            rows[BASELINE] = [self._track(self.folder / "none", (), seed) for seed in seeds]
        for variant in TABLES[table]:
            if table == 3 and variant.dropout not in self.dropouts:
                continue
            rows[variant.title] = [
                {
                    k: v
                    for name, step in steps.items()
                    for k, v in self._kept(variant, name, seed, step).items()
                }
                for seed in seeds
            ]
            if variant.name not in later:
                self._loaded.pop(variant.name, None)
            jax.clear_caches()  # The programs of the variants before would pile up.
        return rows

    def _kept(
        self, variant: Variant, name: str, seed: int, measure: Callable[[Variant, int], Figures]
    ) -> Figures:
        path = self.folder / variant.name / f"{name}-{seed}.json"
        if not path.exists():
            logger.info("Measuring %s: %s, seed %d.", variant.name, name, seed)
            try:
                figures = measure(variant, seed)
            except UserError as error:
                # Some variants are meant to be poor. A later call tries again.
                logger.warning("%s failed at %s, seed %d: %s", variant.name, name, seed, error)
                return {FAILED: 1}
            write_record(path, figures)
        return read_record(path, dict)

    def _run(self, variant: Variant) -> Run:
        """Given `steps`, with its last weights, so that all variants have had equal training."""
        if variant.name not in self._loaded:
            folder = self.folder / variant.name / "run"
            fit(
                self.corpus,
                folder,
                model=variant.model,
                preset=self.preset,
                steps=self.steps,
                settings=self._settings(variant),
            )
            self._loaded[variant.name] = load_run(
                folder, checkpoint="latest" if self.steps else "best"
            )
        return self._loaded[variant.name]

    def _latent(self, variant: Variant, seed: int) -> Figures:
        run = self._run(variant)
        model, batches = run.prepared.model, run.prepared.batches(self._scored)
        terms = elbo_meter(model, batches, single_device_mesh(), seed)(run.params)
        shuffled = measures.shuffle_conversations(model, run.params, batches, shuffles=2, seed=seed)
        mi = measures.conversation_information(run, self._scored, seed)
        return {"kl": terms["kl_conversation"], "mi": mi, "shuffle_rise": shuffled["rise"]}

    def _tracker(self, variant: Variant, seed: int) -> Figures:
        folder = self.folder / variant.name
        if not (path := folder / f"set-{seed}.jsonl").exists():
            run = self._run(variant)
            write_dialogs(generate(run, len(run.prepared.corpus.train), seed=seed), path)
        return self._track(folder, read_dialogs(path), seed)

    def _track(self, folder: Path, extra: Sequence[Dialog], seed: int) -> Figures:
        metrics = track(
            self.corpus,
            folder / f"gce-{seed}",
            tracker="gce",
            preset=self.tracker_preset,
            extra=extra,
            seed=seed,
        )
        scores = metrics[self._split]
        labels = dialog_quality(extra or self.corpus.train, self.corpus)
        return {name: 100 * scores[name] for name in ("joint_goal", "request")} | {
            name: share
            for name in ("informs_per_dialog", "inform_in_text")
            if (share := labels[name]) is not None
        }


def _markdown(label: str, tables: Mapping[int, Rows]) -> str:
    blocks = [f"{label} A cell is the mean ± the standard deviation over the seeds of a measure."]
    for number, rows in tables.items():
        title, columns = _COLUMNS[number]
        lines = []
        for name, seeds in rows.items():
            failed = sum(FAILED in each for each in seeds)
            name += f" ({failed} of {len(seeds)} failed)" if failed else ""
            lines.append([name, *(_cell(seeds, *column) for column in columns.values())])
        blocks += [
            f"## Table {number}: {title}, with {counted(len(seeds), 'seed')}",
            grid(["", *columns], lines, figures=True),
        ]
    return "\n\n".join(blocks) + "\n"


def _cell(seeds: list[dict[str, float]], figure: str, digits: int) -> str:
    values = [each[figure] for each in seeds if figure in each]
    spread = f" ± {stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{fmean(values):.{digits}f}{spread}" if values else ""


def _write_figure(path: Path, label: str, runs: Mapping[str, Path]) -> None:
    """KL(q(z|x) || p(z)) of z^(c) on validation, and its two parts by Eq. 3."""
    panels = {}
    for title, run in runs.items():
        if not (rows := read_rows(run)):
            continue
        steps, kl, mi = zip(
            *((row.step, row.validation["kl_conversation"], row.validation["mi"]) for row in rows),
            strict=True,
        )
        rest = [whole - part for whole, part in zip(kl, mi, strict=True)]
        parts = {"KL": kl, "MI, at most log(batch size)": mi, "The rest: the aggregate's KL": rest}
        panels[title] = {name: Line(steps, nats) for name, nats in parts.items()}
    if panels:
        write_plot(path, panels, across="Step", label=f"Nats per dialog on validation. {label}")
