"""Changing finished dialogs, with their labels kept true."""
