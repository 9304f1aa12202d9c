"""How varied a set of sentences is, how new, and how likely under a model."""

from collections.abc import Sequence

from dvam_jax.metrics import perplexity, score
from dvam_jax.run_folder import Run

NGRAMS = 15_000
"""The distinct share falls as a text grows, so only this many are counted."""


def distinct_share(sentences: Sequence[str], size: int) -> float:
    """The share of the first `NGRAMS` n-grams that are distinct."""
    ngrams = [
        tuple(words[start : start + size])
        for words in map(str.split, sentences)
        for start in range(len(words) - size + 1)
    ][:NGRAMS]
    return len(set(ngrams)) / max(len(ngrams), 1)


def sample_figures(sentences: Sequence[str], judge: Run) -> dict[str, float]:
    """`ppl` is that of the sentences under `judge`, and a bound unless it is a language model."""
    encoded, known = judge.vocabulary.encode(sentences), set(judge.texts.train)
    scores = score(judge.config, judge.params, encoded)
    return {
        "sentences": len(sentences),
        "mean_words": sum(map(len, encoded)) / len(sentences),
        "ppl": perplexity(scores.rec + scores.kl, encoded),
        **{f"distinct_{size}": distinct_share(sentences, size) for size in (1, 2, 3)},
        "copied": sum(sentence in known for sentence in sentences) / len(sentences),
    }
