"""Speed and memory of one preset. Peak memory is the process's, so give each its own."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import msgspec

from vhda_jax.augment.prepared import prepare
from vhda_jax.augment.task import build_task
from vhda_jax.core.settings import Decoding
from vhda_jax.core.training import compile_update, fresh_state, run_steps
from vhda_jax.corpus.dialog import Corpus
from vhda_jax.corpus.vocabulary import END_OF_DIALOG, END_OF_TURN
from vhda_jax.evaluation.flops import matmul_flops, matmul_rate
from vhda_jax.model import VHDA, Sampling, preset, sample_dialogs

_DIALOGS, _TURNS, _WORDS = 32, 10, 30
_STEPS_INSPECTED = 500


class Rate(msgspec.Struct):
    """Dialogs per second, over the repeats."""

    median: float
    lowest: float
    highest: float


class Speed(msgspec.Struct):
    preset: str
    device: str
    parameters: int
    matmul_gflops: float
    training: Rate
    matmul_share: float
    """The training step's matrix products per second, over the machine's rate."""
    real_token_share: float
    shapes: int
    greedy: Rate
    beam: Rate
    peak_gb: float


def measure_speed(corpus: Corpus, preset_name: str, *, repeats: int, seed: int) -> Speed:
    config, training = preset(preset_name)
    prepared, key = prepare(corpus, config), jax.random.key(seed)
    task = build_task(prepared, training)
    batches = [task.batch(step) for step in range(_STEPS_INSPECTED)]
    state, advance = fresh_state(task, training, key), compile_update(task.loss, training)
    flops = matmul_flops(jax.make_jaxpr(advance)(state, batches[0], key).jaxpr)

    seconds, last = [], time.perf_counter()
    for _, after in run_steps(advance, state, task, key, range(2 + 4 * repeats)):
        state, now = after, time.perf_counter()
        seconds.append(now - last)
        last = now
    seconds = seconds[2:]  # Compilation, and the first touch of the memory.
    per_batch = statistics.mean(int((batch.dialogs >= 0).sum()) for batch in batches)
    machine = matmul_rate()
    generation = partial(_generation_rate, prepared.model, state.average, key, repeats)
    return Speed(
        preset=preset_name,
        device=jax.devices()[0].device_kind,
        parameters=sum(leaf.size for leaf in jax.tree.leaves(state.params)),
        matmul_gflops=machine / 1e9,
        training=_rate(per_batch, seconds),
        matmul_share=flops / statistics.median(seconds) / machine,
        real_token_share=sum(int(batch.words.packing.mask.sum()) for batch in batches)
        / sum(batch.words.ids.size for batch in batches),
        shapes=len({tuple(leaf.shape for leaf in jax.tree.leaves(batch)) for batch in batches}),
        greedy=generation("greedy"),
        beam=generation("beam"),
        peak_gb=_peak_bytes() / 1e9,
    )


def _rate(dialogs: float, seconds: list[float]) -> Rate:
    return Rate(*(dialogs / pick(seconds) for pick in (statistics.median, max, min)))


def _generation_rate(
    model: VHDA, params: Any, key: jax.Array, repeats: int, method: Literal["greedy", "beam"]
) -> Rate:
    """With both ends barred, every dialog runs to the limits, so the work is fixed."""
    params = jax.tree.map(lambda leaf: leaf, params)
    for layer, end in (
        (params["words"], END_OF_TURN),
        (params["labels"]["speaker"]["output"], END_OF_DIALOG),
    ):
        layer["bias"] = layer["bias"].at[end].set(-1e4)
    sampling = Sampling(decoding=Decoding(method=method), max_turns=_TURNS, max_words=_WORDS)
    sample = partial(
        jax.jit(partial(sample_dialogs, model, sampling=sampling)),
        params,
        jnp.zeros((_DIALOGS, model.config.conversation_latent)),
        keys=jax.random.split(key, _DIALOGS),
    )
    return _rate(_DIALOGS, [_seconds(sample) for _ in range(repeats + 1)][1:])


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def _peak_bytes() -> float:
    """On an accelerator its own memory, and otherwise the process's resident set."""
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"]
    if sys.platform == "win32":
        return float("nan")
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
