"""The settings of every text model, and the nine named ones at each of three sizes.

Free of JAX, so that a command's `--help` can show them.
"""

from dataclasses import dataclass
from typing import Any, Literal

from vhda_jax.core.errors import UserError
from vhda_jax.core.settings import named, require_within
from vhda_jax.training.config import TrainingConfig, override


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    """A text model and its schedules. The defaults are those of the authors' DVAM on PTB.

    Raises `UserError` if a field is out of its range, or does not suit the kind of latent.
    """

    latent: Literal["none", "sentence", "gaussian", "discrete"] = "discrete"
    """A language model, a VAE, GVAM or DVAM."""
    vocabulary_size: int = 20_002
    """At most. Rarer words are unknown."""
    word_size: int = 256
    hidden_size: int = 256
    latent_size: int = 32
    attention_size: int = 256
    tied: bool = False
    """The decoder's embeddings are its output weights too, with a bias for each word."""
    position_bias: bool = False
    """Attention scores gain a learnt term for a latent's distance from the word to predict."""
    dropout: float = 0.5
    init_range: float = 0.01
    """Weights start uniform within this. With 0, the range suits each matrix's size."""

    codes: int = 512
    commitment: float = 5.0
    commitment_start: float = 0.15
    code_decay: float = 0.99
    restart_below: float = 0.03
    """A code is moved when its running count falls under this share of the mean."""

    prior: Literal["lstm", "convolution"] = "convolution"
    prior_size: int = 512
    prior_layers: int = 15
    """Of the convolutions. The LSTM has one."""
    prior_dropout: float = 0.0
    """On the embeddings and the outputs of DVAM's prior."""
    prior_learning_rate: float = 0.5
    prior_length: float = 0.5
    """The steps of DVAM's prior, as a multiple of stage one's."""

    kl_start: float = 1.0
    ramp: float = 0.1
    """The share of a cycle over which the weights of KL and of commitment rise."""
    cycles: int = 1
    free_bits: float = 0.0
    """In nats per sentence. KL below it has no gradient."""
    free_bits_over: Literal["dimension", "sentence", "batch"] = "dimension"
    pretraining: float = 0.0
    """The steps of an autoencoder whose encoder is kept, as a multiple of the run's."""
    lagging: float = 0.0
    """The greatest share of the run in which the encoder takes steps of its own."""
    inner_steps: int = 99
    inner_window: int = 15
    """Those end when this many have a higher loss than the like number before."""

    optimiser: Literal["sgd", "adam"] = "sgd"
    decay: Literal["plateau", "cosine"] = "plateau"
    """Halve the rate when validation stalls, or warm up and fall to zero in each cycle."""
    epochs: int = 100
    """A run takes this many or `max_steps`, whichever is shorter."""

    def __post_init__(self) -> None:
        require_within(self, "word_size hidden_size latent_size attention_size prior_size", 1)
        require_within(self, "codes prior_layers cycles inner_steps inner_window epochs", 1)
        require_within(self, "vocabulary_size", 3)
        require_within(self, "dropout prior_dropout code_decay restart_below lagging", 0, 1)
        require_within(self, "init_range commitment commitment_start kl_start ramp free_bits", 0)
        require_within(self, "prior_learning_rate prior_length pretraining", 0)
        for name in ("free_bits", "pretraining", "lagging"):
            if getattr(self, name) and self.latent != "sentence":
                raise UserError(f"{name} is a setting of the model vae alone.")

    @property
    def attends(self) -> bool:
        """Whether there is a latent for every token."""
        return self.latent in ("gaussian", "discrete")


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

# What takes each about the same time on PTB, with its pretraining or inner steps.
_SMALL_STEPS = dict.fromkeys(MODELS, 3250) | {
    "lm": 4000,
    "vae-pretrained": 2600,
    "gvam": 2450,
}
# DVAM's samples are no sentences after so little, and most of its bound is the prior's.
_SMALL_DVAM: _Settings = {
    "max_steps": 5200,
    "prior_size": 512,
    "prior_dropout": 0.3,
    "prior_length": 3.0,
}
_OF_ONE_SIZE: dict[str, dict[str, _Settings]] = {
    "small": {model: {"max_steps": steps} for model, steps in _SMALL_STEPS.items()}
    | {"dvam": _SMALL_DVAM},
    "paper": {
        "vae-cyclic": {"optimiser": "adam", "decay": "cosine", "learning_rate": 1e-3, "epochs": 40},
        # Inner steps count as steps, so the same ten epochs of annealing are a smaller share.
        "vae-lagging": {"epochs": 1000, "ramp": 0.01, "lagging": 0.9},
        "vae-pretrained": {"learning_rate": 0.5, "pretraining": 1.0},
    },
}


def preset(name: str = "small", *, model: str = "dvam") -> tuple[TextConfig, TrainingConfig]:
    """Return the settings of the text model `model` at the size `name`: tiny, small or paper.

    Raises `UserError` if either name is unknown.
    """
    settings = named("preset", name, _PRESETS) | named("text model", model, _MODELS)
    settings |= _OF_ONE_SIZE.get(name, {}).get(model, {})
    return override(TextConfig(), TrainingConfig(clip_norm=5.0, l2=0.0), settings)
