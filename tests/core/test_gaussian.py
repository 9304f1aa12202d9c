import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from vhda_jax.core.gaussian import Gaussian, gaussian_kl, mutual_information, reparameterise


def gaussian(mean, std):
    return Gaussian(jnp.array(mean, float), jnp.array(std, float))


def test_kl_matches_the_closed_form_and_the_integral():
    q, p = gaussian([1, 0], [2, 0.5]), gaussian([0, -1], [1, 3])
    closed = np.log(1 / 2) + (4 + 1) / 2 - 0.5 + np.log(3 / 0.5) + (0.25 + 1) / 18 - 0.5
    pairs = [(stats.norm(1, 2), stats.norm(0, 1)), (stats.norm(0, 0.5), stats.norm(-1, 3))]
    integral = sum(
        integrate.quad(lambda x, a=a, b=b: a.pdf(x) * (a.logpdf(x) - b.logpdf(x)), -20, 20)[0]
        for a, b in pairs
    )
    assert gaussian_kl(q, p) == pytest.approx(closed, rel=1e-5)
    assert gaussian_kl(q, p) == pytest.approx(integral, rel=1e-5)
    assert gaussian_kl(q, q) == 0


@pytest.mark.parametrize(("distance", "expected"), [(0, 0), (1000, np.log(8))])
def test_information_is_zero_for_equal_posteriors_and_log_n_for_distant_ones(distance, expected):
    posteriors = gaussian(distance * np.eye(8), np.ones((8, 8)))
    draws = reparameterise(posteriors, jax.random.normal(jax.random.key(0), (8, 8)))
    assert mutual_information(posteriors, draws) == pytest.approx(expected, abs=1e-5)


def test_information_matches_a_gaussian_channel():
    signal, noise = jax.random.normal(jax.random.key(0), (2, 3000, 1))
    posteriors = Gaussian(2 * signal, jnp.ones_like(signal))
    estimate = mutual_information(posteriors, reparameterise(posteriors, noise))
    assert estimate == pytest.approx(0.5 * np.log(1 + 2**2), abs=0.04)


def test_information_is_equation_10_over_the_unmasked_rows():
    mean, std, draws = np.random.default_rng(0).uniform(0.5, 2, (3, 6, 2))
    density = [[stats.norm(mean[j], std[j]).pdf(z).prod() for j in range(4)] for z in draws[:4]]
    expected = np.mean([np.log(row[i] / np.mean(row)) for i, row in enumerate(density)])
    estimate = mutual_information(gaussian(mean, std), jnp.array(draws), jnp.arange(6) < 4)
    assert estimate == pytest.approx(expected, abs=1e-5)
