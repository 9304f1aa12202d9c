"""VHDA: the parts wired together, and the pass over observed dialogs."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from vhda_jax.core.gaussian import Gaussian, gaussian_kl, reparameterise
from vhda_jax.core.sequence_encoder import Memory, SequenceEncoder
from vhda_jax.model.batches import Batch, Sequences
from vhda_jax.model.config import VHDAConfig
from vhda_jax.model.decoders import LabelDecoders, LabelLogits, Realised, WordDecoder
from vhda_jax.model.encoders import ContextEncoder, Encoders, Inventory, Tables
from vhda_jax.model.latents import Chain, GaussianNetwork, LatentChain, Noise, draw_noise
from vhda_jax.model.vocabulary import END_OF_DIALOG, END_OF_TURN, UNKNOWN, USER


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

    def infer_conversation(
        self, batch: Batch, inventory: Inventory | None = None, utterances: Memory | None = None
    ) -> Gaussian:
        """q(z^(c) | h^(u)_1..T), from the words alone. There is no z^(c) yet to be the query."""
        if not self.config.has_conversation:
            zeros = jnp.zeros((len(batch.dialogs), self.config.conversation_latent))
            return Gaussian(zeros, zeros + 1)
        turns = len(batch.speakers)
        if inventory is None:
            inventory = self.encoders.inventory(batch.tokens)
        if self.config.dropout_in_encoders:
            pooled = self.encoders.read_for_conversation(inventory, batch.words, turns)
        else:
            utterances = utterances or self.encoders.read_utterances(inventory, batch.words)
            pooled = self.encoders.utterance.pool(utterances, turns)
        projected = self.conversation.project(pooled)[batch.lanes.ids]
        memory = self.conversation.read(projected, batch.lanes.packing)
        return self.conversation_posterior(self.conversation.pool(memory, len(batch.dialogs)))

    def __call__(
        self, batch: Batch, noise: Noise, conversation: Float[Array, "dialogs latent"] | None = None
    ) -> Costs:
        """Every input of the context is observed, so all but its scan runs on all turns at once."""
        speakers, dialog_of_turn = batch.speakers, batch.turns.sequence
        inventory, utterances = self.encoders.inventory(batch.tokens), None
        seen = self._as_seen(batch, noise) if self.config.dropout_in_encoders else batch
        if "utterance" in self.config.observed:
            utterances = self.encoders.read_utterances(inventory, seen.words)
        posterior = self.infer_conversation(batch, inventory, utterances)
        if conversation is None:
            conversation = reparameterise(posterior, noise.conversation)
        query = conversation[dialog_of_turn]

        features = self.encoders.features(
            inventory, speakers, seen.goals, seen.states, utterances or seen.words, query
        )
        kept = self.context.drop(features, noise.dropped_features)
        context = self.context(kept, conversation, batch.lanes) * noise.context_scale
        evidence = kept if self.config.dropout_in_encoders else features
        chain = self.chain(context, query, noise.chain, evidence)
        # The closing pseudo-turn has a speaker and nothing else.
        is_turn = speakers != END_OF_DIALOG
        kl = {k: cost if k == "speaker" else cost * is_turn for k, cost in chain.kl.items()}

        reconstruction, kl = jax.tree.map(
            lambda costs: jax.ops.segment_sum(costs, dialog_of_turn, len(batch.dialogs)),
            (self._reconstruction(inventory, chain, batch, noise), kl),
        )
        standard = Gaussian(jnp.zeros(()), jnp.ones(()))
        kl["conversation"] = gaussian_kl(posterior, standard) * (batch.dialogs >= 0)
        return Costs(reconstruction, kl, posterior, conversation)

    def foresee(self, batch: Batch, noise: Noise, seeing: bool = False) -> LabelLogits:
        """Each turn's labels from the turns before it alone: every latent comes from its prior.

        `seeing` takes the posteriors instead, which are given the turn itself.
        """
        inventory, conversation = self.encoders.inventory(batch.tokens), noise.conversation
        if seeing:
            conversation = reparameterise(self.infer_conversation(batch, inventory), conversation)
        query = conversation[batch.turns.sequence]
        features = self.encoders.features(
            inventory, batch.speakers, batch.goals, batch.states, batch.words, query
        )
        context = self.context(features, conversation, batch.lanes)
        chain = self.chain(context, query, noise.chain, features if seeing else None)
        return self.labels(inventory, chain)

    def _as_seen(self, batch: Batch, noise: Noise) -> Batch:
        """With its dropped words and acts replaced. The encoder misses what the decoder does."""

        def without(items: Sequences, dropped: Array, stand_in: int) -> Sequences:
            return items._replace(ids=jnp.where(dropped, stand_in, items.ids))

        # The cell after a turn's end is another turn's, so the end is never dropped.
        no_act, words = self.tables.act_count, jnp.roll(noise.dropped_words, -1, axis=0)
        return batch._replace(
            words=without(batch.words, words & (batch.words.ids != END_OF_TURN), UNKNOWN),
            goals=without(batch.goals, noise.dropped_acts["goal"], no_act),
            states=without(batch.states, noise.dropped_acts["state"], no_act),
        )

    def _reconstruction(
        self, inventory: Inventory, chain: Chain, batch: Batch, noise: Noise
    ) -> dict[str, Array]:
        """-log p(feature | latents) of each turn, by level."""
        speakers, labels = batch.speakers, self.labels(inventory, chain)
        goal = _as_flags(batch.goals, len(speakers), self.tables.act_count)
        state = _as_flags(batch.states, len(speakers), self.tables.act_count)
        costs = {"speaker": _cross_entropy(labels.speaker, speakers)}
        for level, logits, present, possible in (
            ("goal", labels.goal, goal, self.tables.can_want),
            ("state", labels.state, state, self.tables.can_make),
        ):
            if level in self.config.latents:
                each = optax.sigmoid_binary_cross_entropy(logits, present)
                costs[level] = jnp.sum(each, axis=-1, where=jnp.asarray(possible)[speakers])
        if "utterance" in self.config.latents:
            turn_gates = self.words.turn_gates(inventory, chain, _realised(batch, goal, state))
            word_logits = self.words(
                inventory, turn_gates, batch.words, noise.dropped_words, noise.decoder_scale
            )
            word_costs = _cross_entropy(word_logits, batch.words.ids)
            # A word that training never showed has no probability to measure.
            word_costs = jnp.where(batch.words.ids == UNKNOWN, 0, word_costs).ravel()
            turns = batch.words.packing.sequence.ravel()
            costs["utterance"] = jax.ops.segment_sum(word_costs, turns, len(speakers))
        return costs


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
