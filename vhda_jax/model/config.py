"""The network's sizes and the objective's settings, and the named models and presets."""

from dataclasses import dataclass
from typing import Any, Literal

from vhda_jax.core.errors import UserError
from vhda_jax.core.settings import named, require_within
from vhda_jax.training.config import TrainingConfig, override

LEVELS = ("speaker", "goal", "state", "utterance")
"""The latents of a turn, in the order in which each conditions the next."""


@dataclass(frozen=True, kw_only=True)
class VHDAConfig:
    """The defaults are those of the paper's text. `preset` adds what its authors' code does."""

    grounded: bool = False
    """Values are placeholders, the word decoder sees the acts, and turns are verified."""
    goal_tracking: bool = True
    """Without it there is no z^(g), and the goal is neither read nor decoded (Table 2)."""
    features: Literal["all", "words", "acts"] = "all"
    """VHCR has the words alone, with z^(c) and z^(u). VHUS has no words, and only z^(s)."""
    conversation_in_context: bool = False
    """The context LSTM reads z^(c) at every turn."""
    dropout_in_encoders: bool = False
    """Words and acts are dropped before their encoders, and features before the posteriors too.
    q(z^(c)) then reads the whole text with an encoder of its own."""
    freeze_vectors: bool = False
    """Pretrained word vectors, where there are any, stay as they are."""

    word_size: int = 300
    ngram_size: int = 100
    """A token's embedding joins a vector of its own to the mean of its character n-grams'."""
    act_size: int = 400
    speaker_size: int = 8
    goal_size: int = 500
    state_size: int = 500
    utterance_size: int = 500
    conversation_size: int = 1000
    context_size: int = 1000
    decoder_size: int = 1000
    hidden_size: int = 500
    """Of the priors, the posteriors, and the speaker and act decoders. With 0 they are linear."""

    conversation_latent: int = 200
    speaker_latent: int = 100
    goal_latent: int = 100
    state_latent: int = 100
    utterance_latent: int = 200

    speaker_dropout: float = 0.1
    goal_dropout: float = 0.15
    state_dropout: float = 0.23
    utterance_dropout: float = 0.34
    word_dropout: float = 0.51
    """These five are the hierarchically scaled dropout of section 3.5."""
    unit_dropout: float = 0.0
    """Ordinary dropout on the context and on the word decoder's output."""

    mi_weight: float = 1.0
    anneal_dialogs: int = 250_000
    """The KL weight rises from 0 to 1 over this many training dialogs."""
    anneal_epochs: int | None = None
    """Or over this many epochs, if that is sooner."""
    anneal_steps: int | None = None
    """Or over this many updates, as with a corpus whose batches are far from full."""

    def __post_init__(self) -> None:
        def ending(suffix: str) -> str:
            return " ".join(name for name in vars(self) if name.endswith(suffix))

        require_within(self, ending("_size").replace("hidden_size", ""), 2)
        for name in ("act", "goal", "state", "utterance", "conversation"):
            if (size := getattr(self, f"{name}_size")) % 2:
                raise UserError(f"{name}_size is {size}, but must be even: a half reads each way.")
        require_within(self, ending("_latent"), 1)
        require_within(self, ending("_dropout"), 0, 1)
        require_within(self, "hidden_size mi_weight anneal_dialogs anneal_epochs anneal_steps", 0)
        if self.grounded and self.features != "all":
            raise UserError(f"features is {self.features}, but a grounded model needs all.")

    @property
    def observed(self) -> tuple[str, ...]:
        """The levels whose features the context reads."""
        unseen = {"all": (), "words": ("goal", "state"), "acts": ("utterance",)}[self.features]
        return tuple(
            level
            for level in LEVELS
            if level not in unseen and (self.goal_tracking or level != "goal")
        )

    @property
    def has_conversation(self) -> bool:
        """Whether there is a z^(c), which is inferred from the words."""
        return self.features != "acts"

    @property
    def latents(self) -> tuple[str, ...]:
        """The levels that have a latent and a decoder. The speaker is decoded in any case."""
        return {"words": ("utterance",), "acts": ("state",)}.get(self.features, self.observed)

    def latent_size(self, level: str) -> int:
        return getattr(self, f"{level}_latent")

    def dropout(self, level: str) -> float:
        return getattr(self, f"{level}_dropout")


def _scaled(width: int, latent: int, **others: Any) -> VHDAConfig:
    narrow = ("act", "goal", "state", "utterance", "hidden")
    sizes: dict[str, Any] = {f"{name}_size": width for name in narrow}
    sizes |= {f"{name}_size": 2 * width for name in ("conversation", "context", "decoder")}
    sizes |= {"word_size": width - width // 4, "ngram_size": width // 4}
    sizes |= {"conversation_latent": latent, "utterance_latent": latent}
    sizes |= {
        "speaker_latent": latent // 4,
        "goal_latent": latent // 2,
        "state_latent": latent // 2,
    }
    return VHDAConfig(**(sizes | others))


_PRESETS = {
    "tiny": (
        _scaled(48, 16, anneal_epochs=30),
        TrainingConfig(
            learning_rate=6e-3, average_decay=0.97, max_steps=800, validate_every=50, patience=3
        ),
    ),
    "small": (
        _scaled(128, 32, anneal_epochs=15),
        TrainingConfig(
            learning_rate=4e-3, average_decay=0.99, max_steps=2500, validate_every=50, patience=4
        ),
    ),
    "paper": (VHDAConfig(), TrainingConfig()),
}

_AUTHORS: dict[str, Any] = {
    "conversation_in_context": True,
    "dropout_in_encoders": True,
    "freeze_vectors": True,
    "hidden_size": 0,
    "goal_dropout": 0.16,
    "state_dropout": 0.26,
    "utterance_dropout": 0.41,
    "word_dropout": 0.66,
    "stop_on": "training",
}
"""Where the authors' code adds to the paper, or differs from it."""
_AUTHORS_SCHEDULE: dict[str, Any] = {
    "anneal_epochs": None,
    "anneal_steps": 8000,
    "learning_rate": 1e-3,
    "average_decay": 0.0,
    "max_steps": 10_000,  # The training loss never quite stops falling.
    "validate_every": 100,
    "patience": 6,
}

MODELS: dict[str, dict[str, Any]] = {
    "vhda-paper": _AUTHORS,
    "vhcr": _AUTHORS | {"features": "words", "mi_weight": 0.0},
    "vhus": _AUTHORS | {"features": "acts", "mi_weight": 0.0},
    # With half its words dropped the decoder cannot write fluently, so ordinary regularisers
    # take over from word dropout.
    "vhda": {"grounded": True, "word_dropout": 0.1, "unit_dropout": 0.5, "weight_decay": 0.6},
}


def preset(name: str = "small", *, model: str = "vhda") -> tuple[VHDAConfig, TrainingConfig]:
    """The settings of `--preset name --model model`."""
    sizes, settings = named("preset", name, _PRESETS), named("model", model, MODELS)
    if model != "vhda" and name != "tiny":
        settings = settings | _AUTHORS_SCHEDULE
    return override(*sizes, settings)
