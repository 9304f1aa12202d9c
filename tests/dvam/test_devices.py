import json
import os
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest

from dvam_jax import load_run
from run import train
from tests.dvam.toys import SENTENCES, SETTINGS
from tests.faults.processes import host_flags
from tests.run.test_many_devices import ROOT, side_by_side


def test_one_and_four_devices_give_the_same_book():
    flags = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "4",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    command = [sys.executable, "-m", "tests.dvam.book_on_devices"]
    one, four = json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | flags))
    np.testing.assert_allclose(four, one, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("model", [["dvam"], ["vae", "--variant", "lagging"]], ids=" ".join)
def test_two_hosts_of_two_devices_train_as_one_device(model, tmp_path):
    (tmp_path / "mine.txt").write_text("\n".join(SENTENCES), "utf-8")

    def command(out):
        flags = ["--dataset", str(tmp_path / "mine.txt"), "--out", str(tmp_path / out)]
        settings = SETTINGS | {"validate_every": 4, "optimiser": "sgd"}
        flags += ["--preset", "tiny", "--steps", "8", "--no-report", "--model", *model]
        return [*flags, "--set", *(f"{name}={value}" for name, value in settings.items())]

    train.main(command("plain"))
    side_by_side(train, *(command("shared") + own for own in host_flags()), devices=2)
    plain, shared = (load_run(tmp_path / name).params for name in ("plain", "shared"))
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4), shared, plain)
