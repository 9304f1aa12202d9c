"""VHDA: the parts wired together, and the pass over observed dialogs."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from vhda_jax.core.gaussian import Gaussian, gaussian_kl, reparameterise
from vhda_jax.core.sequence_encoder import Memory, SequenceEncoder
from vhda_jax.corpus.packing import Batch, Sequences
from vhda_jax.corpus.vocabulary import END_OF_DIALOG, UNKNOWN, USER
from vhda_jax.model.config import LEVELS, VHDAConfig
from vhda_jax.model.context import ContextEncoder
from vhda_jax.model.decoders import LabelDecoders, Realised, WordDecoder
from vhda_jax.model.encoders import Encoders
from vhda_jax.model.latents import GaussianNetwork, LatentChain
from vhda_jax.model.noise import Noise, draw_noise
from vhda_jax.model.tables import Tables


class Costs(NamedTuple):
    """What each dialog of a batch costs, in nats. Padding costs nothing."""

    reconstruction: dict[str, Array]
    """-log p(feature | latents), by level."""
    kl: dict[str, Array]
    """KL(posterior || prior), by level and for the conversation."""
    posterior: Gaussian
    """q(z^(c) | dialog)."""
    conversation: Float[Array, "dialogs latent"]
    """The z^(c) that was used."""


class VHDA(nn.Module):
    config: VHDAConfig
    tables: Tables

    def setup(self) -> None:
        config = self.config
        self.encoders = Encoders(config, self.tables)
        self.conversation = SequenceEncoder(config.conversation_size)
        self.conversation_posterior = GaussianNetwork(
            config.hidden_size, config.conversation_latent
        )
        self.context = ContextEncoder(config)
        self.chain = LatentChain(config)
        self.labels = LabelDecoders(config)
        self.words = WordDecoder(config, self.tables)

    def infer_conversation(self, batch: Batch, utterances: Memory | None = None) -> Gaussian:
        """q(z^(c) | h^(u)_1..T), from the words alone. There is no z^(c) yet to be the query."""
        if utterances is None:
            inventory = self.encoders.inventory(batch.tokens)
            utterances = self.encoders.read_utterances(inventory, batch.words)
        pooled = self.encoders.utterance.pool(utterances, len(batch.speakers))
        projected = self.conversation.project(pooled)[batch.lanes.ids]
        memory = self.conversation.read(projected, batch.lanes.packing)
        return self.conversation_posterior(self.conversation.pool(memory, len(batch.dialogs)))

    def __call__(
        self, batch: Batch, noise: Noise, conversation: Float[Array, "dialogs latent"] | None = None
    ) -> Costs:
        """Every input of the context is observed, so all but its scan runs on all turns at once."""
        speakers, dialog_of_turn = batch.speakers, batch.turns.sequence
        inventory = self.encoders.inventory(batch.tokens)
        utterances = self.encoders.read_utterances(inventory, batch.words)
        posterior = self.infer_conversation(batch, utterances)
        if conversation is None:
            conversation = reparameterise(posterior, noise.conversation)
        query = conversation[dialog_of_turn]

        features = self.encoders.features(
            inventory, speakers, batch.goals, batch.states, utterances, query
        )
        context = self.context(features, noise.dropped_features, batch.lanes) * noise.context_scale
        chain = self.chain(context, query, noise.chain, features)

        goal = _as_flags(batch.goals, len(speakers), self.tables.act_count)
        state = _as_flags(batch.states, len(speakers), self.tables.act_count)
        labels = self.labels(inventory, chain)
        turn_gates = self.words.turn_gates(inventory, chain, _realised(batch, goal, state))
        word_logits = self.words(
            inventory, turn_gates, batch.words, noise.dropped_words, noise.decoder_scale
        )

        def act_cost(logits: Array, present: Array, possible: Any) -> Array:
            costs = optax.sigmoid_binary_cross_entropy(logits, present)
            return jnp.sum(costs, axis=-1, where=jnp.asarray(possible)[speakers])

        word_costs = _cross_entropy(word_logits, batch.words.ids)
        # A word that training never showed has no probability to measure.
        word_costs = jnp.where(batch.words.ids == UNKNOWN, 0, word_costs).ravel()
        reconstruction = {
            "speaker": _cross_entropy(labels.speaker, speakers),
            "goal": act_cost(labels.goal, goal, self.tables.can_want),
            "state": act_cost(labels.state, state, self.tables.can_make),
            "utterance": jax.ops.segment_sum(
                word_costs, batch.words.packing.sequence.ravel(), len(speakers)
            ),
        }
        # The closing pseudo-turn has a speaker and nothing else.
        kl = chain.kl | {k: chain.kl[k] * (speakers != END_OF_DIALOG) for k in LEVELS[1:]}

        reconstruction, kl = jax.tree.map(
            lambda costs: jax.ops.segment_sum(costs, dialog_of_turn, len(batch.dialogs)),
            (reconstruction, kl),
        )
        standard = Gaussian(jnp.zeros(()), jnp.ones(()))
        kl["conversation"] = gaussian_kl(posterior, standard) * (batch.dialogs >= 0)
        return Costs(reconstruction, kl, posterior, conversation)


def init_params(model: VHDA, batch: Batch, key: PRNGKeyArray) -> Any:
    """Fresh parameters. They do not depend on what `batch` holds."""
    batch = jax.tree.map(jnp.asarray, batch)
    return model.init(key, batch, draw_noise(model.config, batch, key, dropout=False))["params"]


def _cross_entropy(logits: Array, targets: Array) -> Array:
    chosen = jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
    return jax.nn.logsumexp(logits, axis=-1) - chosen


def _as_flags(sets: Sequences, turns: int, acts: int) -> Bool[Array, "turns acts"]:
    members = nn.one_hot(sets.ids.ravel(), acts)
    return jax.ops.segment_sum(members, sets.packing.sequence.ravel(), turns) > 0


def _realised(batch: Batch, goal: Array, state: Array) -> Realised:
    speakers, starts = batch.speakers, batch.turns.starts
    # The system's goal is empty, so a first turn of its own stands for "no goal yet".
    goal_turn = jax.lax.cummax(jnp.where((speakers == USER) | starts, jnp.arange(len(starts)), 0))
    answering = jnp.roll(state, 1, axis=0) & ~starts[:, None]
    return Realised(speakers, state, goal[goal_turn], answering)
