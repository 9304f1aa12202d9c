"""One step of generation: drafting a turn, and taking it into the context."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from vhda_jax.core.decoding import decode
from vhda_jax.core.lstm import LSTMState, zero_state
from vhda_jax.core.sequence_encoder import one_per_lane
from vhda_jax.core.settings import Decoding, require_within
from vhda_jax.corpus.packing import Sequences
from vhda_jax.corpus.vocabulary import END_OF_DIALOG, END_OF_TURN, USER
from vhda_jax.model.decoders import Realised, WordDecoder
from vhda_jax.model.encoders import Inventory
from vhda_jax.model.latents import chain_noise
from vhda_jax.model.network import VHDA
from vhda_jax.model.tables import Tables


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How dialogs are drawn. Changing a field compiles the sampler again."""

    decoding: Decoding = field(default_factory=Decoding)
    label_temperature: float = 0.0
    """For the speaker and the acts. At 0 they are the likeliest, given the turn's latents."""
    system_temperature: float = 1.0
    """A factor on the temperature of the system's words, and on the spread of its z^(u)."""
    max_turns: int = 20
    max_words: int = 50
    """With the end-of-turn token."""
    max_acts: int = 8
    attempts: int = 24
    """A dialog is given up once this many drafts of one turn have been refused."""
    rows: int = 32
    """Dialogs drafted side by side. It changes the speed and nothing else."""

    def __post_init__(self) -> None:
        require_within(self, "max_turns max_words max_acts attempts rows", 1)
        require_within(self, "label_temperature", 0)
        require_within(self, "system_temperature", 0.001)


class Draft(NamedTuple):
    speaker: Int[Array, "*batch"]
    state: Bool[Array, "*batch acts"]
    goal: Bool[Array, "*batch acts"]
    """The user's goal as it stands after this turn, on the system's turns too."""
    words: Int[Array, "*batch words"]


def blank_draft(tables: Tables, sampling: Sampling) -> Draft:
    """What stands before a dialog's first turn and after its last."""
    no_acts = jnp.zeros(tables.act_count, bool)
    words = jnp.full(sampling.max_words, END_OF_TURN, jnp.int32)
    return Draft(jnp.int32(END_OF_DIALOG), no_acts, no_acts, words)


def accumulate_goal(
    tables: Tables, goal: Bool[Array, " acts"], state: Bool[Array, " acts"]
) -> Bool[Array, " acts"]:
    slots = jnp.asarray(tables.goal_slots)
    informs = state & (slots >= 0)
    replaced = jax.ops.segment_sum(informs.astype(jnp.int32), slots, len(slots))[slots] > 0
    return informs | (goal & ~replaced)


def draft_turn(
    model: VHDA,
    params: Any,
    sampling: Sampling,
    inventory: Inventory,
    word_gates: Float[Array, "spoken gates"],
    context: Float[Array, " context"],
    conversation: Float[Array, " latent"],
    previous: Draft,
    labels_key: PRNGKeyArray,
    words_key: PRNGKeyArray,
) -> Draft:
    """One dialog's next turn, from the priors. A new `words_key` alone rewords the same labels."""
    config, tables = model.config, model.tables
    latents_key, speaker_key, goal_key, state_key = jax.random.split(labels_key, 4)
    wording_key, decoding_key = jax.random.split(words_key)
    noise = chain_noise(config, latents_key)
    noise["utterance"] = chain_noise(config, wording_key)["utterance"]
    bound = model.bind({"params": params})
    chain = bound.chain(context, conversation, noise)
    logits = bound.labels(inventory, chain)

    scores = logits.speaker + sampling.label_temperature * jax.random.gumbel(speaker_key, (3,))
    speaker = jnp.argmax(jnp.where(jnp.asarray(tables.can_follow)[previous.speaker], scores, -1e9))

    def choose(logits: Array, possible: Any, key: Array) -> Array:
        scores = logits + sampling.label_temperature * jax.random.logistic(key, logits.shape)
        scores = jnp.where(jnp.asarray(possible)[speaker], scores, -1e9)
        best, acts = jax.lax.top_k(scores, min(sampling.max_acts, len(scores)))
        return jnp.zeros(len(scores), bool).at[acts].set(best > 0)

    state = choose(logits.state, tables.can_make, state_key)
    if config.grounded:
        goal = accumulate_goal(tables, previous.goal, state)
    else:
        goal = choose(logits.goal, tables.can_want, goal_key)
    goal = jnp.where(speaker == USER, goal, previous.goal)

    warmth = jnp.where(speaker == USER, 1.0, sampling.system_temperature)
    chain = bound.chain(context, conversation, noise | {"utterance": warmth * noise["utterance"]})
    gates = bound.words.turn_gates(inventory, chain, Realised(speaker, state, goal, previous.state))
    decoder = WordDecoder(config, tables)  # To be bound inside the loop over words.

    def step(lstm: LSTMState, word: Array) -> Any:
        inputs = word_gates[word] + gates
        lstm, logits = decoder.bind({"params": params["words"]}).step(inventory, lstm, inputs)
        if sampling.decoding.method == "sample":
            logits /= warmth
        # The closing pseudo-turn has no words, and must not keep the other rows waiting.
        return lstm, logits.at[END_OF_TURN].add(jnp.where(speaker == END_OF_DIALOG, 1e9, 0))

    words = decode(
        step,
        zero_state(config.decoder_size),
        sampling.decoding,
        end=END_OF_TURN,
        limit=sampling.max_words,
        key=decoding_key,
    )
    return Draft(speaker, state, goal, words)


def observe_turns(
    model: VHDA,
    params: Any,
    sampling: Sampling,
    inventory: Inventory,
    context: LSTMState,
    conversation: Float[Array, "rows latent"],
    drafts: Draft,
) -> LSTMState:
    """The context of each row after its draft, from the same features as in training."""

    def as_sequences(flags: Array) -> Sequences:
        present, acts = jax.lax.top_k(flags.astype(float), min(sampling.max_acts, flags.shape[1]))
        return Sequences(acts.T, one_per_lane(present.T > 0))

    ended = drafts.words == END_OF_TURN
    words = Sequences(drafts.words.T, one_per_lane((jnp.cumsum(ended, axis=1) - ended).T == 0))
    bound = model.bind({"params": params})
    features = bound.encoders.features(
        inventory,
        drafts.speaker,
        as_sequences(drafts.goal & (drafts.speaker == USER)[:, None]),
        as_sequences(drafts.state),
        bound.encoders.read_utterances(inventory, words),
        conversation,
    )
    return bound.context.step(context, features)
