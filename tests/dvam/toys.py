"""Networks and corpora small enough to check by brute force."""

from dataclasses import replace
from itertools import product

import jax
import numpy as np

from dvam_jax import init_prior, preset
from dvam_jax.network import init_network

SIZES = {
    "word_size": 12,
    "hidden_size": 16,
    "latent_size": 4,
    "attention_size": 8,
    "prior_size": 16,
}
SETTINGS = SIZES | {"codes": 16, "batch_size": 8, "validate_every": 60, "learning_rate": 0.03}
SENTENCES = [
    " ".join(words)
    for words in product(
        ("Ann", "<b>Bo</b>", "小明", "Di"), ("sees", "likes", "has"), ("cats", "red hats", "a b c")
    )
]
WORDS = 7


def config_of(model, size="tiny", **changes):
    return replace(preset(size, model=model)[0], **(SIZES | {"codes": 5} | changes))


def drawn_like(make, seed=0):
    """Weights large enough that every part matters, without compiling an initialiser."""
    rng, shapes = np.random.default_rng(seed), jax.eval_shape(make, jax.random.key(0))
    return jax.tree.map(lambda leaf: rng.uniform(-0.7, 0.7, leaf.shape).astype("f"), shapes)


def prior_of(config):
    return drawn_like(lambda key: init_prior(config, key))


def params_of(config, words=WORDS):
    params = drawn_like(lambda key: init_network(config, words, key))
    if config.latent == "discrete":
        vectors = np.random.default_rng(1).normal(0, 0.3, (config.codes, config.latent_size))
        book = {"vectors": vectors, "counts": np.ones(config.codes), "sums": vectors}
        params["carried"] = {"codebook": {name: part.astype("f") for name, part in book.items()}}
    return params


def sentences_of(*lengths):
    rng = np.random.default_rng(2)
    return [rng.integers(1, WORDS, length, np.int32) for length in lengths]


def every_sequence(symbols, longest):
    """Of up to `longest` symbols: padded rows, and their lengths."""
    found = [each for size in range(longest + 1) for each in product(range(symbols), repeat=size)]
    rows = [[*each, *[0] * (longest - len(each))] for each in found]
    return np.array(rows, np.int32), np.array([*map(len, found)], np.int32)
