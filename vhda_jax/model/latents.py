"""The priors and posteriors of the five latents."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from vhda_jax.core.gaussian import Gaussian, gaussian_kl, reparameterise
from vhda_jax.core.products import Dense
from vhda_jax.model.config import LEVELS, VHDAConfig


class FeedForward(nn.Module):
    hidden_size: int
    size: int

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch input"]) -> Float[Array, "*batch size"]:
        hidden = jnp.tanh(Dense(self.hidden_size, name="hidden")(inputs))
        return Dense(self.size, name="output")(hidden)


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
