"""`vhda NAME ...`, which runs the module `run.NAME`."""

import ast
import difflib
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from vhda_jax import __version__

_FOLDER = Path(__file__).parent


def main(argv: Sequence[str] | None = None) -> None:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name == "help":
        name, rest = (rest[0] if rest else "--help"), ["--help"]
    if name in ("-h", "--help"):
        print(_overview())
    elif name == "--version":
        print(f"vhda {__version__}")
    elif name in _commands():
        importlib.import_module(f"run.{name}").main(rest)
    else:
        close = difflib.get_close_matches(name, _commands(), 1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(_commands())}."
        print(f"error: Unknown command {name!r}. {advice}", file=sys.stderr)
        raise SystemExit(2)


def _commands() -> list[str]:
    modules = pkgutil.iter_modules([str(_FOLDER)])
    return sorted(each.name for each in modules if not each.ispkg and each.name[0] != "_")


def _summary(name: str) -> str:
    """The first line of a command's docstring, read without importing the command."""
    docstring = ast.get_docstring(ast.parse((_FOLDER / f"{name}.py").read_bytes()))
    return (docstring or "").partition("\n")[0]


def _overview() -> str:
    width = max(map(len, _commands()), default=0)
    rows = "".join(f"  {name:<{width}}  {_summary(name)}\n" for name in _commands())
    return (
        "usage: vhda COMMAND [OPTIONS]\n\n"
        "Learn from a few labelled task-oriented dialogs and write more.\n\n"
        f"commands:\n{rows}\n"
        "`vhda COMMAND --help` gives a command's options and an example."
    )


if __name__ == "__main__":
    main()
