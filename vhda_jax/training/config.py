"""The settings of training. Free of JAX, so that a command's `--help` can show them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.settings import Precision, require_seed, require_within


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """How the loop trains any model: the optimiser, the validations and when to stop."""

    seed: int = 0
    batch_size: int = 32
    learning_rate: float = 1e-3
    clip_norm: float = 2.0
    l2: float = 1e-6
    """Added to the gradient, times the weight, before Adam."""
    weight_decay: float = 0.0
    """Decoupled from Adam, as in AdamW."""
    average_decay: float = 0.0
    """Validation and sampling use a moving average of the weights. 0 is the last step's."""
    precision: Precision = "float32"
    """Of the operands of a training step's matrix products. All else stays in float32."""
    max_steps: int = 20_000
    validate_every: int = 100
    patience: int = 10
    """Stop after this many validations without a new best."""
    stop_on: Literal["validation", "training"] = "validation"
    """Which split's loss marks the best checkpoint. On training, a model goes on to memorise."""

    def __post_init__(self) -> None:
        require_within(self, "batch_size max_steps validate_every patience", 1)
        require_within(self, "learning_rate clip_norm l2 weight_decay", 0)
        require_within(self, "average_decay", 0, 1)
        require_seed(self.seed)


def override(
    config: Any, training: TrainingConfig, settings: Mapping[str, Any]
) -> tuple[Any, TrainingConfig]:
    """A model's `config` and `training`, with the fields that `settings` name replaced."""
    fields = asdict(config) | asdict(training)
    if unknown := [name for name in settings if name not in fields]:
        raise UserError(f"There is no setting {unknown[0]!r}. Choose from {', '.join(fields)}.")
    fields |= settings
    try:  # Not strict, since the command line gives every value as text.
        return (
            msgspec.convert(fields, type(config), strict=False),
            msgspec.convert(fields, TrainingConfig, strict=False),
        )
    except msgspec.ValidationError as error:
        raise UserError(f"A setting has the wrong type: {error}.") from error


def check_steps(steps: int | None) -> None:
    if steps is not None and steps < 1:
        raise UserError(f"steps is {steps}, but must be at least 1.")
