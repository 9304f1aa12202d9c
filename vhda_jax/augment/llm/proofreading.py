"""Whether a language model's wording says what was planned. Each function names the fault."""

import re
from collections.abc import Sequence

from vhda_jax.augment.templates import TemplateBank
from vhda_jax.core.chat import Reply
from vhda_jax.corpus.dialog import REQUEST, Turn
from vhda_jax.text import english
from vhda_jax.text.mentions import Mention
from vhda_jax.text.tokens import is_word, opens_sentence, split, tokenize
from vhda_jax.text.values import values_of
from vhda_jax.trackers.metrics import as_gold
from vhda_jax.verify.checks import Checker, beyond

_WORDS_PER_ACT, _WORDS_BESIDES = 12, 10
_NUMBER_WORDS = (*english.NUMBERS[2:], *english.TENS, "hundred", "thousand")
"""Not "one", which is mostly a pronoun."""
_NO_NAMES = ("i", "i'm", "i'd", "i'll", "i've", "ok")
_FIGURES = re.compile(r"[\d@]|^(www|https?)\b")
_MARKUP = re.compile(r"[\x00-\x1f\x7f-\x9f<>{}\[\]*_`|\\]|^\w+( \w+)?:|^\w+'s points")


def text_of(reply: Reply) -> str:
    text = reply.text.strip()
    return text[1:-1].strip() if re.fullmatch(r'["“][^"“”]*["”]', text) else text


def fault_of_form(reply: Reply | None, planned: Turn) -> str | None:
    if reply is None:
        return "an answer that was no chat completion"
    if not reply.whole:
        return "cut off"
    text = outside = text_of(reply)
    for value in values_of(planned.acts):
        outside = outside.replace(value.value, "")
    if not (words := sum(map(is_word, tokenize(text)))):
        return "empty"
    if _MARKUP.search(outside) or words > _WORDS_BESIDES + _WORDS_PER_ACT * len(planned.acts):
        return "more than one turn of plain text"
    return None


def fault_of_content(
    planned: Sequence[Turn], worded: Sequence[Turn], index: int, bank: TemplateBank, check: Checker
) -> str | None:
    """`worded` is `planned` with another text at `index`."""
    before, after, turn = bank.align(planned), bank.align(worded), worded[index]
    mentions, had = after.mentions[index], set(tokenize(planned[index].text))
    spelt = {each.value for each in before.mentions[index]}
    told = spelt.intersection(values_of(before.turns[index].acts))
    if not told <= {each.value for each in mentions}:
        return "a value is missing"
    if _facts(turn, mentions, bank) - had:
        return "a name or number that was not planned"
    if bank.aligner.is_english and (fault := _fault_of_stance(turn, had, mentions, bank)):
        return fault
    if beyond(check(after), check(before)):
        return "a finding of check"
    if {each.value for each in mentions} - spelt:  # check allows the echo of an offer.
        return "a value that was not planned"
    return None


def _fault_of_stance(
    turn: Turn, had: set[str], mentions: Sequence[Mention], bank: TemplateBank
) -> str | None:
    """A turn may have every value, and yet not wish for them. A tracker seldom notices."""
    words = tokenize(turn.text)
    waives = any(act.value == bank.wildcard for act in turn.acts)
    asks = any(act.act == REQUEST for act in turn.acts)
    cares_not = not (english.CARING.isdisjoint(words) or english.NEGATIONS.isdisjoint(words))
    if waives and english.INDIFFERENCE.isdisjoint(words) and not cares_not:
        return "a slot is not left open"
    if not waives and english.has_phrase(words, english.WAIVING):
        return "a slot is left open that was not to be"
    if not waives and english.NEGATIONS.intersection(words) - had:
        return "a negation that was not planned"
    if english.AGENTS_VOICE.search(" ".join(words)):
        return "the agent's voice"
    if not asks and english.has_phrase(words, english.ASKING_FOR_FACTS):
        return "a question that was not planned"
    is_wish = waives or not english.WISHING.isdisjoint(words)
    if not is_wish and bank.asides.of(turn.text, mentions, turn.acts) - english.LINKS - had:
        return "a remark, and no wish"
    return None


def _facts(turn: Turn, mentions: Sequence[Mention], bank: TemplateBank) -> set[str]:
    """The words outside its values that look like names, numbers or addresses."""
    words, pieces = tokenize(turn.text), split(turn.text)
    within = {place for each in mentions for place in range(each.start, each.stop)}
    named = {*bank.asides.people.cast([turn]).roles, *_NUMBER_WORDS}

    def is_fact(place: int) -> bool:
        # In German a capital marks any noun.
        capital = bank.aligner.is_english and pieces[place].written[0].isupper()
        is_name = capital and not opens_sentence(words, place) and words[place] not in _NO_NAMES
        return is_name or words[place] in named or bool(_FIGURES.search(words[place]))

    return {word for place, word in enumerate(words) if place not in within and is_fact(place)}


def is_read_back(planned: Sequence[Turn], read: Sequence[Turn], index: int) -> bool:
    """Whether a tracker `read` the planned change at `index`, whatever it got wrong before."""
    own, plan = as_gold(read[index], planned[index]), planned[index]
    earlier = next((turn.goal for turn in read[:index][::-1] if turn.speaker == "user"), ())
    now, then, wanted = (
        {act.slot: str(act.value).casefold() for act in goal}
        for goal in (own.goal, earlier, plan.goal)
    )
    told = {act.slot for act in plan.acts if act.sets_goal}
    asked, heard = ({act.slot for act in each.acts if act.act == REQUEST} for each in (plan, own))
    return asked == heard and all(
        now.get(slot) == wanted.get(slot) or (slot not in told and now.get(slot) == then.get(slot))
        for slot in {*now, *then, *told}
    )
