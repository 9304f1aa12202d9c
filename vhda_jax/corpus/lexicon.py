"""What a corpus shows of how its values are said."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from vhda_jax.corpus.dialog import Dialog, Ontology
from vhda_jax.corpus.names import find_names
from vhda_jax.corpus.tokens import Value, tokenize
from vhda_jax.corpus.values import Span, ValueMatcher, known_values, values_of


class Neighbour(msgspec.Struct, frozen=True, order=True):
    value: Value
    word: str
    before: bool


class Lexicon(msgspec.Struct, frozen=True):
    values: tuple[Value, ...] = ()
    """Those of the slots, yes-or-no slots aside, and the names that the system brings up."""
    everyday: tuple[Value, ...] = ()
    """Values that users mostly say without meaning them, such as "one". Only a label marks one."""
    aliases: dict[str, Value] = {}
    """Words that give a value without spelling it: "moderately", "downtown"."""
    set_phrases: tuple[Neighbour, ...] = ()
    """Words that go with one value and no other: "city centre", never "city north"."""


def neighbours(words: Sequence[str], span: Span, value: Value) -> Iterator[Neighbour]:
    for index, before in ((span.start - 1, True), (span.stop, False)):
        if 0 <= index < len(words) and words[index].isalnum():
            yield Neighbour(value, words[index], before)


def learn_lexicon(dialogs: Sequence[Dialog], ontology: Ontology) -> Lexicon:
    values = known_values(dialogs, ontology)
    everyday = _everyday(dialogs, ValueMatcher(values))
    polar = _polar_slots(values, everyday)
    values = tuple(value for value in values if value.slot not in polar)
    values += find_names(dialogs, values)
    matcher = ValueMatcher(values)
    return Lexicon(
        values,
        everyday,
        _aliases(dialogs, matcher, set(values)),
        _set_phrases(dialogs, matcher),
    )


def _polar_slots(values: Sequence[Value], everyday: Sequence[Value]) -> set[str]:
    """Yes-or-no slots, whose values cannot take each other's place in a sentence."""
    sizes = Counter(value.slot for value in values)
    answers = [value for value in values if value.value.lower() in ("yes", "no", "true", "false")]
    return {value.slot for value in (*answers, *everyday) if sizes[value.slot] <= 3}


def _user_turns(dialogs: Sequence[Dialog]) -> Iterator[tuple[tuple[str, ...], set, set]]:
    """Each user turn's words, the values in its acts, and those in its acts or its goal."""
    for dialog in dialogs:
        for turn in dialog.turns:
            if turn.speaker == "user":
                labelled = set(values_of(turn.acts))
                yield tokenize(turn.text), labelled, labelled | set(values_of(turn.goal))


def _everyday(dialogs: Sequence[Dialog], matcher: ValueMatcher) -> tuple[Value, ...]:
    unmeant_lead: Counter[Value] = Counter()
    for words, _, meant in _user_turns(dialogs):
        for span in matcher.find(words):
            for value in span.values:
                unmeant_lead[value] += 1 if meant.isdisjoint(span.values) else -1
    return tuple(sorted(v for v, lead in unmeant_lead.items() if lead >= 5))


def _aliases(
    dialogs: Sequence[Dialog], matcher: ValueMatcher, values: set[Value]
) -> dict[str, Value]:
    """Words that stand in for an unspelt value at least twice, and hardly occur without it."""
    said: Counter[str] = Counter()
    agreeing: Counter[tuple[str, Value]] = Counter()
    unspelt: dict[Value, list[set[str]]] = defaultdict(list)
    for words, labelled, meant in _user_turns(dialogs):
        spans = matcher.find(words)
        others = set(words).difference(*(words[span.start : span.stop] for span in spans))
        said.update(others)
        agreeing.update((word, value) for word in others for value in meant)
        for value in labelled.intersection(values).difference(*(span.values for span in spans)):
            unspelt[value].append(others)

    aliases: dict[str, Value] = {}
    for value, turns in sorted(unspelt.items()):
        faithful = {w for w in set().union(*turns) if agreeing[w, value] >= 0.85 * said[w]}
        # Take the word that best explains the turns, then look only at the turns left.
        while counts := Counter(word for turn in turns for word in turn & faithful):
            _, word = max((count**2 / said[word], word) for word, count in counts.items())
            if counts[word] < max(2, said[word] / 2):
                break
            aliases.setdefault(word, value)
            turns = [turn for turn in turns if word not in turn]
    return aliases


def _set_phrases(dialogs: Sequence[Dialog], matcher: ValueMatcher) -> tuple[Neighbour, ...]:
    mentions: Counter[Value] = Counter()
    pairs: Counter[Neighbour] = Counter()
    for dialog in dialogs:
        for turn in dialog.turns:
            words = tokenize(turn.text)
            for span in matcher.find(words):
                for value in span.values:
                    mentions[value] += 1
                    pairs.update(neighbours(words, span, value))
    slot_mentions = Counter(value.slot for value in mentions.elements())
    beside_any = Counter((pair.word, pair.before) for pair in pairs.elements())

    def is_set(pair: Neighbour, count: int) -> bool:
        by_chance = (mentions[pair.value] / slot_mentions[pair.value.slot]) ** (count - 1)
        exclusive = count >= 0.9 * beside_any[pair.word, pair.before]
        return exclusive and by_chance < 0.005

    return tuple(sorted(pair for pair, count in pairs.items() if is_set(pair, count)))
