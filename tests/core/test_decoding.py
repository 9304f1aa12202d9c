import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vhda_jax.core.decoding import decode
from vhda_jax.core.settings import Decoding

SIZE, LIMIT, END = 4, 5, 0
KEY = jax.random.key(0)


def step(weights, state, token):
    """A decoder whose logits depend on the whole prefix, so a mixed-up state shows."""
    xp = state.__array_namespace__()
    state = xp.tanh(state @ weights[:6] + weights[6 + token])
    return state, 2.5 * state[:SIZE] - 2.0 * (xp.arange(SIZE) == END)


def decoded(weights, **settings):
    def one(own):
        decoding = Decoding(**settings)
        return decode(partial(step, own), jnp.zeros(6), decoding, end=END, limit=LIMIT, key=KEY)

    return np.asarray(jax.jit(jax.vmap(one))(weights)).tolist()


def log_probability(weights, tokens):
    state, total = np.zeros(6), 0.0
    for last, token in zip((END, *tokens), tokens, strict=False):
        state, logits = step(weights, state, last)
        total += logits[token] - np.logaddexp.reduce(logits)
    return total


@pytest.fixture(scope="module")
def models():
    return np.random.default_rng(0).normal(size=(30, 6 + SIZE, 6)).astype(np.float32)


def test_a_wide_beam_finds_the_sequence_that_enumeration_finds(models):
    every = [(*w, END) for n in range(LIMIT) for w in itertools.product(range(1, SIZE), repeat=n)]
    best = [max(every, key=partial(log_probability, weights)) for weights in models]
    padded = [[*tokens, *[END] * (LIMIT - len(tokens))] for tokens in best]
    assert decoded(models, method="beam", beam_size=len(every)) == padded
    assert max(map(len, best)) > 2
    assert decoded(models, method="greedy") != padded


def test_greedy_takes_the_likeliest_token_and_stops_at_the_end(models):
    for weights, tokens in zip(models, decoded(models, method="greedy"), strict=True):
        state, expected = np.zeros(6), [END]
        while len(expected) == 1 or (expected[-1] != END and len(expected) <= LIMIT):
            state, logits = step(weights, state, expected[-1])
            expected.append(int(logits.argmax()))
        assert tokens == (expected[1:] + [END] * LIMIT)[:LIMIT]


@pytest.mark.parametrize(("temperature", "min_p"), [(1.0, 0.0), (0.5, 0.0), (1.0, 0.3)])
def test_sampling_follows_the_tempered_and_truncated_distribution(temperature, min_p):
    chances = np.array([0.1, 0.0, 0.4, 0.3, 0.2])
    decoding = Decoding(temperature=temperature, min_p=min_p)

    def first_token(key):
        constant = lambda state, _: (state, jnp.log(chances))  # noqa: E731
        return decode(constant, jnp.zeros(1), decoding, end=END, limit=1, key=key)[0]

    counts = np.bincount(jax.vmap(first_token)(jax.random.split(KEY, 20_000)), minlength=5)
    expected = chances ** (1 / temperature) * (chances >= min_p * 0.4)
    np.testing.assert_allclose(counts / 20_000, expected / expected.sum(), atol=0.01)
    assert not counts[expected == 0].any()
