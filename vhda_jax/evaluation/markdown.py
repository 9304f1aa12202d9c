"""Tables in Markdown."""

from collections.abc import Iterable, Sequence


def grid(headings: Sequence[str], rows: Iterable[Sequence[str]], *, figures: bool = False) -> str:
    """With `figures`, every column but the first is set to the right."""
    rule = ["---", *["--:" if figures else "---"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))
