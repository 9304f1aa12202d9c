"""Learn from a few labelled task-oriented dialogs and write more."""

__version__ = "0.1.0"
