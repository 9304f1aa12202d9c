"""New sentences from the prior, and given ones written again from their latents."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dvam_jax.config import TextConfig
from dvam_jax.decoder import write
from dvam_jax.layers import Params
from dvam_jax.metrics import Reader
from dvam_jax.network import codebook_of
from dvam_jax.prior import sample_gaussian_prior, sample_prior
from dvam_jax.run_folder import Run
from dvam_jax.texts import require_usable
from vhda_jax.core.errors import UserError
from vhda_jax.core.products import products_in
from vhda_jax.core.progress import progress
from vhda_jax.core.settings import Decoding, require_seed
from vhda_jax.training.devices import single_device_mesh

_ROWS = 64
_FEWEST_LATENTS = 3
"""Those of a one-word sentence."""


def default_method(config: TextConfig) -> Literal["sample", "greedy"]:
    """DVAM's codes carry the randomness. To sample its words as well breaks the grammar."""
    return "greedy" if config.latent == "discrete" else "sample"


def generate(
    run: Run, num: int, *, seed: int = 0, decoding: Decoding | None = None
) -> Iterator[str]:
    """Return an iterator over exactly `num` new sentences from the prior of `run`.

    None is empty or longer than the longest in training. `decoding` says how words are chosen: by
    default DVAM takes the likeliest, and the others sample. The latents are always sampled, from
    `seed`, and DVAM's codes under the temperature and `min_p` of `decoding`. Raises `UserError` if
    `num` is under 1 or the seed is out of range.
    """
    if num < 1:
        raise UserError(f"num is {num}, but must be at least 1.")
    require_seed(seed)
    draw = partial(
        _from_prior,
        config=run.config,
        decoding=decoding or Decoding(method=default_method(run.config)),
        limit=_longest(run.texts.train),
        unknown=run.vocabulary.writes_unknown,
    )

    def sentences() -> Iterator[str]:
        with progress("sentences", num) as report:
            for start in range(0, num, _ROWS):
                tokens = np.asarray(draw(run.params, _keys(seed, start)))
                yield from map(run.vocabulary.decode, tokens[: num - start].tolist())
                report(min(start + _ROWS, num))

    return sentences()


def reconstruct(
    run: Run, sentences: Sequence[str], *, seed: int = 0, decoding: Decoding | None = None
) -> list[str]:
    """Return each of `sentences` as `run` decodes it from its codes or its posterior mean.

    `decoding` is greedy by default, and `seed` matters only if it samples. Raises `UserError` for a
    language model, which has no latent, and for a sentence that is empty or too long.
    """
    config = run.config
    if config.latent == "none":
        raise UserError("A language model has no latent, so it cannot reconstruct a sentence.")
    require_seed(seed)
    for number, sentence in enumerate(sentences, 1):
        require_usable(sentence, f"Sentence {number}")
    if not sentences:
        return []
    encoded, size = run.vocabulary.encode(sentences), run.manifest.training.batch_size
    reader = Reader(config, encoded, size, single_device_mesh())
    means = reader.read(run.params, ("mean",))["mean"]
    latents = reader.apart(means) if config.attends else reader.lasts(means)[:, None]
    limit = max(_longest(run.texts.train), _longest(sentences))
    written: list[str] = []
    for start in range(0, len(sentences), _ROWS):
        some = latents[start : start + _ROWS]
        padded = np.zeros(
            (_ROWS, limit + 2 if config.attends else 1, config.latent_size), np.float32
        )
        counts = np.zeros(_ROWS, np.int32)
        for row, own in enumerate(some):
            padded[row, : len(own)], counts[row] = own, len(own)
        how = decoding or Decoding(method="greedy")
        tokens = _from_latents(
            run.params, _keys(seed, start), padded, counts, config, how, limit, True
        )
        written += map(run.vocabulary.decode, np.asarray(tokens)[: len(some)].tolist())
    return written


def _longest(sentences: Sequence[str]) -> int:
    return max(len(sentence.split()) for sentence in sentences)


def _keys(seed: int, start: int) -> Array:
    """Each sentence has its own, so that asking for more leaves the first ones as they were."""
    return jax.vmap(partial(jax.random.fold_in, jax.random.key(seed)))(start + np.arange(_ROWS))


@partial(jax.jit, static_argnames=("config", "decoding", "limit", "unknown"))
def _from_latents(
    params: Params,
    keys: Array,
    latents: Array | None,
    counts: Array,
    config: TextConfig,
    decoding: Decoding,
    limit: int,
    unknown: bool,
) -> Array:
    limit += decoding.method == "beam"  # A beam spends its last place on the end.
    with products_in(decoding.precision):
        return write(
            config,
            params["decoder"],
            latents,
            counts,
            keys=keys,
            decoding=decoding,
            limit=limit,
            unknown=unknown,
        )


@partial(jax.jit, static_argnames=("config", "decoding", "limit", "unknown"))
def _from_prior(
    params: Params, keys: Array, config: TextConfig, decoding: Decoding, limit: int, unknown: bool
) -> Array:
    latent_keys, word_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
    latents, counts = None, jnp.ones(len(keys), jnp.int32)
    if config.latent == "sentence":
        latents = jax.vmap(lambda key: jax.random.normal(key, (1, config.latent_size)))(latent_keys)
    elif config.latent == "gaussian":
        latents, counts = sample_gaussian_prior(
            params["prior"], latent_keys, longest=limit + 2, shortest=_FEWEST_LATENTS
        )
    elif config.latent == "discrete":
        sampling = Decoding(temperature=decoding.temperature, min_p=decoding.min_p)
        codes, counts = sample_prior(
            params["prior"],
            latent_keys,
            longest=limit + 2,
            shortest=_FEWEST_LATENTS,
            decoding=sampling,
        )
        latents = codebook_of(params).vectors[codes]
    return _from_latents(params, word_keys, latents, counts, config, decoding, limit, unknown)
