import os
import subprocess
import sys
import time
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from pathlib import Path

import pytest

from vhda_jax.evaluation.workers import Pool
from vhda_jax.training.process import usable_cores


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="cannot pin")
def test_workers_have_their_own_cores():
    size = min(2, len(usable_cores()))
    with closing(Pool(size, pin=True)) as pool:
        tasks = [pool.submit(os.sched_getaffinity, 0) for _ in range(size)]
        shares = [task.result() for task in tasks]
        assert sorted(core for share in shares for core in share) == usable_cores()
        with pytest.raises(TypeError):
            pool.submit(os.sched_getaffinity, "no process").result()


def visible_gpus():
    import jax

    return jax.config.values["jax_cuda_visible_devices"]


def test_each_worker_is_told_of_one_gpu():
    with closing(Pool(2, gpus=[3, 5])) as pool:
        tasks = [pool.submit(visible_gpus) for _ in range(2)]
        assert [task.result() for task in tasks] == ["3", "5"]


def test_a_dead_worker_is_replaced_and_the_others_go_on_until_the_pool_closes():
    with closing(Pool(2)) as pool:
        other = pool.submit(time.sleep, 600)
        with pytest.raises(BrokenProcessPool):
            pool.submit(os._exit, 1).result()
        assert pool.submit(abs, -1).result() == 1
        assert not other.done()
    assert isinstance(other.exception(), BrokenProcessPool)


def test_workers_die_with_their_parent():
    script = """
import time
from vhda_jax.evaluation.workers import Pool
pool = Pool(1)
pool.submit(time.sleep, 0).result()
task = pool.submit(time.sleep, 60)
print("busy", flush=True)
task.result()
"""
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script], cwd=root, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"busy\n"
        run.kill()
        run.communicate(timeout=20)  # The worker holds the pipe open for as long as it lives.
