from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from vhda_jax.augment import prepare
from vhda_jax.core.errors import UserError
from vhda_jax.corpus import Act, Corpus, Dialog, Turn
from vhda_jax.evaluation.measures import user_odds
from vhda_jax.generator.run_folder import Run
from vhda_jax.model import Sampling, dialog_costs, init_params, preset, sample_dialogs

KEY = jax.random.key(0)
VARIANTS = {
    "no-goal": ("vhda-paper", {"goal_tracking": False}, "goals", {"speaker", "state", "utterance"}),
    "vhcr": ("vhcr", {}, "states", {"utterance"}),
    "vhus": ("vhus", {}, "words", {"state"}),
}


def untrained_variant(name, sample, micro):
    model, settings, *_ = VARIANTS.get(name, (name, {}))
    config = replace(preset(model=model)[0], **micro, **settings)
    prepared = prepare(Corpus("three", sample.train[:3]), config)
    batch = prepared.batches().at_step(0)
    shapes = jax.eval_shape(partial(init_params, prepared.model), batch, KEY)
    rng = np.random.default_rng(0)  # Quicker than compiling the initialiser.
    draw = lambda leaf: jax.device_put(rng.normal(0, 0.3, leaf.shape).astype("f"))  # noqa: E731
    return prepared, jax.tree.map(draw, shapes), batch


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_has_its_own_latents_and_is_blind_to_what_it_leaves_out(name, sample, micro):
    prepared, params, batch = untrained_variant(name, sample, micro)
    *_, unread, latents = VARIANTS[name]
    costs = jax.jit(partial(dialog_costs, prepared.model, params, key=KEY))

    def total(batch):
        return np.sum(jax.tree.leaves(costs(batch)[:2]))

    def scrambled(part):
        sequences = getattr(batch, part)
        return batch._replace(**{part: sequences._replace(ids=sequences.ids // 2)})

    assert set(costs(batch).kl) == latents | {"conversation"}
    assert set(costs(batch).reconstruction) == latents | {"speaker"}
    assert costs(batch).kl["conversation"].any() == (name != "vhus")
    assert total(scrambled(unread)) == total(batch)
    assert total(scrambled("states" if name == "vhus" else "words")) != total(batch)

    sample_ = partial(sample_dialogs, prepared.model, sampling=Sampling(max_turns=2, max_words=4))
    turns = jax.jit(sample_)(params, np.ones((8, 4), "f"), keys=jax.random.split(KEY, 8)).turns
    assert (turns.state.any(), turns.words.any()) == (name != "vhcr", name != "vhus")


def test_a_users_acts_are_foreseen_without_a_look_at_them(sample, micro):
    prepared, params, _ = untrained_variant("no-goal", sample, micro)
    *before, last = sample.train[0].turns[:3]
    other = Turn("user", "a bike", (Act("request", "price"),))
    run = Run(None, prepared, params, 0)
    real, changed = (user_odds(run, [Dialog("", (*before, turn))], 0) for turn in (last, other))
    assert len(real) == 2
    assert (real[1] > 0).any()
    np.testing.assert_allclose(real, changed, atol=1e-6)
    real, changed = (
        user_odds(run, [Dialog("", (*before, turn))], 0, seeing=True) for turn in (last, other)
    )
    assert not np.allclose(real[1], changed[1], atol=1e-3)


def test_grounding_needs_words_and_acts():
    with pytest.raises(UserError, match="grounded"):
        replace(preset()[0], features="words")
