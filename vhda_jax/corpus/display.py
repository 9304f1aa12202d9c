"""Showing users' text on a terminal, or in a notebook."""

import html
import re

from vhda_jax.corpus.dialog import Dialog

# Controls, line separators, bidirectional overrides and surrogates. Joiners and direction marks
# stay, since Persian, Hindi and emoji are spelt with them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would obey written as an escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quoted(text: str) -> str:
    """`text` in quotes, cut to a length that suits a message."""
    return f'"{printable(text if len(text) <= 60 else text[:57] + "...")}"'


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def format_dialog(dialog: Dialog) -> str:
    """The dialog as plain lines: each speaker and text, with the acts underneath."""
    lines = [f"Dialog {dialog.id}"]
    for turn in dialog.turns:
        lines.append(f"  {turn.speaker + ':':<8}{turn.text}")
        if turn.acts:
            lines.append(" " * 12 + " ".join(map(str, turn.acts)))
    return "\n".join(map(printable, lines))


def dialog_html(dialog: Dialog) -> str:
    """A table of the turns. Its classes keep a notebook from reading "$5 or $6" as mathematics."""

    def cell(text: str, style: str = "") -> str:
        return f'<td style="text-align:left;{style}">{html.escape(printable(text))}</td>'

    rows = "".join(
        f"<tr>{cell(turn.speaker, 'font-weight:600')}{cell(turn.text)}"
        f"{cell(' '.join(map(str, turn.acts)), 'font-family:monospace;opacity:.7')}</tr>"
        for turn in dialog.turns
    )
    caption = f"<caption>Dialog {html.escape(printable(dialog.id))}</caption>"
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'
