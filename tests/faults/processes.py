"""Real processes that cost little: each is forked from one that has only imported JAX."""

import multiprocessing
import os
import signal
import socket
import sys

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["run.train", "vhda_jax.augment", "tests.faults.toy"])
PATIENCE = 120  # Seconds. Only a hang takes so long.


class Job:
    def __init__(self, main, argv, *more, devices=1):
        self._messages, theirs = CONTEXT.Pipe(duplex=False)
        argv = [str(argument) for argument in argv]
        self._process = CONTEXT.Process(target=_run, args=(theirs, devices, main, argv, *more))
        self._process.start()
        theirs.close()

    def wait_for(self, line):
        printed = b""
        while line.encode() not in printed:
            more = self._read()
            assert more, f"It never printed {line!r}, only {printed}"
            printed += more

    def send(self, number):
        os.kill(self._process.pid, number)

    def result(self):
        """The exit status, which is negative after a fatal signal, and all that was printed."""
        printed = b""
        while more := self._read():
            printed += more
        self._process.join(PATIENCE)
        assert self._process.exitcode is not None, f"It hangs, after printing {printed}"
        return self._process.exitcode, printed.decode()

    def close(self):
        self._process.kill()
        self._process.join()
        self._messages.close()

    def _read(self):
        return os.read(self._messages.fileno(), 2**16) if self._messages.poll(PATIENCE) else b""


def host_flags():
    """For each of two processes on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    common = f"--distributed --coordinator 127.0.0.1:{port} --num-processes 2 --process-id"
    return [[*common.split(), str(index)] for index in range(2)]


def _run(messages, devices, main, *arguments):
    import jax

    for stream in (1, 2):
        os.dup2(messages.fileno(), stream)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_disable_most_optimizations", True)
    main(*arguments)
