"""Learn from a few labelled task-oriented dialogs and write more."""

from vhda_jax.core.errors import UserError

__all__ = ["UserError"]
__version__ = "0.1.0"
