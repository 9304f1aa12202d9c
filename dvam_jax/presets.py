"""The nine named models, at each of the three sizes."""

from typing import Any

from dvam_jax.config import TextConfig
from vhda_jax.core.settings import TrainingConfig, named, override

_Settings = dict[str, Any]

_VAE: _Settings = {"latent": "sentence"}
_ANNEALED = _VAE | {"kl_start": 0.1}
_MODELS: dict[str, _Settings] = {
    "lm": {"latent": "none"},
    "vae": _VAE,
    "vae-annealing": _ANNEALED,
    "vae-cyclic": _ANNEALED | {"cycles": 4, "ramp": 0.45},
    "vae-lagging": _ANNEALED | {"lagging": 0.4},
    "vae-free-bits": _ANNEALED | {"free_bits": 8.0},
    "vae-pretrained": _VAE | {"kl_start": 0.0, "free_bits": 8.0, "pretraining": 0.25},
    "gvam": {"latent": "gaussian"},
    "dvam": {"latent": "discrete"},
}
MODELS = tuple(_MODELS)

_SMALL: _Settings = {
    "attention_size": 64,
    "tied": True,
    "position_bias": True,
    "dropout": 0.2,
    "init_range": 0.0,
    "code_decay": 0.95,  # At 0.99, the codes that the young encoder leaves lie dead for 350 steps.
    "prior": "lstm",
    "prior_size": 256,
    "prior_learning_rate": 4e-3,
    "prior_length": 1.0,
    "ramp": 0.3,
    "inner_steps": 12,
    "inner_window": 2,
    "optimiser": "adam",
    "decay": "cosine",
    "epochs": 30,
    "learning_rate": 4e-3,
    "weight_decay": 0.1,
    "validate_every": 1000,
}
_TINY = _SMALL | {
    "word_size": 64,
    "hidden_size": 64,
    "latent_size": 16,
    "attention_size": 32,
    "codes": 128,
    "prior_size": 64,
    "prior_learning_rate": 1e-2,
    "learning_rate": 1e-2,
    "max_steps": 600,
}
_PRESETS: dict[str, _Settings] = {
    "tiny": _TINY,
    "small": _SMALL,
    "paper": {"learning_rate": 1.0, "patience": 2, "max_steps": 10**9, "validate_every": 10**9},
}

# What takes each about the same time on PTB, with its prior, pretraining or inner steps.
_SMALL_STEPS = dict.fromkeys(MODELS, 3250) | {
    "lm": 4000,
    "vae-pretrained": 2600,
    "gvam": 2450,
    "dvam": 2350,
}
_OF_ONE_SIZE: dict[str, dict[str, _Settings]] = {
    "small": {model: {"max_steps": steps} for model, steps in _SMALL_STEPS.items()},
    "paper": {
        "vae-cyclic": {"optimiser": "adam", "decay": "cosine", "learning_rate": 1e-3, "epochs": 40},
        # Inner steps count as steps, so the same ten epochs of annealing are a smaller share.
        "vae-lagging": {"epochs": 1000, "ramp": 0.01, "lagging": 0.9},
        "vae-pretrained": {"learning_rate": 0.5, "pretraining": 1.0},
    },
}


def preset(name: str = "small", *, model: str = "dvam") -> tuple[TextConfig, TrainingConfig]:
    """The settings of `--preset name --model model`."""
    settings = named("preset", name, _PRESETS) | named("text model", model, _MODELS)
    settings |= _OF_ONE_SIZE.get(name, {}).get(model, {})
    return override(TextConfig(), TrainingConfig(clip_norm=5.0, l2=0.0), settings)
