"""Tokens back to text, with the casing and spacing of the corpus."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import regex

from vhda_jax.corpus.grounding import TemplateTurn
from vhda_jax.corpus.tokens import SENTENCE_ENDS, Piece, Token, Value, join, tokenize

_SENTENCE_ENDS = (None, *SENTENCE_ENDS)
_VOWEL_SOUND = regex.compile(r"(?!eu|uni|us[ue]|one\b)[aeiou]|hour|honest|8|1[18]\b", regex.I)


def _contexts(before: Piece | None, token: Token) -> list[Hashable]:
    """From the most particular to the most general. All values count as one word."""
    word = token if isinstance(token, str) else Value
    if before is None:
        return [(None, word), word]
    if isinstance(before.token, Value):
        return [(Value, word), word]
    return [(before.written, word, "as written"), (before.token, word), word]


class Speller:
    def __init__(self, turns: Iterable[TemplateTurn]) -> None:
        forms: dict[Hashable, Counter[tuple[str, bool]]] = defaultdict(Counter)
        value_forms: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        capital_lead = vowel_lead = 0
        for turn in turns:
            for before, piece in zip((None, *turn.pieces), turn.pieces, strict=False):
                is_value = isinstance(piece.token, Value)
                for context in _contexts(before, piece.token)[: -1 if before is None else None]:
                    forms[context]["" if is_value else piece.written, piece.spaced] += 1
                if (before and before.token) in _SENTENCE_ENDS:
                    capital_lead += piece.written[0].isupper() - piece.written[0].islower()
                elif is_value:
                    value_forms[tokenize(piece.written)][piece.written] += 1
                if before and before.token == "an":
                    vowel_lead += 1 if _VOWEL_SOUND.match(piece.written) else -2
        self._forms = {context: seen.most_common(1)[0][0] for context, seen in forms.items()}
        self._values = {words: seen.most_common(1)[0][0] for words, seen in value_forms.items()}
        self._capitalises = capital_lead > 0
        self._has_a_and_an = vowel_lead > 0

    def __call__(self, tokens: Sequence[Token]) -> str:
        pieces: list[Piece] = []
        for token, following in zip(tokens, (*tokens[1:], None), strict=False):
            if isinstance(following, Value) and following.value.lower().startswith(f"{token} "):
                continue  # Not "the the americas".
            if self._has_a_and_an and token in ("a", "an") and isinstance(following, Value):
                token = "an" if _VOWEL_SOUND.match(following.value) else "a"
            pieces.append(self._piece(pieces[-1] if pieces else None, token))
        return join(pieces)

    def _piece(self, before: Piece | None, token: Token) -> Piece:
        known = (self._forms[key] for key in _contexts(before, token) if key in self._forms)
        written, spaced = next(known, (str(token), True))
        if isinstance(token, Value):
            written = self._values.get(tokenize(token.value), token.value)
        if (
            self._capitalises
            and (before and before.token) in _SENTENCE_ENDS
            and (spaced or not before)
        ):
            written = written[0].upper() + written[1:]
        # Two tokens written together must still read as two.
        if before and len(tokenize(before.written + written)) < len(
            tokenize(f"{before.written} {written}")
        ):
            spaced = True
        return Piece(token, written, spaced)
