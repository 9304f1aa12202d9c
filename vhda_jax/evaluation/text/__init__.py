"""The text models among the rest: their corpora, their comparison, their ablations and speed."""

from vhda_jax.evaluation.text.datasets import load_texts

__all__ = ["load_texts"]
