"""Starting a model from one that was trained on other dialogs."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from vhda_jax.core.errors import UserError
from vhda_jax.corpus.dialog import Dialog
from vhda_jax.corpus.display import counted
from vhda_jax.generator.prepared import Prepared
from vhda_jax.generator.run_folder import load_run
from vhda_jax.model.network import init_params
from vhda_jax.text.tokens import tokenize
from vhda_jax.text.vectors import EMBEDDING_STD


def transferred(folder: Path, prepared: Prepared, seed: int) -> dict[str, Any]:
    """The weights of the run in `folder`, for the vocabulary of `prepared`.

    Acts are read as words, so only the words' own rows depend on the corpus. A word that the run
    does not know starts at random. Raises `UserError` if the networks differ, or if the run has
    learnt a dialog that `prepared` holds out.
    """
    source, corpus = load_run(folder), prepared.corpus
    held_out = set(map(_words, (*corpus.validation, *corpus.test))) - set(map(_words, corpus.train))
    if seen := held_out.intersection(map(_words, source.prepared.corpus.train)):
        raise UserError(
            f"{folder}: was trained on {counted(len(seen), 'dialog')} of the validation or test "
            f"split of {corpus.name}, so scores on those would be too high. Start from another run."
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
    return params


def _words(dialog: Dialog) -> tuple[tuple[str, ...], ...]:
    return tuple(tokenize(turn.text) for turn in dialog.turns if turn.speaker == "user")
