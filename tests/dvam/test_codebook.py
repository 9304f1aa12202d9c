import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dvam_jax import Codebook, init_codebook, quantise, restart_dead_codes, update_codebook


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def book_of(vectors, counts):
    vectors, counts = np.float32(vectors), np.float32(counts)
    return Codebook(vectors, counts, counts[:, None] * vectors)


def test_the_moving_averages_equal_a_plain_loop(rng):
    book = book_of(rng.normal(size=(6, 3)), rng.uniform(0.5, 2, 6))
    vectors, counts, sums = (np.float64(part) for part in book)

    @jax.jit
    def step(book, encoded, mask):
        return update_codebook(book, encoded, quantise(book, encoded).codes, mask, decay=0.9)

    for _ in range(4):
        encoded, mask = np.float32(rng.normal(size=(5, 4, 3))), rng.random((5, 4)) < 0.7
        book = step(book, encoded, mask)
        counts, sums = 0.9 * counts, 0.9 * sums
        for h in encoded[mask]:
            k = min(range(6), key=lambda k: np.sum((h - vectors[k]) ** 2))
            counts[k] += 0.1
            sums[k] += 0.1 * h
        total = counts.sum()
        vectors = sums / (total * (counts + 1e-5) / (total + 6e-5))[:, None]
        for ours, plain in zip(book, (vectors, counts, sums), strict=True):
            np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-6)


def test_the_gradient_passes_straight_through_and_never_reaches_the_book(rng):
    book = book_of(rng.normal(size=(6, 3)), np.ones(6))
    encoded, pull = np.float32(rng.normal(size=(2, 8, 3)))

    def objective(book, encoded):
        found = quantise(book, encoded)
        return jnp.sum(pull * found.vectors) + 5 * found.commitment.sum(), found

    (d_book, d_encoded), found = jax.jit(jax.grad(objective, (0, 1), has_aux=True))(book, encoded)
    np.testing.assert_array_equal(found.vectors, book.vectors[found.codes])
    np.testing.assert_allclose(d_encoded, pull + 10 * (encoded - found.vectors), atol=1e-5)
    assert not any(part.any() for part in d_book)


def test_a_common_offset_does_not_blur_the_nearest_code(rng):
    vectors = np.float32(100 + 0.01 * rng.normal(size=(32, 3)))
    found = jax.jit(quantise)(book_of(vectors, np.ones(32)), vectors)
    assert found.codes.tolist() == [*range(32)]


def test_a_book_starts_from_distinct_real_vectors_and_does_not_blow_up(rng):
    distinct = np.float32(rng.normal(size=(6, 3)))
    encoded = np.concatenate([distinct[[0] * 20], distinct, np.full((4, 3), 99, "f")])

    @jax.jit
    def start(encoded, mask):
        book = init_codebook(encoded, mask, 6, key=jax.random.key(0))
        return book, update_codebook(book, encoded, np.zeros(30, int), np.arange(30) < 1)

    book, after = start(encoded, np.arange(30) < 26)
    assert sorted(book.vectors.tolist()) == sorted(distinct.tolist())
    np.testing.assert_allclose(book.counts, 26 / 6)
    np.testing.assert_allclose(after.vectors[1:], book.vectors[1:], rtol=1e-4)
    of_two = start(encoded, np.arange(30) < 22)[0].vectors
    assert len(np.unique(of_two, axis=0)) == 6
    assert np.abs(of_two[:, None] - distinct[:2]).max(-1).min(-1).max() < 0.1


def test_each_dead_code_takes_a_real_vector_of_its_own_while_there_are_any():
    book = book_of(np.zeros((5, 1)), [0.001, 0.5, 0.002, 0.003, 0.494])
    encoded, mask = np.float32([[1], [2], [3]]), np.array([True, False, True])
    after = jax.jit(restart_dead_codes)(book, encoded, mask, np.float32([0.9, 0.1, 0.5]))
    assert after.vectors[:, 0].tolist() == [3, 0, 1, 0, 0]
    np.testing.assert_allclose(after.counts, [0.2, 0.5, 0.2, 0.003, 0.494], rtol=1e-6)
    np.testing.assert_allclose(after.sums, after.counts[:, None] * after.vectors)
