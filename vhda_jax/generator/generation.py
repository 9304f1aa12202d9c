"""Exactly as many new dialogs as were asked for, or the reason why not."""

import hashlib
import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vhda_jax.core.errors import UserError
from vhda_jax.core.progress import progress
from vhda_jax.core.settings import Decoding, require_seed
from vhda_jax.corpus.dialog import Dialog, Turn
from vhda_jax.generator.goals import AnyGoal, GoalMatcher, as_goals, with_values_of
from vhda_jax.generator.relexicalisation import Relexicaliser
from vhda_jax.generator.run_folder import Run
from vhda_jax.generator.sampler import Sampler
from vhda_jax.generator.verifier import FAULTS
from vhda_jax.model.sampling import Samples
from vhda_jax.model.turn import Draft
from vhda_jax.text.personal import pseudonymised
from vhda_jax.text.swapping import Swapper
from vhda_jax.text.tokens import tokenize
from vhda_jax.training.checkpoints import fingerprint
from vhda_jax.training.devices import Hosts
from vhda_jax.verify.checks import KINDS, Checker

logger = logging.getLogger(__name__)

_PATIENCE = 200
"""How many dialogs in a row may be dropped before the model is taken to have no more to give."""
_DRAWN = {"money", "time", "date", "id"}
"""Kinds whose values are drawn anew, and not just taken from the corpus."""
_OFF_GOAL = "it suits none of the goals that are left"


@dataclass
class Tally:
    """What was rejected and why. `generate` fills it in as it goes."""

    dialogs_written: int = 0
    turns_written: int = 0
    turns_rejected: Counter[str] = field(default_factory=Counter)
    dialogs_dropped: Counter[str] = field(default_factory=Counter)
    style_waived: bool = False
    """Whether the model did so badly that the checks of style were given up."""

    def __str__(self) -> str:
        lines = [f"{self.dialogs_written} dialogs kept, with {self.turns_written} turns."]
        for title, reasons in (
            ("turns rejected and drawn again", self.turns_rejected),
            ("dialogs dropped", self.dialogs_dropped),
        ):
            lines.append(f"{reasons.total()} {title}{':' if reasons.total() else '.'}")
            lines += [f"{count:8}  {reason}" for reason, count in reasons.most_common() if count]
        if self.style_waived:
            lines.append("The checks of style were waived.")
        return "\n".join(lines)


def generate(
    run: Run,
    num: int,
    *,
    seed: int = 0,
    source: Literal["posterior", "prior"] = "posterior",
    decoding: Decoding | None = None,
    goals: Sequence[AnyGoal] = (),
    tally: Tally | None = None,
    keep_personal: bool = False,
) -> Iterator[Dialog]:
    """Yield `num` dialogs, or raise `UserError`. Only the paper's models may copy a real one.

    z^(c) comes from the posterior of a training dialog or from the prior. Without `decoding`,
    `vhda` samples its words and `vhda-paper` takes a beam of 4. The dialogs are shared evenly
    among any `goals`, such as "inform(food=thai)", and each one's user ends up wanting all of it.
    People's names, e-mail addresses and phone, card and bank numbers are made up, unless
    `keep_personal`.
    """
    require_seed(seed)
    if num < 1 or source not in ("posterior", "prior"):
        raise UserError(
            f"Cannot draw {num} dialogs from the {source}. Ask for at least one, "
            "from the posterior or the prior."
        )
    corpus = run.prepared.corpus
    aims = as_goals(goals, corpus)
    if aims and run.prepared.config.features == "words":
        raise UserError(f"{run.manifest.model} writes no labels, so it cannot aim at goals.")
    _require_same_on_all(run, num=num, seed=seed, source=source, decoding=decoding, goals=aims)
    matcher = GoalMatcher(aims, num, corpus.train, corpus.ontology) if aims else None
    draw = Sampler(run.prepared, run.params, decoding, source, seed)
    dialogs = _until_enough(run, draw, matcher, num, seed, Tally() if tally is None else tally)
    if keep_personal:
        return dialogs
    return pseudonymised(dialogs, corpus.train, with_values_of(aims, corpus.ontology), seed)


def _require_same_on_all(run: Run, **asked: object) -> None:
    """Or the hosts' shares would be mixed unnoticed, or one would wait for another for ever."""
    if (hosts := Hosts()).alone:
        return
    own = {name: repr(value) for name, value in asked.items()}
    own |= {"weights": fingerprint(run.params), "training data": run.manifest.data_sha256}
    first, *others = hosts.gather(own, dict[str, str])
    for host, other in enumerate(others, 1):
        if differing := [name for name in first if first[name] != other[name]]:
            raise UserError(
                f"Hosts 0 and {host} differ in {' and '.join(differing)}. Give every host the same "
                "command, and the same run, which is not training."
            )


def _until_enough(
    run: Run, draw: Sampler, matcher: GoalMatcher | None, num: int, seed: int, tally: Tally
) -> Iterator[Dialog]:
    finish = None
    drawn = written = dropped_in_a_row = 0
    check_style = run.prepared.config.grounded
    with progress("dialogs", num) as report:
        while written < num:
            expected = (num - written) * (drawn + 1) / (written + 1)
            # Too many rather than too few: a further call lasts as long as its slowest dialog.
            samples = draw(drawn, int(1.1 * expected) + 8, check_style=check_style)
            finish = finish or _Finisher(run, matcher, seed)  # While the devices draw.
            for sample in samples:
                tally.turns_rejected.update(
                    dict(zip(FAULTS, sample.refusals.tolist(), strict=False))
                )
                turns = finish(sample, np.random.default_rng([seed, drawn]))
                drawn += 1
                if isinstance(turns, str):
                    tally.dialogs_dropped[turns] += 1
                    # Such a dialog was sound, and the matcher has its own patience.
                    dropped_in_a_row = 0 if turns == _OFF_GOAL else dropped_in_a_row + 1
                else:
                    written, dropped_in_a_row = written + 1, 0
                    tally.dialogs_written += 1
                    tally.turns_written += len(turns)
                    yield Dialog(f"{run.manifest.model}-{seed}-{written}", turns, synthetic=True)
                if written == num or dropped_in_a_row == _PATIENCE:
                    break
            report(written)
            if dropped_in_a_row == _PATIENCE:
                if not check_style:
                    raise UserError(
                        f"Only {written} of {num} dialogs could be made: the last {_PATIENCE} were "
                        f"all dropped. Train for longer or on more dialogs.\n{tally}"
                    )
                logger.warning(
                    "The model cannot write turns like the training data's, so style is no longer "
                    "checked. Labels are still verified, but expect poor text; train for longer."
                )
                check_style, dropped_in_a_row, tally.style_waived = False, 0, True


def _wording(turns: Sequence[Turn]) -> bytes:
    """A digest, so that little is kept of each dialog written."""
    words = [tokenize(turn.text) for turn in turns]
    return hashlib.blake2b(repr(words).encode(), digest_size=8).digest()


class _Finisher:
    """The checks that need a whole dialog, with its values filled in."""

    def __init__(self, run: Run, matcher: GoalMatcher | None, seed: int) -> None:
        self._prepared, self._fill, self._matcher = (
            run.prepared,
            Relexicaliser(run.prepared),
            matcher,
        )
        self._real = {_wording(dialog.turns) for dialog in run.prepared.corpus.train}
        self._written: set[bytes] = set()
        if run.prepared.config.grounded:
            self._align = run.prepared.aligner
            self._swap, self._check = (
                Swapper(self._align, random.Random(seed)),
                Checker(self._align),
            )

    def __call__(self, sample: Samples, rng: np.random.Generator) -> tuple[Turn, ...] | str:
        """The dialog's turns, or the reason to drop it."""
        if not sample.ended:
            too_long = sample.lengths == len(sample.turns.speaker) - 1
            return "it did not end" if too_long else "no draft of some turn passed"
        turns = self._fill(Draft(*(part[: sample.lengths] for part in sample.turns)), rng)
        if turns is None:
            return "it names more values than a slot has"
        if self._prepared.config.grounded and _DRAWN.intersection(self._align.kinds.values()):
            entities = self._swap.entities(self._align(Dialog("", turns)))
            turns = self._swap(entities, keep=("choice", "person", "count"))
        aimed = self._matcher(turns) if self._matcher else ((), turns)
        if aimed is None:
            return _OFF_GOAL
        goal, turns = aimed
        if self._prepared.config.grounded:
            if (wording := _wording(turns)) in self._real:
                return "it copies a real dialog"
            if wording in self._written:
                return "it was already written"
            if findings := self._check(self._align(Dialog("", turns))):
                return f"filled in, it has {KINDS[findings[0].kind].lower()}"
            self._written.add(wording)
        if self._matcher:
            self._matcher.met(goal)
        return turns
