"""The checks of a drafted turn, which run inside the compiled sampler."""
