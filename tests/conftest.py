import os
import re
import tempfile
from importlib.metadata import entry_points, version

import pytest

# Commands under test share a compilation cache of their own.
_cache = tempfile.TemporaryDirectory()
os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
os.environ["JAX_NUM_CPU_DEVICES"] = "1"  # Or a command run in this process could ask for more.
if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it has dropped.
    # Its older emitters compile a fifth faster.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
# On a GPU: the workers share it, and the tests expect a CPU's precision and repeatable sums.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if any(each.name.startswith("xla_cuda") for each in entry_points(group="jax_plugins")):
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "float32"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"

MICRO = {
    **{f"{name}_size": 16 for name in ("act", "goal", "state", "utterance", "hidden", "word")},
    **{f"{name}_size": 32 for name in ("conversation", "context", "decoder")},
    **{f"{name}_latent": 4 for name in ("conversation", "speaker", "goal", "state", "utterance")},
    "ngram_size": 4,
}


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on every test's name, and the bytes of an archive hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all that needs the trained run, and no file's fixtures are built twice."""
    for item in items:
        group = "trained" if "trained" in item.fixturenames else item.path.stem
        if group == "test_notebooks":  # They are long and come last, so the workers share them.
            group = item.callspec.id
        item.add_marker(pytest.mark.xdist_group(group))
        if item.get_closest_marker("slow") and not os.environ.get("VHDA_SLOW_TESTS"):
            item.add_marker(pytest.mark.skip(reason="takes minutes; set VHDA_SLOW_TESTS=1"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """But for those with the trained run, tests compile far more than they compute."""
    import jax

    jax.config.update("jax_disable_most_optimizations", "trained" not in item.fixturenames)


@pytest.fixture(scope="session")
def micro():
    """Sizes for a network that compiles and runs quickly."""
    return MICRO


@pytest.fixture(scope="session")
def dialog():
    """Builds a dialog from alternating turns, each `"text | act(slot=value) ..."`, user first."""
    from vhda_jax.corpus.dialog import Act, Dialog, Turn, update_goal

    def build(*lines, id="d"):
        turns, goal = [], ()
        for index, line in enumerate(lines):
            text, _, labels = line.partition(" | ")
            found = re.findall(r"(\w+)\(([^=)]*)=?([^)]*)\)", labels)
            acts = tuple(Act(act, slot or None, value or None) for act, slot, value in found)
            if index % 2:
                turns.append(Turn("system", text, acts))
            else:
                goal = update_goal(goal, acts)
                turns.append(Turn("user", text, acts, goal))
        return Dialog(id, tuple(turns))

    return build


@pytest.fixture(scope="session")
def sample():
    from vhda_jax.corpus import load_corpus

    return load_corpus("sample")


@pytest.fixture(scope="session")
def real_woz2():
    from vhda_jax.corpus import load_corpus

    if not os.path.isdir(os.path.join(os.environ.get("VHDA_DATA_DIR", "-"), "woz2")):  # noqa: PTH112, PTH118
        pytest.skip("VHDA_DATA_DIR has no woz2")
    return load_corpus("woz2")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folder of a short `vhda` run on the sample corpus, made by the command."""
    from run import train

    folder = tmp_path_factory.mktemp("runs") / "sample"
    flags = ["--dataset", "sample", "--preset", "tiny", "--steps", "200", "--no-report"]
    train.main([*flags, "--out", str(folder)])
    return folder


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory, sample):
    """A tiny BERT with random weights, stored as the transformers library does."""
    import json

    import numpy as np
    from safetensors.numpy import save_file

    folder, rng, width = tmp_path_factory.mktemp("encoder"), np.random.default_rng(0), 32
    text = " ".join(turn.text for dialog in sample.train for turn in dialog.turns).lower()
    letters = [chr(code) for code in range(33, 127)]
    words = ["[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{each}" for each in letters)]
    words = dict.fromkeys([*words, *re.findall(r"[a-z]+", text), "send", "pay", "actually"])
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: index for index, word in enumerate(words)},
        },
    }
    config = {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 1}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps(config | {"num_attention_heads": 2}))
    sizes = {"word": len(words), "position": 128, "token_type": 2}
    arrays = {
        f"embeddings.{k}_embeddings.weight": rng.normal(size=(n, width)) for k, n in sizes.items()
    }
    arrays["embeddings.position_embeddings.weight"] *= 0.3
    attention = ("attention.self.query", "attention.self.key", "attention.self.value")
    for name in (*attention, "attention.output.dense", "intermediate.dense", "output.dense"):
        arrays[f"encoder.layer.0.{name}.weight"] = rng.normal(size=(width, width)) / 10
        arrays[f"encoder.layer.0.{name}.bias"] = rng.normal(size=width) / 10
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        arrays[f"{name}.LayerNorm.weight"] = np.ones(width)
        arrays[f"{name}.LayerNorm.bias"] = np.zeros(width)
    save_file({k: v.astype("float32") for k, v in arrays.items()}, folder / "model.safetensors")
    return folder
