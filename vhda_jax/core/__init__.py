"""Building blocks that know nothing of dialogs."""
