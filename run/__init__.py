"""The commands: one thin module each, run as `python -m run.NAME` or `vhda NAME`."""
