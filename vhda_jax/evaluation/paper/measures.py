"""The measures of Tables 4 and 5."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from math import log2
from statistics import fmean

import jax
import numpy as np
from scipy.stats import entropy

from vhda_jax.augment.anchored import dialogs_around
from vhda_jax.augment.drawing import posteriors
from vhda_jax.augment.run_folder import Run
from vhda_jax.corpus.dialog import Act, Dialog, Turn, user_turns
from vhda_jax.corpus.tokens import tokenize
from vhda_jax.corpus.vocabulary import USER
from vhda_jax.model.objective import foresee_acts


def rouge_l(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """The F1 score of the longest common subsequence, found by Allison and Dix's bit strings."""
    places: dict[Hashable, int] = {}
    for index, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << index
    row = 0
    for word in second:
        either = row | places.get(word, 0)
        row = either & ((either - (row << 1 | 1)) ^ either)
    return 2 * row.bit_count() / max(1, len(first) + len(second))


def word_entropy(words: Sequence[str], training: Counter[str]) -> float:
    """Bits per word under the training split's unigrams, with one added to every count."""
    total = training.total() + len(training) + 1
    return fmean(-log2((training[word] + 1) / total) for word in words) if words else 0.0


def act_entropy(turns: Iterable[Iterable[Act]]) -> float:
    """Of the acts that the turns make, in bits."""
    counts = Counter(act for acts in turns for act in acts)
    return float(entropy(list(counts.values()), base=2)) if counts else 0.0


def language(run: Run, anchors: Sequence[Dialog], seed: int) -> dict[str, float]:
    """Of a dialog drawn from each anchor's posterior. The floor sets it against another anchor."""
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


def user_acts(run: Run, dialogs: Sequence[Dialog], seed: int) -> list[set[Act]]:
    """For each user turn, those predicted from the real turns before it."""
    foresee = jax.jit(partial(foresee_acts, run.prepared.model))
    acts, found = run.prepared.vocabulary.acts, [list[set[Act]]() for _ in dialogs]
    for batch in run.prepared.batches(dialogs):
        flags = np.asarray(foresee(run.params, batch, key=jax.random.key(seed)))
        for turn in np.flatnonzero(batch.speakers == USER):
            predicted = {acts[index] for index in np.flatnonzero(flags[turn])}
            found[batch.dialogs[batch.turns.sequence[turn]]].append(predicted)
    return [predicted for dialog in found for predicted in dialog]


def simulation(run: Run, dialogs: Sequence[Dialog], seed: int) -> dict[str, float]:
    """A turn is right if its set of acts is. The floor always gives the commonest real set."""
    predicted, real = user_acts(run, dialogs, seed), [set(t.acts) for t in user_turns(dialogs)]
    sets = Counter(frozenset(turn.acts) for turn in user_turns(run.prepared.corpus.train))
    return {
        "act_accuracy": fmean(map(set.__eq__, predicted, real)),
        "act_accuracy_floor": fmean(acts == sets.most_common(1)[0][0] for acts in real),
        "act_entropy": act_entropy(predicted),
        "real_act_entropy": act_entropy(real),
    }


def _words(turns: Sequence[Turn]) -> list[str]:
    return [word for turn in turns for word in tokenize(turn.text)]
