"""The priors and posteriors of the five latents, and the noise of one pass over a batch."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from vhda_jax.core.gaussian import Gaussian, gaussian_kl, reparameterise
from vhda_jax.core.products import Dense
from vhda_jax.model.batches import Batch, Sequences
from vhda_jax.model.config import LEVELS, VHDAConfig

_GOALS, _STATES = 1 << 29, 1 << 30
"""Added to an act's position, so that it does not share the noise of its turn's word there."""


class FeedForward(nn.Module):
    hidden_size: int
    size: int

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch input"]) -> Float[Array, "*batch size"]:
        if self.hidden_size:
            inputs = jnp.tanh(Dense(self.hidden_size, name="hidden")(inputs))
        return Dense(self.size, name="output")(inputs)


class GaussianNetwork(nn.Module):
    """The paper's f: a mean, and a standard deviation through softplus."""

    hidden_size: int
    size: int

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch input"]) -> Gaussian:
        outputs = FeedForward(self.hidden_size, 2 * self.size, name="network")(inputs)
        mean, spread = jnp.split(outputs, 2, axis=-1)
        return Gaussian(mean, jax.nn.softplus(spread) + 1e-4)  # The floor keeps the KL finite.


class Chain(NamedTuple):
    given: dict[str, Array]
    """By level, all that its decoder reads: [h_t; z^(c); z^(r); ...] down to its own latent."""
    kl: dict[str, Array]
    """By level, KL(posterior || prior). Empty when the latents came from the priors."""


def chain_noise(config: VHDAConfig, key: PRNGKeyArray) -> dict[str, Array]:
    """One turn's draws from N(0, I), by level."""
    sizes = [config.latent_size(level) for level in LEVELS]
    noise = jax.random.normal(key, (sum(sizes),))
    return {level: noise[sum(sizes[:i]) : sum(sizes[: i + 1])] for i, level in enumerate(LEVELS)}


class LatentChain(nn.Module):
    """z^(r), z^(g), z^(s), z^(u), each given the ones before. Training and sampling share it."""

    config: VHDAConfig

    @nn.compact
    def __call__(
        self,
        context: Float[Array, "*batch context"],
        conversation: Float[Array, "*batch latent"],
        noise: dict[str, Array],
        evidence: dict[str, Array] | None = None,
    ) -> Chain:
        """Draw from the posteriors, given the turn's features as `evidence`, or from the priors."""
        chain = Chain({}, {})
        given = context
        if self.config.has_conversation:
            given = jnp.concatenate([context, conversation], axis=-1)
        for level in LEVELS:
            chain.given[level] = given
            if level not in self.config.latents:
                continue
            sizes = self.config.hidden_size, self.config.latent_size(level)
            # p(z^(level) | h_t, z^(c), the latents above)
            source = prior = GaussianNetwork(*sizes, name=f"{level}_prior")(given)
            if evidence is not None:
                # q(z^(level) | h_t, z^(c), the latents above, h^(level))
                seen = jnp.concatenate([given, evidence[level]], axis=-1)
                source = GaussianNetwork(*sizes, name=f"{level}_posterior")(seen)
                chain.kl[level] = gaussian_kl(source, prior)
            given = jnp.concatenate([given, reparameterise(source, noise[level])], axis=-1)
            chain.given[level] = given
        return chain


class Noise(NamedTuple):
    conversation: Float[Array, "dialogs latent"]
    chain: dict[str, Array]
    dropped_features: Bool[Array, "turns 4"]
    dropped_words: Bool[Array, "steps lanes"]
    """For the word decoder: whether the word before a cell's is dropped."""
    dropped_acts: dict[str, Array]
    """For the goal's and the state's encoders, with `dropout_in_encoders`."""
    context_scale: Float[Array, "turns context"]
    decoder_scale: Float[Array, "turns hidden"]
    """Inverted dropout masks. One serves all the words of a turn."""


def draw_noise(config: VHDAConfig, batch: Batch, key: PRNGKeyArray, *, dropout: bool) -> Noise:
    fold_in = jax.vmap(jax.random.fold_in)
    rates = jnp.array([config.dropout(level) for level in LEVELS]) * dropout
    keep = 1 - config.unit_dropout * dropout

    def for_dialog(index: Array) -> tuple[Array, Array]:
        own, turns = jax.random.split(jax.random.fold_in(key, index))
        return jax.random.normal(own, (config.conversation_latent,)), turns

    def for_turn(turn_key: Array) -> tuple[dict[str, Array], Array, Array, Array]:
        latents, features, units, words = jax.random.split(turn_key, 4)
        scale = jnp.ones(config.context_size + config.decoder_size)
        if keep < 1:
            scale = jax.random.bernoulli(units, keep, scale.shape) / keep
        return chain_noise(config, latents), jax.random.bernoulli(features, rates), scale, words

    conversation, dialog_keys = jax.vmap(for_dialog)(batch.dialogs)
    turn_keys = fold_in(dialog_keys[batch.turns.sequence], batch.turns.position)
    chain, dropped_features, scale, item_keys = jax.vmap(for_turn)(turn_keys)

    def dropped(items: Sequences, rate: float, offset: int = 0) -> Array:
        turn, position = items.packing
        keys = fold_in(item_keys[turn.ravel()], position.ravel() + offset)
        return jax.vmap(jax.random.uniform)(keys).reshape(turn.shape) < rate * dropout

    act_rate = config.goal_dropout * config.dropout_in_encoders  # The authors' rate for both sets.
    return Noise(
        conversation,
        chain,
        dropped_features,
        dropped(batch.words, config.word_dropout),
        {
            "goal": dropped(batch.goals, act_rate, _GOALS),
            "state": dropped(batch.states, act_rate, _STATES),
        },
        *jnp.split(scale, [config.context_size], axis=-1),
    )
