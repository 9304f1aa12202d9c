"""Measures of a trained dialog model: what `evaluate` prints, and the paper's Tables 3 to 5."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import repeat, starmap
from math import log2
from statistics import fmean
from typing import Any

import jax
import numpy as np
from rapidfuzz.distance import LCSseq
from scipy.stats import entropy

from vhda_jax.core.gaussian import mutual_information, reparameterise
from vhda_jax.corpus.dialog import Act, Dialog, Turn, user_turns
from vhda_jax.corpus.loading import select_split
from vhda_jax.generator.goals import Goal, goal_of
from vhda_jax.generator.interpolation import dialogs_around
from vhda_jax.generator.run_folder import Run
from vhda_jax.generator.sampler import posteriors
from vhda_jax.generator.simulator import next_acts, untold
from vhda_jax.generator.training import elbo_meter
from vhda_jax.model.batches import Batches
from vhda_jax.model.network import VHDA
from vhda_jax.model.objective import dialog_costs, foresee_acts
from vhda_jax.model.turn import Steering
from vhda_jax.model.vocabulary import USER
from vhda_jax.report.quality import dialog_quality
from vhda_jax.text.tokens import tokenize
from vhda_jax.training.devices import single_device_mesh


def run_metrics(
    run: Run, split: str, generated: Sequence[Dialog] = (), *, seed: int = 0
) -> dict[str, Any]:
    """Measure `run` on one `split` of its corpus, for printing as JSON.

    Returns the terms of the negative ELBO, the cost of shuffling z^(c), and the label quality of
    the training split, of `split` and of any `generated` dialogs. Raises `UserError` if the split
    is missing.
    """
    model, corpus = run.prepared.model, run.prepared.corpus
    dialogs = select_split(corpus, split)
    batches = run.prepared.batches(dialogs, batch_size=run.manifest.training.batch_size)
    compared = {"train": corpus.train, split: dialogs, "generated": generated}
    return {
        "model": run.manifest.model,
        "step": run.step,
        "split": split,
        "negative_elbo": elbo_meter(model, batches, single_device_mesh(), seed)(run.params),
        "conversation_shuffle": shuffle_conversations(model, run.params, batches, seed=seed),
        "quality": {name: dialog_quality(each, corpus) for name, each in compared.items() if each},
    }


def shuffle_conversations(
    model: VHDA, params: Any, batches: Batches, *, shuffles: int = 10, seed: int = 0
) -> dict[str, float]:
    """Reconstruction loss per dialog with its own z^(c), and with those shuffled among dialogs.

    The rise shows whether the decoders use z^(c). A KL above zero cannot, as the MI term refunds
    that. Each of the `shuffles` is paired with an unshuffled pass under the same noise.
    """
    posterior, packed = posteriors(model, params, batches), list(batches)
    costs, rng = jax.jit(partial(dialog_costs, model)), np.random.default_rng(seed)

    def reconstruction(latents: np.ndarray, key: jax.Array) -> float:
        passes = (costs(params, b, key=key, conversation=latents[b.dialogs]) for b in packed)
        return float(np.sum([[*each.reconstruction.values()] for each in passes])) / len(latents)

    own, shuffled = np.zeros((2, shuffles))
    for index, key in enumerate(jax.random.split(jax.random.key(seed), shuffles)):
        noise = jax.random.normal(jax.random.fold_in(key, 2**32 - 1), posterior.mean.shape)
        latents = np.asarray(reparameterise(posterior, noise))
        own[index] = reconstruction(latents, key)
        shuffled[index] = reconstruction(rng.permutation(latents), key)
    return {
        "own": float(own.mean()),
        "shuffled": float(shuffled.mean()),
        "rise": float(np.mean(shuffled - own)),
        "rise_std": float(np.std(shuffled - own, ddof=1)),
    }


def rouge_l(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """The F1 score of the longest common subsequence of two lists of words."""
    return 2 * LCSseq.similarity(first, second) / max(1, len(first) + len(second))


def word_entropy(words: Sequence[str], training: Counter[str]) -> float:
    """Bits per word under the training split's unigrams, with one added to every count."""
    total = training.total() + len(training) + 1
    return fmean(-log2((training[word] + 1) / total) for word in words) if words else 0.0


def act_entropy(turns: Iterable[Iterable[Act]]) -> float:
    """The entropy in bits of the acts that the turns make."""
    counts = Counter(act for acts in turns for act in acts)
    return float(entropy(list(counts.values()), base=2)) if counts else 0.0


def language(run: Run, anchors: Sequence[Dialog], seed: int) -> dict[str, float]:
    """Table 4: ROUGE-L and bits per word of a dialog drawn from each anchor's posterior.

    The floor sets each drawn dialog against another anchor.
    """
    prepared = run.prepared
    around = np.array(posteriors(prepared.model, run.params, prepared.batches(anchors)))
    drawn = list(map(_words, dialogs_around(run, around, np.arange(len(anchors)), seed)))
    real = [_words(dialog.turns) for dialog in anchors]
    order = np.random.default_rng(seed).permutation(len(real))
    training = Counter(word for dialog in prepared.corpus.train for word in _words(dialog.turns))
    return {
        "rouge_l": fmean(map(rouge_l, drawn, real)),
        "rouge_l_floor": fmean(
            rouge_l(drawn[a], real[b]) for a, b in zip(order, np.roll(order, 1), strict=True)
        ),
        "word_entropy": word_entropy([word for words in drawn for word in words], training),
        "real_word_entropy": word_entropy([word for words in real for word in words], training),
    }


def conversation_information(run: Run, dialogs: Sequence[Dialog], seed: int) -> float:
    """The MI of dialog and z^(c) over all `dialogs`. A batch's would stop at log(batch size)."""
    posterior = posteriors(run.prepared.model, run.params, run.prepared.batches(dialogs))
    noise = jax.random.normal(jax.random.key(seed), posterior.mean.shape)
    return float(jax.jit(mutual_information)(posterior, reparameterise(posterior, noise)))


def user_odds(
    run: Run, dialogs: Sequence[Dialog], seed: int, *, seeing: bool = False
) -> list[np.ndarray]:
    """For each user turn, the log odds of every act, given the real turns before it.

    With `seeing`, the latents are given that turn too.
    """
    foresee = jax.jit(partial(foresee_acts, run.prepared.model, seeing=seeing))
    found = [list[np.ndarray]() for _ in dialogs]
    for batch in run.prepared.batches(dialogs):
        odds = np.asarray(foresee(run.params, batch, key=jax.random.key(seed)))
        for turn in np.flatnonzero(batch.speakers == USER):
            found[batch.dialogs[batch.turns.sequence[turn]]].append(odds[turn])
    return [odds for dialog in found for odds in dialog]


def held_to(steering: Steering, odds: np.ndarray) -> np.ndarray:
    """The likeliest set of acts under the log `odds` that `steering` allows, as flags."""
    chosen = (odds > 0) & np.asarray(steering.acts)
    if steering.one_of.any():
        chosen[np.where(steering.one_of, odds, -np.inf).argmax()] = True
    return chosen


def by_rule(goal: Goal, before: Sequence[Turn]) -> set[Act]:
    """A user without a model: every wish that is untold, or else every request."""
    left = untold(goal, before)
    return {act for act in left if act.sets_goal} or set(left)


def simulation(run: Run, dialogs: Sequence[Dialog], seed: int) -> dict[str, float]:
    """Table 5: how well `run` predicts each user turn's acts from the real turns before it.

    A turn is right if its whole set of acts is. The floor always gives the commonest real set.
    """
    vocabulary, odds = run.prepared.vocabulary, user_odds(run, dialogs, seed)
    real = [set(turn.acts) for turn in user_turns(dialogs)]
    places = [
        (goal_of(dialog), dialog.turns[:index])
        for dialog in dialogs
        for index, turn in enumerate(dialog.turns)
        if turn.speaker == "user"
    ]

    def acts(flags: np.ndarray) -> set[Act]:
        return {vocabulary.acts[index] for index in np.flatnonzero(flags)}

    def accuracy(predicted: Iterable[set[Act]]) -> float:
        return fmean(map(set.__eq__, predicted, real))

    free = [acts(each > 0) for each in odds]
    steerings = (next_acts(vocabulary, *place, {})[0] for place in places)
    sets = Counter(frozenset(turn.acts) for turn in user_turns(run.prepared.corpus.train))
    return {
        "act_accuracy": accuracy(free),
        "act_accuracy_seeing": accuracy(
            acts(each > 0) for each in user_odds(run, dialogs, seed, seeing=True)
        ),
        "act_accuracy_floor": accuracy(repeat(set(sets.most_common(1)[0][0]))),
        "act_accuracy_with_goal": accuracy(map(acts, map(held_to, steerings, odds))),
        "act_accuracy_by_rule": accuracy(starmap(by_rule, places)),
        "act_entropy": act_entropy(free),
        "real_act_entropy": act_entropy(real),
        "acts_per_turn": fmean(map(len, free)),
        "real_acts_per_turn": fmean(map(len, real)),
    }


def _words(turns: Sequence[Turn]) -> list[str]:
    return [word for turn in turns for word in tokenize(turn.text)]
