"""Worker processes with cores of their own. No JAX here: a worker is pinned before that loads."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from vhda_jax.training.process import keep_freed_memory, usable_cores

T = TypeVar("T")


class Pool:
    """`size` worker processes, which end when the pool is closed or this process dies.

    With `pin`, each has a share of the cores to itself. Each sees just one of any `gpus`, by
    JAX's numbers. `cache` is JAX's compilation cache.
    Each worker has its own executor, since one dead process breaks all of an executor's tasks.
    """

    def __init__(
        self, size: int, *, pin: bool = False, gpus: Sequence[int] = (), cache: str | None = None
    ) -> None:
        self._size, self._gpus, self._cache = size, gpus, cache
        self._cores = usable_cores() if pin and size <= len(usable_cores()) else []
        self._lifeline, self._holder = multiprocessing.Pipe(duplex=False)
        self._executors = [self._executor(index) for index in range(size)]
        self._tasks: list[Future[Any] | None] = [None] * size

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Start `work(*arguments)` on an idle worker, of which there must be one.

        If the worker is killed, the future raises `BrokenProcessPool` and another takes its place.
        """
        index = [task is None or task.done() for task in self._tasks].index(True)
        try:
            task = self._executors[index].submit(work, *arguments)
        except BrokenProcessPool:
            self._executors[index] = self._executor(index)
            task = self._executors[index].submit(work, *arguments)
        self._tasks[index] = task
        return task

    def close(self) -> None:
        """End the workers, even in the middle of a task. Files are written whole or not at all."""
        self._holder.close()
        for executor in self._executors:
            executor.shutdown()
        self._lifeline.close()

    def _executor(self, index: int) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")  # JAX does not survive a fork.
        settings = {} if self._cache is None else {"jax_compilation_cache_dir": self._cache}
        if self._gpus:
            own = str(self._gpus[index % len(self._gpus)])
            settings |= {f"jax_{kind}_visible_devices": own for kind in ("cuda", "rocm")}
        arguments = (self._lifeline, self._cores[index :: self._size], settings, self._size > 1)
        return ProcessPoolExecutor(1, context, _set_up, arguments)


def _set_up(
    lifeline: Connection, cores: list[int], settings: dict[str, str], shares_gpu: bool
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    if cores and hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            os.sched_setaffinity(0, cores)
    keep_freed_memory()
    threading.Thread(target=_exit_once_closed, args=(lifeline,), daemon=True).start()
    logging.getLogger("vhda_jax").setLevel(logging.WARNING)
    if shares_gpu:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    for name, value in settings.items():
        import jax

        jax.config.update(name, value)


def _exit_once_closed(lifeline: Connection) -> None:
    """Nothing is ever sent, so this wakes only when the parent closes its end or dies."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)
