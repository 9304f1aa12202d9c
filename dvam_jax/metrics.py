"""Rec, KL and a perplexity that is an upper bound, with the figures that show a collapse."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from dvam_jax.config import TextConfig
from dvam_jax.latent_use import active_units, code_use, information
from dvam_jax.layers import Params
from dvam_jax.reading import SCORES, Reader
from dvam_jax.run_folder import Run
from dvam_jax.texts import UNKNOWN, Texts
from vhda_jax.core.devices import replicate, single_device_mesh
from vhda_jax.core.errors import UserError
from vhda_jax.core.progress import progress

SAMPLES = 10
_LARGEST_EXPONENT = 700


class Scores(NamedTuple):
    rec: np.ndarray
    """-E log p(x | z) of each sentence."""
    kl: np.ndarray
    """KL(q(z | x) || p(z)) of each sentence. DVAM pays for every code, and for the length."""
    weighted: np.ndarray
    """The importance-weighted estimate of each -log p(x). With one point for q, it is the sum."""
    details: dict[str, float]


def score(
    config: TextConfig,
    params: Params,
    sentences: Sequence[np.ndarray],
    *,
    samples: int = 1,
    seed: int = 0,
    batch_size: int = 32,
) -> Scores:
    """Teacher-forced, without dropout, and over `samples` draws where the latent is Gaussian."""
    mesh = single_device_mesh()
    params, reader = replicate(params, mesh), Reader(config, sentences, batch_size, mesh)
    found = reader.read(params, SCORES, seed)
    rec = reader.sums(found["rec"])
    if config.latent == "none":
        return Scores(rec, np.zeros_like(rec), rec, {})
    if config.latent == "discrete":
        prior = Reader(None, reader.apart(found["codes"] + 1), batch_size, mesh)
        costs = prior.read(params["prior"])["kl"]
        kl, length = prior.sums(costs), prior.lasts(costs)
        details = code_use(found["codes"]) | {
            "codes": config.codes,
            "kl_of_length": float(length.mean()),
            "mean_nats_per_code": float(np.mean((kl - length) / reader.lengths)),
        }
        return Scores(rec, kl, rec + kl, details)
    details = {}
    if not config.attends:  # GVAM's means vary with the position even when they carry nothing.
        mean, std = reader.lasts(found["mean"]), reader.lasts(found["std"])
        details = {"active_units": active_units(mean), "mi": information(mean, std)}
    draws = []
    with progress("draws", samples) as report:
        for draw in range(samples):
            found = reader.read(params, SCORES, seed, draw) if draw else found
            draws.append([reader.sums(found[name]) for name in ("rec", "kl", "log_ratio")])
            report(draw + 1)
    recs, kls, log_ratios = np.swapaxes(draws, 0, 1)
    weighted = math.log(samples) - logsumexp(-recs - log_ratios, 0)
    return Scores(recs.mean(0), kls.mean(0), weighted, details)


def perplexity(costs: np.ndarray, sentences: Sequence[np.ndarray]) -> float:
    """Over the words and the ends of all the sentences together."""
    tokens = sum(len(words) + 1 for words in sentences)
    return math.exp(min(costs.sum() / tokens, _LARGEST_EXPONENT))


def split_to_score(texts: Texts, asked: str | None) -> str:
    split = asked or ("test" if texts.test else "validation")
    if split not in texts.splits:
        raise UserError(f"{texts.name} has no {split} split, only {' and '.join(texts.splits)}.")
    return split


def evaluate(
    run: Run, split: str | None = None, *, samples: int = SAMPLES, seed: int = 0
) -> dict[str, Any]:
    """In nats per sentence, on `split`: by default test, or validation where there is none."""
    splits, manifest = run.texts.splits, run.manifest
    split = split_to_score(run.texts, split)
    if samples < 1:
        raise UserError(f"samples is {samples}, but must be at least 1.")
    sentences, size = run.vocabulary.encode(splits[split]), manifest.training.batch_size
    scores = score(run.config, run.params, sentences, samples=samples, seed=seed, batch_size=size)
    words = np.concatenate(sentences)
    figures = {
        "model": manifest.model,
        "dataset": manifest.dataset,
        **({"note": manifest.note} if manifest.note else {}),
        "split": split,
        "step": run.step,
        "sentences": len(sentences),
        "tokens": len(words) + len(sentences),
        "unknown_share": float(np.mean(words == UNKNOWN)),
        "rec": float(scores.rec.mean()),
        "kl": float(scores.kl.mean()),
        "ppl": perplexity(scores.rec + scores.kl, sentences),
        **scores.details,
    }
    if run.config.latent in ("sentence", "gaussian"):
        figures["iw_samples"], figures["iw_nll"] = samples, float(scores.weighted.mean())
        figures["iw_ppl"] = perplexity(scores.weighted, sentences)
    return figures
