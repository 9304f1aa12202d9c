"""Whether a machine trains, samples and resumes as a CPU does, and how fast."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import msgspec
from msgspec.structs import replace

import dvam_jax
from vhda_jax.corpus import load_corpus
from vhda_jax.evaluation.speed import Speed, generation_speed, tracker_speed, training_speed
from vhda_jax.evaluation.text import load_texts
from vhda_jax.evaluation.workers import Pool
from vhda_jax.generator.generation import generate
from vhda_jax.generator.run_folder import load_run
from vhda_jax.generator.training import fit
from vhda_jax.model.config import MODELS as DIALOG_MODELS
from vhda_jax.trackers import track
from vhda_jax.training.history import Row, read_rows
from vhda_jax.training.process import usable_cores

logger = logging.getLogger(__name__)

MODELS = (*DIALOG_MODELS, "dvam", "gvam", "vae", "lm", "gce")
TOLERANCE = 0.02
"""Of a mean loss. Accelerators round their products more coarsely, and training spreads that."""

_DATASET, _PRESET, _SAMPLES = "sample", "tiny", 8
_STEPS = 50
"""Losses are compared over so many."""
_STEPS_TO_WRITE = 200
"""Sooner than this, vhda's verifier refuses nearly every turn."""
_KILLED = "vhda"
_SIZE: dict[str, Any] = {"preset_name": "small", "precision": "float32", "seed": 0}
_MEASURES: dict[str, Callable[..., list[Speed]]] = {
    "training": partial(training_speed, **_SIZE),
    "generation": partial(generation_speed, **_SIZE),
    "a tracker": partial(tracker_speed, name="gce", **_SIZE),
}

Job = Callable[[], float | None]
"""It may give a loss."""


class Finding(msgspec.Struct, omit_defaults=True):
    name: str
    passed: bool
    loss: float | None = None
    expected: float | None = None
    """On one CPU device, or for a resumed run without the kill."""
    error: str | None = None


class Checkup(msgspec.Struct):
    passed: bool
    jax: str
    devices: list[str]
    seconds: float
    findings: list[Finding]
    speeds: list[Speed]


def check_machine(repeats: int, workers: int | None = None) -> Checkup:
    """Train and sample each model on this host's devices, kill and resume one, and take rates.

    A part that fails becomes a finding, and the others go on. Compiling takes most of the time, so
    `workers` processes share the devices: by default one for each core on a lone CPU or GPU.
    """
    start = time.monotonic()
    with closing(Pool(1)) as own:  # This process must leave the devices to its workers.
        platform, devices = own.submit(_devices).result()
    logger.info("Checking %s. It takes some minutes.", ", ".join(devices))
    cores = len(usable_cores())
    workers = workers or (min(cores, len(MODELS)) if len(devices) == 1 and platform != "tpu" else 1)
    with TemporaryDirectory() as scratch, ExitStack() as pools:
        folder = Path(scratch)
        pool = partial(Pool, cache=str(folder / "compiled"))
        jobs: dict[str, Job] = {model: partial(_exercise, model, folder) for model in MODELS}
        if workers > 1:
            jobs |= {f"compiling {work}": partial(_compile, work) for work in _MEASURES}
        references = None
        if devices != ["cpu"]:
            cpus, waiter = Pool(size := min(1 + cores // 3, len(MODELS))), ThreadPoolExecutor(1)
            pools.callback(cpus.close)
            on_a_cpu = {f"{m} on one CPU": partial(_on_a_cpu, m, folder) for m in MODELS}
            references = waiter.submit(_side_by_side, cpus, size, on_a_cpu)
        with closing(pool(workers)) as sharing:
            findings = _side_by_side(sharing, workers, jobs)[: len(MODELS)]
        if references:
            findings = list(map(_compared, findings, references.result()))
        findings.append(_killed_and_resumed(pool, folder))
        with closing(pool(1)) as own:
            rates = own.submit(_speeds, repeats)
            findings.append(_found("speed", rates))
    passed, seconds = all(each.passed for each in findings), round(time.monotonic() - start, 1)
    speeds = [] if rates.exception() else rates.result()
    return Checkup(passed, jax.__version__, devices, seconds, findings, speeds)


def _side_by_side(pool: Pool, size: int, jobs: Mapping[str, Job]) -> list[Finding]:
    running: dict[Future[Any], str] = {}
    waiting, found = list(jobs), {}
    while waiting or running:
        if waiting and len(running) < size:
            running[pool.submit(jobs[waiting[0]])] = waiting[0]
            del waiting[0]
            continue
        for task in wait(running, return_when=FIRST_COMPLETED).done:
            name = running.pop(task)
            found[name] = _found(name, task)
    return [found[name] for name in jobs]


def _found(name: str, task: Future[Any]) -> Finding:
    """Whatever `task` raises, even the death of its worker, is what the check is for."""
    if error := task.exception():
        finding = Finding(name, passed=False, error=f"{type(error).__name__}: {error}")
    else:
        loss = task.result()
        finding = Finding(name, passed=True, loss=loss if isinstance(loss, float) else None)
    logger.info("%s: %s", name, finding.error or "done.")
    return finding


def _compared(found: Finding, reference: Finding) -> Finding:
    if found.loss is None:
        return found
    if reference.loss is None:
        return replace(found, passed=False, error=f"{reference.name} failed: {reference.error}")
    close = math.isclose(found.loss, reference.loss, rel_tol=TOLERANCE)
    error = None if close else f"The losses are more than {TOLERANCE:.0%} apart."
    return replace(found, passed=close, expected=reference.loss, error=error)


def _devices() -> tuple[str, list[str]]:
    return jax.default_backend(), [device.device_kind for device in jax.local_devices()]


def _train(model: str, folder: Path, steps: int = _STEPS) -> list[Row]:
    settings = {"validate_every": _STEPS}
    if model in DIALOG_MODELS:
        corpus = load_corpus(_DATASET)
        fit(corpus, folder, model=model, preset=_PRESET, steps=steps, settings=settings)
    elif model == "gce":
        corpus = load_corpus(_DATASET)
        track(corpus, folder, tracker=model, preset=_PRESET, steps=steps, settings=settings)
    else:
        texts = load_texts(_DATASET)
        dvam_jax.fit(texts, folder, model=model, preset=_PRESET, steps=steps, settings=settings)
    return read_rows(folder)


def _exercise(model: str, scratch: Path) -> float:
    """Train `model` and have it write. Gives its mean loss over the first steps."""
    folder = scratch / model
    first, *_ = _train(model, folder, _STEPS_TO_WRITE if model == "vhda" else _STEPS)
    if model in DIALOG_MODELS:
        list(generate(load_run(folder), _SAMPLES))
    elif model != "gce":  # Which has predicted already, to be scored.
        list(dvam_jax.generate(dvam_jax.load_run(folder), _SAMPLES))
    return first.train["loss"]


def _on_a_cpu(model: str, scratch: Path) -> float:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    return _train(model, scratch / "cpu" / model)[0].train["loss"]


def _last_loss(folder: Path, steps: int) -> float:
    return _train(_KILLED, folder, steps)[-1].train["loss"]


def _killed_and_resumed(pool: Callable[[int], Pool], scratch: Path) -> Finding:
    """A run that is killed after a checkpoint must come to the loss of one that is not."""
    name, folder = f"{_KILLED}, killed and resumed", scratch / "killed"
    with closing(pool(1)) as own:  # Which ends the process at once, with no chance to save.
        training = own.submit(_last_loss, folder, 10**9)
        while not read_rows(folder):
            if wait([training], timeout=0.01).done:
                return _found(name, training)
    before = read_rows(folder)
    reached = before[-1].step + _STEPS  # A checkpoint may be ahead of its row.
    steps = max(_STEPS_TO_WRITE, reached + _STEPS)
    with closing(pool(1)) as own:
        resumed = _found(name, own.submit(_last_loss, folder, steps))
        unbroken = _found(f"{_KILLED}, unbroken", own.submit(_last_loss, scratch / _KILLED, steps))
    if read_rows(folder)[: len(before)] != before:  # A row holds its time too.
        return replace(resumed, passed=False, error="It began again, and did not resume.")
    return _compared(resumed, unbroken)


def _compile(work: str) -> None:
    _MEASURES[work](load_corpus(_DATASET), repeats=1)


def _speeds(repeats: int) -> list[Speed]:
    corpus = load_corpus(_DATASET)
    return [speed for measure in _MEASURES.values() for speed in measure(corpus, repeats=repeats)]
