from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.model.test_variants import KEY, untrained_variant
from vhda_jax.generator.training import build_task
from vhda_jax.model import Sampling, preset, sample_dialogs
from vhda_jax.model.latents import draw_noise
from vhda_jax.model.objective import annealing_steps
from vhda_jax.model.vocabulary import END_OF_TURN


@pytest.fixture(scope="module")
def paper(sample, micro):
    prepared, params, batch = untrained_variant("vhda-paper", sample, micro)
    return prepared, params, jax.tree.map(jnp.asarray, batch)


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize("model", ["vhda-paper", "vhcr", "vhus"])
def test_the_papers_models_anneal_over_250_000_dialogs_and_stop_on_training(size, model):
    config, training = preset(size, model=model)
    assert annealing_steps(config, 640, 20) == round(250_000 / 32)
    for dialogs in range(1, 200):
        assert annealing_steps(config, dialogs, -(-dialogs // 32)) < training.max_steps - 1000
    assert (training.stop_on, training.learning_rate) == ("training", 1e-3)
    assert preset(size)[1].stop_on == "validation"


def test_what_is_dropped_reaches_no_turn_posterior_but_words_still_reach_z_c(paper):
    prepared, params, batch = paper
    noise = draw_noise(prepared.config, batch, KEY, dropout=False)
    all_of = partial(jax.tree.map, jnp.ones_like)

    @jax.jit
    def costs(batch, noise):
        return prepared.model.apply({"params": params}, batch, noise, noise.conversation)

    def moved(noise, part):
        items = getattr(batch, part)
        ids = jnp.where((items.ids != END_OF_TURN) | (part != "words"), 2 + items.ids // 2, 0)
        one, other = (
            costs(batch, noise),
            costs(batch._replace(**{part: items._replace(ids=ids)}), noise),
        )
        return {level for level in one.kl if not np.allclose(one.kl[level], other.kl[level])}

    no_features = noise._replace(dropped_features=all_of(noise.dropped_features))
    no_items = noise._replace(
        dropped_words=all_of(noise.dropped_words), dropped_acts=all_of(noise.dropped_acts)
    )
    for part, level in (("words", "utterance"), ("goals", "goal"), ("states", "state")):
        assert level in moved(noise, part)
        for dropped in (no_features, no_items):
            assert moved(dropped, part) == ({"conversation"} if part == "words" else set())


def test_the_encoder_misses_the_very_words_that_the_decoder_does(paper):
    prepared, params, batch = paper
    noise = draw_noise(prepared.config, batch, KEY, dropout=True)
    seen = prepared.model.bind({"params": params})._as_seen(batch, noise).words.ids
    follows = (batch.words.packing.mask & ~batch.words.packing.starts)[1:]
    hidden = (seen != batch.words.ids)[:-1]
    assert (hidden == noise.dropped_words[1:])[follows].all()
    assert hidden[follows].mean() == pytest.approx(0.66, abs=0.1)


def test_a_dialog_starts_from_its_own_latent_whichever_row_takes_it_up(paper):
    prepared, params, _ = paper
    conversation, keys = 3 * jax.random.normal(KEY, (7, 4)), jax.random.split(KEY, 7)

    def words(rows):
        sampling = Sampling(max_turns=2, max_words=4, rows=rows)
        draw = jax.jit(partial(sample_dialogs, prepared.model, sampling=sampling))
        return draw(params, conversation, keys=keys).turns.words

    np.testing.assert_array_equal(words(2), words(7))


def test_only_pretrained_vectors_are_frozen(paper):
    prepared, training = paper[0], preset()[1]
    vectors = {"bike": np.ones(prepared.config.word_size)}
    assert build_task(prepared, training, vectors).frozen == ("encoders/words",)
    assert not build_task(prepared, training).frozen
    thawed = replace(prepared, config=replace(prepared.config, freeze_vectors=False))
    assert not build_task(thawed, training, vectors).frozen
