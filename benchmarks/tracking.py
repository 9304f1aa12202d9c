"""Time the span tracker's training step, and one turn of a live session.

    python benchmarks/tracking.py CORPUS RUN

RUN is a span tracker of that corpus. Each figure is the median and the range of five repeats.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice

import jax

from vhda_jax.corpus import Corpus, Dialog, load_corpus
from vhda_jax.corpus.dialog import user_turns
from vhda_jax.corpus.loading import hold_out
from vhda_jax.evaluation.speed import rate
from vhda_jax.pretrained import load_pretrained
from vhda_jax.trackers import TrainedTracker, load_tracker
from vhda_jax.trackers.span.schema import learn_schema
from vhda_jax.trackers.span.tracker import built, span_task
from vhda_jax.trackers.training import named_preset
from vhda_jax.training.devices import single_device_mesh
from vhda_jax.training.step import Task, compile_update, fresh_state, run_steps

REPEATS, STEPS, DIALOGS = 5, 10, 20


def task_of(corpus: Corpus) -> Task:
    config, training = named_preset("span", "small")
    pretrained = load_pretrained(config.encoder)
    parts = built(config, learn_schema(corpus), pretrained.encoder.config, pretrained.tokenizer)
    return span_task(*parts, pretrained, corpus, training, single_device_mesh())


def training_rates(task: Task) -> Iterator[float]:
    """User turns a second, over each `STEPS` updates. The first figure includes compiling."""
    key, (_, training) = jax.random.key(0), named_preset("span", "small")
    advance = compile_update(task.loss, training, task.mesh, task.optimiser, task.frozen)
    state = fresh_state(task, training, key)
    for first in range(0, sys.maxsize, STEPS):
        steps, start = range(first, first + STEPS), time.perf_counter()
        *_, (_, state) = run_steps(advance, state, task, key, steps)
        jax.block_until_ready(state)
        seconds = time.perf_counter() - start
        yield sum(task.batch(step)[0].decided.sum() for step in steps) / seconds


def live_rate(tracker: TrainedTracker, dialogs: Sequence[Dialog]) -> float:
    """User turns a second, one at a time."""
    start = time.perf_counter()
    for dialog in dialogs:
        session = tracker.session()
        for turn in dialog.turns:
            session.step(turn)
    return len(user_turns(dialogs)) / (time.perf_counter() - start)


def show(work: str, rates: Sequence[float]) -> None:
    found = rate(1, [1 / each for each in rates])
    print(f"{work}: {found.median:.1f} ({found.lowest:.1f}-{found.highest:.1f}) turns a second")


def main(dataset: str, run: str) -> None:
    corpus, tracker = hold_out(load_corpus(dataset)), load_tracker(run)
    show("Training", list(islice(training_rates(task_of(corpus)), 1, REPEATS + 1)))
    tracker.session().step("Hello")
    # Other dialogs each time, since the tracker remembers how it has cut a text into tokens.
    parts = (corpus.train[first::REPEATS][:DIALOGS] for first in range(REPEATS))
    show("A live session", [live_rate(tracker, part) for part in parts])


if __name__ == "__main__":
    main(*sys.argv[1:])
