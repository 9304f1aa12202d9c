"""What the moves within one domain of a dialog share."""

import random

from vhda_jax.augment.compose.outlines import Outline
from vhda_jax.augment.compose.script import Script
from vhda_jax.augment.compose.wording import Wording
from vhda_jax.corpus.dialog import DONTCARE, Act, Speaker
from vhda_jax.text import english_patterns as patterns
from vhda_jax.text.english_patterns import Lines


class Scene:
    def __init__(
        self, outline: Outline, script: Script, wording: Wording, rng: random.Random
    ) -> None:
        self._outline, self._script, self._wording, self._rng = outline, script, wording, rng
        self._goal, self._nouns, self._draw = script.goal, wording.nouns, wording.sampler.draw

    def _chance(self, chance: float) -> bool:
        return self._rng.random() < chance

    def _say(self, speaker: Speaker, lines: Lines, *acts: Act, **fields: str) -> None:
        self._script.say(speaker, patterns.spoken(lines, self._rng, **fields), acts)

    def _wanted(self) -> dict[str, str]:
        """The goal without the slots that are left open."""
        return {slot: value for slot, value in self._goal.items() if value != DONTCARE}

    def _told(self) -> list[str]:
        return [slot for slot in self._outline.slots if slot in self._goal]
