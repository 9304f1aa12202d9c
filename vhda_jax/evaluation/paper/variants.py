"""The paper's variants of the model, and which of its tables each is in."""

from dataclasses import dataclass, field, replace
from typing import Any

from vhda_jax.model.config import LEVELS


@dataclass(frozen=True)
class Variant:
    name: str
    title: str
    model: str = "vhda-paper"
    settings: dict[str, Any] = field(default_factory=dict)


def _cure(dropout: float | None, mi: bool) -> Variant:
    """`dropout` is one rate for every level, or None for the paper's rising ones."""
    rates = {} if dropout is None else {f"{level}_dropout": dropout for level in (*LEVELS, "word")}
    scheme = "hierarchical" if dropout is None else f"{dropout:g}"
    return Variant(
        f"dropout-{scheme}" + "-mi" * mi,
        f"Dropout {scheme}, {'with' if mi else 'no'} MI",
        settings=rates | {"mi_weight": float(mi)},
    )


_FULL = replace(_cure(None, True), title="VHDA")
_NO_GOAL = Variant(
    "no-goal", "VHDA without goals", settings=_FULL.settings | {"goal_tracking": False}
)

TABLES: dict[int, tuple[Variant, ...]] = {
    2: (_NO_GOAL, _FULL),
    3: tuple(_cure(dropout, mi) for dropout in (0.0, 0.25, 0.5, None) for mi in (False, True)),
    4: (Variant("vhcr", "VHCR", "vhcr"), _NO_GOAL, _FULL),
    5: (Variant("vhus", "VHUS", "vhus"), _NO_GOAL, _FULL),
}
