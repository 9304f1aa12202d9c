"""Write a corpus in another format."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from run._cli import run_command

logger = logging.getLogger("vhda_jax.run")


@dataclass(frozen=True)
class Arguments:
    """Write a corpus in another format, and report whatever that format cannot carry.

    Example: vhda convert --dataset sample --split test --out test.jsonl
    """

    dataset: str
    """A registered name (such as sample or woz2), a file or a folder."""
    out: Path
    """The file to write. A name that ends in .gz is gzipped."""
    split: Literal["train", "validation", "test", "all"] = "train"
    """The dialogs to write. A single file is all training data."""
    format: str | None = None
    """native (JSON Lines) or woz. By default, native."""


def command(arguments: Arguments) -> None:
    from vhda_jax.corpus.display import counted
    from vhda_jax.corpus.formats import output_format, write_dialogs
    from vhda_jax.corpus.loading import load_corpus, refuse_overwrite, select_split, splits_of

    output_format(arguments.out, arguments.format)
    corpus = load_corpus(arguments.dataset)
    refuse_overwrite(arguments.out, corpus.files)
    dialogs = select_split(corpus, arguments.split)
    count = write_dialogs(dialogs, arguments.out, format=arguments.format)
    is_part = arguments.split != "all" and len(splits_of(corpus)) > 1
    noun = f"{arguments.split} dialog" if is_part else "dialog"
    logger.info("Wrote %s to %s.", counted(count, noun), arguments.out)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
