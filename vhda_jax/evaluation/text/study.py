"""Several text models in one folder, each trained and scored once: comparisons and ablations."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
from scipy.stats import entropy

from dvam_jax.config import MODELS, preset
from dvam_jax.generation import default_method, generate
from dvam_jax.metrics import evaluate, perplexity, score, split_to_score
from dvam_jax.run_folder import Run, load_run, spent
from dvam_jax.texts import Texts
from dvam_jax.training import fit, with_validation
from vhda_jax.core.files import digest, read_record, write_atomically, write_record
from vhda_jax.core.pages import PAGE
from vhda_jax.core.settings import Decoding
from vhda_jax.evaluation.markdown import grid
from vhda_jax.evaluation.text.datasets import write_sentences
from vhda_jax.report.page import Page, require_free, write_page
from vhda_jax.report.plots import sweep_plot
from vhda_jax.training.checkpoints import fingerprint
from vhda_jax.training.config import override
from vhda_jax.training.folders import claimed_as

logger = logging.getLogger(__name__)

FORMAT = 1
Figures = dict[str, Any]
_SCORES = "scores.json"

_JUDGE = "lm"
_BOUNDS = {
    "Model": ("", ""),
    "Rec": ("rec", ".1f"),
    "KL": ("kl", ".2f"),
    "PPL": ("ppl", ",.1f"),
    "Importance-weighted PPL": ("iw_ppl", ",.1f"),
    "Active units": ("active_units", "d"),
    "Codes in use": ("codes_in_use", "d"),
    "Steps of all stages": ("all_steps", ",d"),
    "Minutes": ("minutes", ".1f"),
}
_SAMPLES = {
    "Sentences of": ("", ""),
    "PPL under the LM": ("ppl", ",.1f"),
    **{f"Distinct {size}-grams": (f"distinct_{size}", ".1%") for size in (1, 2, 3)},
    "Words": ("mean_words", ".1f"),
    "Copied": ("copied", ".1%"),
}

NGRAMS = 15_000
"""The distinct share falls as a text grows, so only this many are counted."""

_ABLATION_SPLIT = "validation"
_TITLES = {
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
_ABLATION_COLUMNS = {
    "Rec": ("rec", ".1f"),
    "KL": ("kl", ".1f"),
    "PPL": ("ppl", ",.1f"),
    "Codes in use": ("codes_in_use", "d"),
    "Their entropy": ("code_entropy", ".2f"),
}


class _Scored(msgspec.Struct):
    of: str
    """A digest of the weights and of how they were scored."""
    figures: Figures


@dataclass(frozen=True)
class Study:
    """A `folder` of runs on `texts` that share a `preset`, a length and any other `settings`."""

    texts: Texts
    folder: Path
    preset: str
    steps: int | None
    settings: Mapping[str, Any]

    def held(self, kind: str) -> AbstractContextManager[None]:
        """Lock the folder for a study of this `kind`. Raises `UserError` if it holds another."""
        return claimed_as(self.folder, kind, FORMAT)

    def settings_of(self, model: str, **more: Any) -> dict[str, Any]:
        """Every setting of `model`. Raises `UserError` for a bad one, so call it early."""
        config, training = override(*preset(self.preset, model=model), {**self.settings, **more})
        return asdict(config) | asdict(training)

    def trained(self, name: str, model: str, **more: Any) -> Run:
        """Train `model` in the subfolder `name`, or finish doing so, and load it."""
        jax.clear_caches()  # The programs of the run before would pile up.
        folder, settings = self.folder / name, {**self.settings, **more}
        fit(
            self.texts, folder, model=model, preset=self.preset, steps=self.steps, settings=settings
        )
        return load_run(folder)

    def scored(self, name: str, run: Run, how: object, measure: Callable[[], Figures]) -> Figures:
        """`measure()`, which must depend on nothing but the run and the record `how`."""
        path, of = self.folder / name / _SCORES, digest((fingerprint(run.params), how))
        if not path.exists() or read_record(path, _Scored).of != of:
            logger.info("Scoring %s.", name)
            write_record(path, _Scored(of, measure()))
        figures = read_record(path, _Scored).figures | {"steps": run.manifest.steps}
        return figures | spent(self.folder / name)

    def was_scored(self, name: str) -> bool:
        return (self.folder / name / _SCORES).exists()


def _table(columns: Mapping[str, tuple[str, str]], rows: Mapping[str, Figures]) -> str:
    """`columns` has each heading's figure and format. The first heads the rows' names."""
    cells = list(columns.values())[1:]
    lines = [
        [name, *(format(row[figure], spec) if figure in row else "" for figure, spec in cells)]
        for name, row in rows.items()
    ]
    return grid(list(columns), lines, figures=True) + "\n"


def _untruncated(run: Run) -> Decoding:
    """With rare words barred, the figures would tell more of the bar than of the models."""
    return Decoding(method=default_method(run.config), min_p=0.0)


def compare(
    study: Study, models: Sequence[str], *, split: str | None, num: int, samples: int, seed: int
) -> str:
    """Train and score each of `models`, and the language model that judges their sentences.

    Bounds are on `split`, with `samples` draws of a Gaussian latent, and `num` sentences are drawn
    from each prior. Returns the tables in Markdown, with any models that the folder had. Raises
    `UserError` for an unknown model or setting, or a folder of something else.
    """
    models = list(dict.fromkeys([_JUDGE, *filter(study.was_scored, MODELS), *models]))
    for model in models:
        study.settings_of(model)
    texts = with_validation(study.texts)
    split = split_to_score(texts, split)
    held_out = texts.splits[split]
    rows: dict[str, Figures] = {}

    def measure(run: Run, judge: Run) -> Figures:
        sentences = list(generate(run, num, seed=seed, decoding=_untruncated(run)))
        write_sentences(sentences, study.folder / run.manifest.model / "samples.txt")
        figures = evaluate(run, split, samples=samples, seed=seed)
        return figures | {"samples": sample_figures(sentences, judge)}

    with study.held("comparison"):
        judge = study.trained(_JUDGE, _JUDGE)
        judged_by = fingerprint(judge.params)
        for model in models:
            run = judge if model == _JUDGE else study.trained(model, model)
            how = held_out, num, samples, seed, _untruncated(run), NGRAMS, judged_by
            rows[model] = study.scored(model, run, how, partial(measure, run, judge))
            if model == _JUDGE:
                chosen = np.random.default_rng(seed).permutation(len(held_out))[:num]
                real = sample_figures([held_out[index] for index in chosen], judge)
                lengths = Counter(len(sentence.split()) for sentence in held_out)
                real["length_entropy"] = float(entropy(list(lengths.values())))
            rows = {name: rows[name] for name in MODELS if name in rows}
            tables = _comparison_tables(study, rows, real)
            results = {"format": FORMAT, "models": rows, "real": real}
            write_record(study.folder / "results.json", results)
            write_atomically(study.folder / "results.md", tables.encode())
    return tables


def _comparison_tables(study: Study, rows: dict[str, Figures], real: Figures) -> str:
    judge = rows[_JUDGE]
    samples = {"held-out text": real} | {name: row["samples"] for name, row in rows.items()}
    parts = [
        f"{judge['dataset']}, {judge['split']} split, preset {study.preset}. Rec and KL are in "
        f"nats per sentence. PPL is exact for lm, and otherwise an upper bound. {study.texts.note}",
        _table(_BOUNDS, rows),
    ]
    if draws := next((row["iw_samples"] for row in rows.values() if "iw_samples" in row), 0):
        parts.append(f"Importance weighting is over {draws:,} draws.")
    if "gvam" in rows or "dvam" in rows:
        parts.append(
            f"The sentences' lengths have an entropy of {real['length_entropy']:.2f} nats. GVAM "
            "and DVAM pay for the length in KL, so a KL near that means a collapse."
        )
    if "dvam" in rows:
        verdict = "beats" if rows["dvam"]["ppl"] < judge["ppl"] else "does not beat"
        parts.append(f"DVAM's bound {verdict} the language model.")
    parts.append(
        f"{judge['samples']['sentences']:,} sentences from each prior, with no word or code "
        f"barred, beside {real['sentences']:,} real ones. Up to {NGRAMS:,} n-grams are counted."
        + " DVAM's words are the likeliest, given its codes."
        * ("dvam" in rows)
    )
    return "\n\n".join(part.strip() for part in [*parts, _table(_SAMPLES, samples)]) + "\n"


def distinct_share(sentences: Sequence[str], size: int) -> float:
    """The share of the first `NGRAMS` n-grams that are distinct."""
    ngrams = [
        tuple(words[start : start + size])
        for words in map(str.split, sentences)
        for start in range(len(words) - size + 1)
    ][:NGRAMS]
    return len(set(ngrams)) / max(len(ngrams), 1)


def sample_figures(sentences: Sequence[str], judge: Run) -> dict[str, float]:
    """How varied `sentences` are, how many copy training ones, and their perplexity under `judge`.

    The perplexity is a bound unless `judge` is a language model.
    """
    encoded, known = judge.vocabulary.encode(sentences), set(judge.texts.train)
    scores = score(judge.config, judge.params, encoded)
    return {
        "sentences": len(sentences),
        "mean_words": sum(map(len, encoded)) / len(sentences),
        "ppl": perplexity(scores.rec + scores.kl, encoded),
        **{f"distinct_{size}": distinct_share(sentences, size) for size in (1, 2, 3)},
        "copied": sum(sentence in known for sentence in sentences) / len(sentences),
    }


class _Results(msgspec.Struct):
    format: int
    sweeps: dict[str, dict[str, Figures]] = {}


def ablate(study: Study, sweeps: Mapping[str, Sequence[float]]) -> str:
    """Train DVAM at each value in `sweeps`, changing one setting at a time, and plot the figures.

    They are on validation, since they serve to choose settings. Returns the tables in Markdown,
    with any points that the folder had. Raises `UserError` for a bad value, or a folder of
    something else.
    """
    usual, results = study.settings_of("dvam"), study.folder / "results.json"
    had = read_record(results, _Results).sweeps if results.is_file() else {}
    cases = [
        (setting, value)
        for setting in _TITLES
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
            figures = study.scored(
                name, run, _ABLATION_SPLIT, partial(evaluate, run, _ABLATION_SPLIT)
            )
            found.setdefault(setting, {})[f"{value:g}"] = figures
            label = _ablation_label(study, figures["steps"])
            tables = f"{label}\n" + "".join(
                "\n" + _table({_TITLES[setting]: ("", "")} | _ABLATION_COLUMNS, rows)
                for setting, rows in found.items()
            )
            write_record(results, _Results(FORMAT, found))
            write_atomically(study.folder / "results.md", tables.encode())
            _write_plots(study, label, found)
    return tables


def _write_plots(study: Study, label: str, sweeps: Mapping[str, Mapping[str, Figures]]) -> None:
    """An SVG file for each setting, and a page with them all."""
    plots = {}
    for setting, rows in sweeps.items():
        title = _TITLES[setting]
        lines = {name: [row[figure] for row in rows.values()] for figure, name in _PANELS.items()}
        plots[title] = sweep_plot(title, list(rows), lines, label)
        write_atomically(study.folder / f"{setting}.svg", plots[title])
    note = "Rec and KL are per sentence. KL pays for every code and for the length."
    page = Page(title=f"DVAM's ablations on {study.texts.name}", plots=plots, note=note)
    write_page(page, study.folder / PAGE, ())


def _ablation_label(study: Study, steps: int) -> str:
    reduced = ", reduced" if study.texts.note else ""
    return (
        f"{study.texts.name}{reduced}, {_ABLATION_SPLIT} split, preset {study.preset}. "
        f"One run of only {steps:,} steps for each point."
    )
