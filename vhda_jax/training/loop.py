"""The one training loop: validation, checkpoints, early stopping and resumption."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from copy import copy
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from vhda_jax.core.errors import UserError
from vhda_jax.core.pages import remove_page_in
from vhda_jax.core.progress import progress
from vhda_jax.training.checkpoints import Checkpoints, Record, read_item
from vhda_jax.training.config import TrainingConfig
from vhda_jax.training.devices import Hosts
from vhda_jax.training.history import RANK, History, Row, best_step, read_rows, write_rows
from vhda_jax.training.process import DeferredStop, stop
from vhda_jax.training.step import (
    STEPS_IN_FLIGHT,
    Task,
    TrainState,
    compile_update,
    fresh_state,
    run_steps,
    state_shapes,
)

logger = logging.getLogger(__name__)

# What a host may ask of all after a step. Above these come the signals' numbers; the highest wins.
_GO_ON, _SAVE = 0, 1

SECONDS_BETWEEN_SAVES = 300
"""At most, however far apart the validations are."""


def train(
    task: Task,
    config: TrainingConfig,
    folder: Path,
    *,
    steps: int | None = None,
    made_for: Mapping[str, Any] | None = None,
) -> None:
    """Train into `folder`, which the caller has claimed, from its latest sound checkpoint.

    With `steps`, stop at exactly that step; otherwise early, or at `config.max_steps`. Ctrl-C and
    SIGTERM save the run, and then raise `KeyboardInterrupt` and `SystemExit`. `made_for` is stored
    with the weights, for `Checkpoints.load_weights` to check.
    """
    hosts = Hosts(task.mesh)
    with DeferredStop() as signals, closing(Saver(folder, hosts, made_for or {})) as saver:
        loop = _Loop(task, config, steps, hosts, saver, signals)
        step = loop.history.step
        if steps is not None and step > steps:
            raise UserError(f"{folder}: is at step {step}, past the {steps} asked for.")
        if loop.finished() and not loop.validation_due():
            logger.info("%s has finished, at step %d. Ask for more steps to go on.", folder, step)
            return
        loop.run()
    step, best = loop.history.step, best_step(loop.history.rows)
    logger.info("Stopped at step %d; the best checkpoint is step %d.", step, best)


class Saver:
    """The loop's way to its folder. The first host writes in the background; all hear of errors."""

    def __init__(self, folder: Path, hosts: Hosts, made_for: Mapping[str, Any]) -> None:
        self._folder, self._hosts, self._made_for = folder, hosts, dict(made_for)
        self._checkpoints = Checkpoints(folder)
        self._writer = ThreadPoolExecutor(1, "checkpoints")
        self._writing: Future[None] | None = None
        self._saved_at = time.monotonic()
        self._saved_step = 0

    def recover(self) -> History:
        """Where the run stands, with `metrics.jsonl` brought in line with that."""
        history = self._hosts.ask_first(self._recover, History)
        self._saved_step = history.step
        return history

    def restore(self, step: int, shapes: TrainState) -> TrainState:
        with self._hosts.together():
            state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
            if self._hosts.first:
                state = self._read(step, state)
        return self._hosts.spread(state)

    def best_kept(self, rows: list[Row]) -> int:
        """The step of the best of `rows` that has a checkpoint, or 0."""
        self.wait()
        kept = self._hosts.ask_first(self._checkpoints.steps, list[int])
        return best_step([row for row in rows if row.step in kept])

    def wants_turn(self) -> bool:
        """Whether `save` should be called now: it is overdue, or has a failure to report."""
        failed = self._writing is not None and self._writing.done() and self._writing.exception()
        return bool(failed) or time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, state: TrainState, history: History) -> None:
        """Start writing, once the save before has ended."""
        with self._hosts.together():
            self._finish_writing()
            if self._hosts.first:
                copied = jax.tree.map(np.array, state)  # The next step overwrites the buffers.
                self._writing = self._writer.submit(self._write, copied, copy(history))
        self._saved_at = time.monotonic()

    def wait(self) -> None:
        with self._hosts.together():
            self._finish_writing()

    def not_finite(self, names: str, step: int) -> UserError:
        kept = f"The checkpoint of step {self._saved_step} is kept. " if self._saved_step else ""
        return UserError(
            f"{self._folder}: training stopped at step {step}, where {names} was not finite. "
            f"{kept}Try a lower learning rate, in a new folder."
        )

    def close(self) -> None:
        self._writer.shutdown()

    def _finish_writing(self) -> None:
        if self._writing is not None:
            self._writing.result()

    def _recover(self) -> History:
        history = self._checkpoints.recover()
        with suppress(UserError):
            if (logged := read_rows(self._folder)) == history.rows:
                return history
            if logged and logged[-1].step > history.step:
                logger.warning(
                    "%s: steps %d to %d have no sound checkpoint, and must be done again.",
                    *(self._folder, history.step + 1, logged[-1].step),
                )
        write_rows(self._folder, history.rows)
        return history

    def _read(self, step: int, like: TrainState) -> TrainState:
        path = self._checkpoints.path(step)
        items = {name: read_item(path, name, tree) for name, tree in _items(like).items()}
        state = TrainState(average=items["weights"], **items["training"])
        if jax.tree.map(np.shape, state) != jax.tree.map(np.shape, like):
            raise UserError(f"{path}: its arrays do not have the shapes of this run's model.")
        return state

    def _write(self, state: TrainState, history: History) -> None:
        # An update can overflow though its loss and gradient were finite.
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise self.not_finite("a weight or its optimiser state", history.step)
        remove_page_in(self._folder)
        self._checkpoints.save(Record(history, self._made_for), _items(state))
        self._saved_step = history.step
        write_rows(self._folder, history.rows)  # Last, so that no row is ahead of the checkpoints.


class _Loop:
    """Whatever decides its course is the same on every host."""

    def __init__(
        self,
        task: Task,
        config: TrainingConfig,
        steps: int | None,
        hosts: Hosts,
        saver: Saver,
        signals: DeferredStop,
    ) -> None:
        self._task, self._config, self._hosts = task, config, hosts
        self._saver, self._signals = saver, signals
        self._last_step = config.max_steps if steps is None else steps
        self._patience = config.patience if steps is None else math.inf
        self.history = saver.recover()

    def finished(self) -> bool:
        stalled = self.history.rows_since_best(self._task.warmup_steps) >= self._patience
        stalled |= self._task.converged(self.history.scheduled)
        return stalled or self.history.step >= self._last_step

    def validation_due(self) -> bool:
        validated = not self.history.step or self.history.validation_loss is not None
        return not validated and (self._on_schedule() or self.finished())

    def run(self) -> None:
        task, config, history = self._task, self._config, self.history
        init_key, noise_key = jax.random.split(jax.random.key(config.seed))
        if history.step:
            logger.info("Resuming from step %d.", history.step)
            state = self._saver.restore(history.step, state_shapes(task, config))
        else:
            state = fresh_state(task, config, init_key)
        advance = compile_update(task.loss, config, task.mesh, task.optimiser, task.frozen)
        running = ExitStack()

        def steps_from(state: TrainState) -> Iterator[tuple[dict[str, Array], TrainState]]:
            running.close()
            left = range(history.step, self._last_step)
            return running.enter_context(closing(run_steps(advance, state, task, noise_key, left)))

        steps = steps_from(state)
        started = time.monotonic() - history.seconds
        with running, progress("steps", self._last_step) as report:
            while self.validation_due() or not self.finished():
                request = _GO_ON
                if not self.validation_due():
                    state, request = self._until_pause(steps, report)
                history.seconds = time.monotonic() - started
                if request <= _SAVE and self.validation_due():  # A stop leaves it for later.
                    self._validate(state)
                    if task.review and self._on_schedule():
                        state = task.review(state, history.scheduled, partial(self._best, state))
                        steps = steps_from(state)
                self._saver.save(state, history)
                self._stop_if_signalled()
        self._saver.wait()
        self._stop_if_signalled()

    def _on_schedule(self) -> bool:
        return self.history.step % self._config.validate_every == 0

    def _until_pause(
        self, steps: Iterator[tuple[dict[str, Array], TrainState]], report: Callable[[int], None]
    ) -> tuple[TrainState, int]:
        """Run to the next validation, or until a host asks for a save or a stop."""
        unread: deque[tuple[dict[str, Array], Any]] = deque()
        request = _GO_ON

        def read(*, leaving: int) -> None:
            nonlocal request
            while len(unread) > leaving:
                terms, asked = jax.device_get(unread.popleft())
                self.history.add_step(self._finite(terms, self.history.step + 1))
                request = max(request, int(asked))
                report(self.history.step)

        every = self._config.validate_every
        for terms, after in islice(steps, every - self.history.step % every):
            state = after
            self._signals.begin()  # Not while the first step compiles, with nothing to save.
            own = self._signals.received or (_SAVE if self._saver.wants_turn() else _GO_ON)
            unread.append((terms, self._hosts.highest(own)))
            read(leaving=STEPS_IN_FLIGHT)
            if request or (own and self._hosts.alone):
                break
        read(leaving=0)
        return state, request

    def _validate(self, state: TrainState) -> None:
        figures = self._finite(self._task.validate(state.average), self.history.step)
        figures |= {RANK: -float(self.history.step)} if self._task.keeps_latest else {}
        if self._config.stop_on == "training":
            figures |= {RANK: self.history.means[self._task.training_loss]}
        self.history.add_validation(figures, scheduled=self._on_schedule())
        logger.info("%s", _describe(self.history.rows[-1]))

    def _best(self, current: TrainState) -> TrainState:
        step = self._saver.best_kept(self.history.scheduled[:-1])
        return self._saver.restore(step, current)._replace(step=current.step) if step else current

    def _stop_if_signalled(self) -> None:
        if number := int(self._hosts.highest(self._signals.received)):
            self._saver.wait()
            step = self.history.step
            logger.info("Interrupted, and saved at step %d. The same command resumes.", step)
            stop(number)

    def _finite(self, terms: Mapping[str, Any], step: int) -> dict[str, float]:
        figures = {name: float(value) for name, value in terms.items()}
        if broken := [name for name, value in figures.items() if not math.isfinite(value)]:
            self._saver.wait()
            raise self._saver.not_finite(", ".join(broken), step)
        return figures


def _describe(row: Row) -> str:
    terms = "  ".join(f"{name} {value:.2f}" for name, value in row.train.items() if name != "loss")
    return (
        f"step {row.step}: loss {row.train['loss']:.2f}, "
        f"validation {row.validation['loss']:.2f} | {terms}"
    )


def _items(state: TrainState) -> dict[str, Any]:
    resumable = {"step": state.step, "params": state.params, "optimiser": state.optimiser}
    return {"weights": state.average, "training": resumable}
