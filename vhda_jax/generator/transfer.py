"""Starting a model from one that was trained on other dialogs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import digest
from vhda_jax.corpus.dialog import Dialog, user_turns
from vhda_jax.corpus.display import counted
from vhda_jax.generator.prepared import Prepared
from vhda_jax.generator.run_folder import load_run, read_inherited
from vhda_jax.model.network import init_params
from vhda_jax.text.tokens import tokenize
from vhda_jax.text.vectors import EMBEDDING_STD


class Transfer(NamedTuple):
    weights: dict[str, Any]
    learnt: set[str]
    """A digest of each dialog that went into them, through however many runs."""


def transferred(folder: Path, prepared: Prepared, seed: int) -> Transfer:
    """The weights of the run in `folder`, for the vocabulary of `prepared`.

    Acts are read as words, so only the words' own rows depend on the corpus. A word that the run
    does not know starts at random. Raises `UserError` if the networks differ, or if the run has
    learnt a dialog that `prepared` holds out.
    """
    source, corpus = load_run(folder), prepared.corpus
    learnt = _digests(source.prepared.corpus.train) | read_inherited(folder)
    if seen := learnt & _digests((*corpus.validation, *corpus.test)) - _digests(corpus.train):
        raise UserError(
            f"{folder}: has learnt {counted(len(seen), 'dialog')} of the validation or test split "
            f"of {corpus.name}, itself or through the run that it began from, so scores on those "
            "would be too high. Start from another run."
        )
    params = jax.tree.map(np.asarray, source.params)
    known = {token: row for row, token in enumerate(source.prepared.vocabulary.tokens)}
    rows = np.array([known.get(token, -1) for token in prepared.vocabulary.tokens])
    words, rng = params["encoders"]["words"][rows], np.random.default_rng(seed)
    words[rows < 0] = rng.normal(0, EMBEDDING_STD, words[rows < 0].shape)
    params["encoders"]["words"] = words
    if (bias := params.get("words", {}).get("bias")) is not None:
        spoken = rows[: prepared.vocabulary.spoken]
        has_one = (spoken >= 0) & (spoken < len(bias))
        params["words"]["bias"] = np.where(has_one, bias[spoken * has_one], np.median(bias))

    batch = prepared.batches(corpus.train[:1]).at_step(0)
    wanted = jax.eval_shape(lambda: init_params(prepared.model, batch, jax.random.key(0)))
    if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, wanted):
        raise UserError(
            f"{folder}: its network is not the one to train. Give the model that it has "
            f"({source.manifest.model}), and its preset and sizes."
        )
    return Transfer(params, learnt)


def _digests(dialogs: Iterable[Dialog]) -> set[str]:
    """Of the user's words, which two corpora share even if their systems' texts differ."""
    return {digest([tokenize(turn.text) for turn in user_turns([each])]) for each in dialogs}
