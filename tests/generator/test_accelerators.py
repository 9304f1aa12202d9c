"""What can be shown of GPUs and TPUs without one: the programs that they would be given."""

import re
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from jax import export

from vhda_jax.augment import Decoding, prepare
from vhda_jax.core import products
from vhda_jax.corpus import Corpus
from vhda_jax.generator.sampler import sampling_for, sampling_program
from vhda_jax.generator.training import build_task
from vhda_jax.model import preset
from vhda_jax.training.step import state_shapes, update

PLATFORMS = ("cuda", "tpu")


@pytest.fixture(scope="module")
def prepared(sample, micro):
    return prepare(Corpus("six", sample.train[:6]), replace(preset()[0], **micro))


@pytest.fixture(autouse=True)
def off_the_cpu(monkeypatch):
    monkeypatch.setattr(products, "on_cpu", lambda: False)


def lowered(function, *arguments):
    exported = export.export(jax.jit(function), platforms=PLATFORMS)(*arguments)
    text = exported.mlir_module()
    assert exported.platforms == PLATFORMS
    assert not exported.ordered_effects + exported.unordered_effects
    assert not re.search(r"@\w*callback|stablehlo\.(infeed|outfeed|send|recv)", text)
    return text


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_training_step_lowers_with_its_products_alone_in_bfloat16(prepared, precision):
    training = replace(preset()[1], precision=precision)
    task = build_task(prepared, training)
    step, state = partial(update, task.loss, training), state_shapes(task, training)
    lines = lowered(step, state, task.batch(0), jax.random.key(0)).splitlines()
    narrow = {line for line in lines if "bf16" in line}
    products_ = {line for line in lines if "stablehlo.dot_general" in line}
    assert len(products_) > 100
    assert products_ <= narrow if precision == "bfloat16" else not narrow
    moving = r"stablehlo\.(convert|while|return|transpose)|\bfunc\.|\bcall @|\breturn "
    assert [line for line in narrow - products_ if not re.search(moving, line)] == []


@pytest.mark.parametrize(("method", "precision"), [("sample", "float32"), ("beam", "bfloat16")])
def test_the_sampler_lowers_with_its_verifier(prepared, method, precision):
    params = jax.eval_shape(build_task(prepared, preset()[1]).init, jax.random.key(0))
    order = {
        "seed": np.uint32(0),
        "numbers": np.arange(32, dtype=np.uint32),
        "anchors": np.ones((2, 32, prepared.config.conversation_latent), np.float32),
        "count": np.int32(32),
        "check_style": np.True_,
    }
    sampling = sampling_for(prepared, Decoding(method=method, precision=precision))
    text = lowered(sampling_program(prepared, sampling), params, order)
    assert "stablehlo.while" in text
    assert ("bf16" in text) == (precision == "bfloat16")
