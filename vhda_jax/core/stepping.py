"""A model's task, and its steps run back to back so that the devices never wait for the host."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import jax
from jax.sharding import Mesh
from jaxtyping import Array

from vhda_jax.core.devices import distribute, replicate, replicated, single_device_mesh
from vhda_jax.core.metrics_log import Row
from vhda_jax.core.settings import TrainingConfig
from vhda_jax.core.update import Loss, Optimiser, TrainState, initial_state, update

STEPS_IN_FLIGHT = 2
"""Enough to hide the host's work, and few enough for a prompt stop."""
_BATCHES_AHEAD = 3


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a model gives the loop."""

    init: Callable[[Array], Any]
    """From a key to parameters."""
    loss: Loss
    batch: Callable[[int], Any]
    """This host's part of a step's batch, which `loss` gets whole, split over `mesh` along its
    first axis. It depends on the step alone, which makes resumption exact. It is called from a
    background thread."""
    validate: Callable[[Any], dict[str, float]]
    """From replicated weights to figures, the same on every host, of which the lowest `loss`
    marks the best checkpoint."""
    warmup_steps: int = 0
    """Patience is not spent before this step."""
    mesh: Mesh = field(default_factory=single_device_mesh)
    optimiser: Optimiser | None = None
    """By default Adam at a constant rate."""
    review: Callable[[TrainState, list[Row], Callable[[], TrainState]], TrainState] | None = None
    """After each scheduled validation, from the state and the rows so far to the state to go on
    from. The third argument reads the best earlier checkpoint."""
    converged: Callable[[list[Row]], bool] = lambda rows: False
    """Whether the scheduled rows so far end the run."""


def compile_update(
    loss: Loss, config: TrainingConfig, mesh: Mesh | None = None, optimiser: Optimiser | None = None
) -> Callable[..., Any]:
    """From state, batch and key to state and terms. Several devices need their `mesh` named."""
    placement = None if mesh is None else replicated(mesh)
    step = partial(update, loss, config, optimiser=optimiser)
    return jax.jit(step, donate_argnums=0, out_shardings=placement)


def fresh_state(task: Task, config: TrainingConfig, key: Array) -> TrainState:
    unoptimised = {"xla_backend_optimization_level": 0}  # It runs once.
    start = jax.jit(
        partial(_start, task, config),
        out_shardings=replicated(task.mesh),
        compiler_options=unoptimised,
    )
    return start(key)


def state_shapes(task: Task, config: TrainingConfig) -> TrainState:
    return jax.eval_shape(partial(_start, task, config), jax.random.key(0))


def _start(task: Task, config: TrainingConfig, key: Array) -> TrainState:
    # A weakly typed leaf would come back strong, and the step would be compiled again.
    params = jax.tree.map(lambda x: jax.lax.convert_element_type(x, x.dtype), task.init(key))
    return initial_state(params, config, task.optimiser)


def run_steps(
    advance: Callable[..., Any], state: TrainState, task: Task, key: Array, steps: range
) -> Generator[tuple[dict[str, Array], TrainState], None, None]:
    """Each step's terms and state, of which the latest `STEPS_IN_FLIGHT` may not be computed yet.

    A state lasts until the next is asked for, since that step takes over its buffers.
    """
    key = jax.random.wrap_key_data(replicate(jax.random.key_data(key), task.mesh))
    in_flight: deque[Array] = deque()
    with closing(_batches(task, steps)) as batches:
        for batch in batches:
            state, terms = advance(state, batch, key)
            in_flight.append(terms["loss"])
            if len(in_flight) > STEPS_IN_FLIGHT:
                in_flight.popleft().block_until_ready()
            yield terms, state


def _batches(task: Task, steps: range) -> Generator[Any, None, None]:
    """Packed and put on the devices by another thread, a few steps before they are needed."""
    packer = ThreadPoolExecutor(1, "batches")
    orders = (packer.submit(lambda s: distribute(task.batch(s), task.mesh), s) for s in steps)
    try:
        ahead = deque(islice(orders, _BATCHES_AHEAD))
        while ahead:
            yield ahead.popleft().result()
            ahead.extend(islice(orders, 1))
    finally:
        packer.shutdown(cancel_futures=True)
