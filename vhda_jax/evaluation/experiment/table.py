"""An experiment's results as Markdown."""

import re
from collections.abc import Iterator

from vhda_jax.corpus.display import counted, printable
from vhda_jax.evaluation.experiment.jobs import METRICS
from vhda_jax.evaluation.experiment.plan import BASELINE
from vhda_jax.evaluation.experiment.recipe import Recipe, describe
from vhda_jax.evaluation.experiment.results import Arm, Comparison, Results
from vhda_jax.evaluation.experiment.statistics import Difference
from vhda_jax.evaluation.markdown import grid

_HEADINGS = ("Joint goal", "Request", "Inform")


def markdown(results: Results) -> str:
    blocks = [f"# Augmentation on {_literal(results.recipe.dataset)}", *_setting(results.recipe)]
    subsets = sorted({run.subset for run in results.runs})
    blocks.append(
        "Accuracies are in percent: the mean ± the standard deviation of single runs. Differences "
        "are in points, with 95% intervals. Runs that share a synthetic set count as one."
    )
    for tracker, subset in dict.fromkeys((arm.tracker, arm.subset) for arm in results.arms):
        if subset is not None:
            blocks.append(f"### {tracker}, subset {subset}")
        else:
            blocks.append(f"## {tracker}")
            if len(subsets) > 1:
                blocks.append("Differences are paired by subset, and each subset counts as one.")
        blocks += _tables(results, tracker, subset)
    if results.failures:
        blocks += ["## Failures", "These jobs failed, and those that needed them did not run."]
        blocks.append("\n".join(f"- {f.job}: {_literal(f.message)}" for f in results.failures))
    blocks += ["## Verdict", "\n".join(_verdicts(results)) or "No method has been compared yet."]
    return "\n\n".join(blocks) + "\n"


def _literal(text: str) -> str:
    """As a code span, in which no markup, HTML or link is read."""
    text = printable(" ".join(text.split()))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _setting(recipe: Recipe) -> Iterator[str]:
    steps = ", ".join(f"{name} {count}" for name, count in recipe.tracker_steps.items())
    lines = [
        f"Real dialogs: {recipe.train_dialogs} for training and {recipe.validation_dialogs} for "
        f"validation, {100 * recipe.fraction:g}% of the corpus's.",
        f"Scored on the {counted(recipe.scored_dialogs, 'dialog')} of the {recipe.split} split.",
        f"Trackers: preset {recipe.tracker_preset}, "
        f"{'with' if recipe.tracker_vectors_sha256 else 'without'} pretrained vectors. "
        f"Updates in every arm: {steps}.",
    ]
    if recipe.split == "validation":
        lines[1] += " Checkpoints were chosen on dialogs of that split, which flatters every arm."
    if recipe.num is not None:
        lines.append(f"Each synthetic set adds {counted(recipe.num, 'dialog')}.")
    for arm, generator in recipe.generators.items():
        sharing = (
            "Each set has its own."
            if generator.per_set
            else "The sets are drawn from this one generator with different seeds, so the "
            "subset's intervals leave out how generators vary."
        )
        lines.append(f"Generator of {arm}: {describe(generator)}. {sharing}")
    yield "\n".join(f"- {line}" for line in lines)


def _tables(results: Results, tracker: str, subset: int | None) -> Iterator[str]:
    arms = {a.method: a for a in results.arms if (a.tracker, a.subset) == (tracker, subset)}
    rows = []
    for method in dict.fromkeys([*arms, *(failure.method for failure in results.failures)]):
        failed = _failed(results, tracker, subset, method)
        if arm := arms.get(method):
            runs = f"{arm.runs} on {counted(arm.sets, 'set')}" if arm.sets else str(arm.runs)
            runs += f"; {counted(failed, 'job')} failed" if failed else ""
            rows.append([method, runs, *(_score(arm, name) for name in METRICS)])
        elif failed:
            rows.append([method, "failed", *"-" * len(METRICS)])
    yield grid(["Method", "Runs", *_HEADINGS], rows)
    if rows := [
        [_title(each), *(_points(each.differences[name]) for name in METRICS), each.verdict]
        for each in results.comparisons
        if (each.tracker, each.subset) == (tracker, subset)
    ]:
        yield grid(["Difference", *_HEADINGS, "Verdict"], rows)


def _verdicts(results: Results) -> Iterator[str]:
    pooled = [each for each in results.comparisons if each.subset is None]
    for each in pooled:
        over = f" over {len(each.subsets)} subsets" if len(each.subsets) > 1 else ""
        failed = _failed(results, each.tracker, None, each.method, each.against)
        yield (
            f"- {each.tracker}, {_title(each)}: **{each.verdict}**. "
            f"Joint goal {_points(each.differences['joint_goal'])}{over}."
            + (f" This leaves out {counted(failed, 'failed job')}." if failed else "")
        )
    compared = {BASELINE, *(each.method for each in pooled)}
    for method in sorted({failure.method for failure in results.failures} - compared):
        yield f"- {method}: **failed**, so there is nothing to compare."


def _failed(results: Results, tracker: str, subset: int | None, *methods: str) -> int:
    return sum(
        each.method in methods and each.tracker in (None, tracker) and subset in (None, each.subset)
        for each in results.failures
    )


def _title(comparison: Comparison) -> str:
    return f"{comparison.method} against {comparison.against}"


def _score(arm: Arm, metric: str) -> str:
    spread = f" ± {100 * arm.deviation[metric]:.1f}" if arm.deviation else ""
    return f"{100 * arm.mean[metric]:.1f}{spread}"


def _points(difference: Difference) -> str:
    ends = " to ".join(f"{100 * end:+.1f}" for end in difference.interval or ())
    return f"{100 * difference.mean:+.1f} ({ends or 'no interval'})"
