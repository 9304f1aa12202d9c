import jax
import jax.numpy as jnp

from vhda_jax.evaluation.flops import matmul_flops
from vhda_jax.evaluation.speed import measure_speed


def test_products_are_counted_through_scans_and_calls():
    def program(x, w):
        return (
            jax.lax.scan(lambda h, _: (jax.jit(jnp.matmul)(h, w), None), x, length=7)[0] @ w[:, :2]
        )

    jaxpr = jax.make_jaxpr(program)(jnp.ones((3, 5)), jnp.ones((5, 5))).jaxpr
    assert matmul_flops(jaxpr) == 7 * 2 * 3 * 5 * 5 + 2 * 3 * 5 * 2


def test_the_benchmark_measures_everything(sample):
    speed = measure_speed(sample, "tiny", repeats=1, seed=0)
    assert speed.shapes == 1
    assert 0.6 <= speed.real_token_share <= 1
    assert all(
        0 < r.lowest <= r.median <= r.highest for r in (speed.training, speed.greedy, speed.beam)
    )
    assert min(speed.matmul_share, speed.peak_gb) > 0
