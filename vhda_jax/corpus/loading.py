"""From what a user gives as `--dataset` to a `Corpus`."""

import difflib
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.corpus import registry
from vhda_jax.corpus.dialog import Corpus, Dialog, Ontology
from vhda_jax.corpus.display import counted, quoted
from vhda_jax.corpus.formats import read_dialogs
from vhda_jax.corpus.formats.woz import read_ontology

logger = logging.getLogger(__name__)

SPLITS = ("train", "validation", "test")

_SPLIT_WORDS = {
    "train": "train",
    "validation": "validation|validate|valid|val|dev",
    "test": "test",
}


def load_corpus(dataset: str | Path) -> Corpus:
    """Read a registered corpus (such as "sample" or "woz2"), a file or a folder.

    A file is all training data. A folder holds `train.*`, and optionally `validation.*`, `test.*`
    and `ontology.json`.
    """
    try:
        name, files = _resolve(dataset)
    except OSError as error:
        where = error.filename or dataset
        raise UserError(f"{where}: cannot be read: {error.strerror or error}.") from error
    splits = {split: read_dialogs(files[split]) for split in SPLITS if split in files}
    return Corpus(
        name=name,
        train=splits["train"],
        validation=splits.get("validation", ()),
        test=splits.get("test", ()),
        ontology=read_ontology(files["ontology"]) if "ontology" in files else Ontology(),
        files=tuple(path.absolute() for path in files.values()),
    )


def splits_of(corpus: Corpus) -> dict[str, tuple[Dialog, ...]]:
    """The splits that hold dialogs, by name."""
    return {split: getattr(corpus, split) for split in SPLITS if getattr(corpus, split)}


def select_split(corpus: Corpus, split: str) -> tuple[Dialog, ...]:
    """One split's dialogs, or with "all" every split's, their ids kept unique."""
    splits = splits_of(corpus)
    if split in splits:
        return splits[split]
    if split != "all":
        raise UserError(f"{corpus.name} has no {split} split, only {' and '.join(splits)}.")
    dialogs = tuple(dialog for each in splits.values() for dialog in each)
    if len({dialog.id for dialog in dialogs}) == len(dialogs):
        return dialogs
    logger.warning("The splits share ids, so each id now starts with the name of its split.")
    return tuple(
        Dialog(f"{name}-{dialog.id}", dialog.turns)
        for name, each in splits.items()
        for dialog in each
    )


def hold_out(corpus: Corpus) -> Corpus:
    """`corpus` with a validation split: if it has none, a fixed tenth of its training dialogs.

    The tenth follows from the dialogs' text, and not from a seed or their order, so that no
    command draws on a dialog that another one scores.
    """
    if corpus.validation:
        return corpus
    size = len(corpus.train)
    if size < 2:
        logger.warning(
            "There is only one dialog, so it serves for both training and validation. "
            "The validation loss says nothing about new dialogs."
        )
        return msgspec.structs.replace(corpus, validation=corpus.train)
    ranked = sorted(range(size), key=lambda index: _lot(corpus.train[index]))
    held = set(ranked[: max(1, size // 10)])
    logger.info("Holding out %d of %s for validation.", len(held), counted(size, "dialog"))
    return msgspec.structs.replace(
        corpus,
        train=tuple(dialog for index, dialog in enumerate(corpus.train) if index not in held),
        validation=tuple(corpus.train[index] for index in sorted(held)),
    )


def _lot(dialog: Dialog) -> tuple[bytes, str]:
    texts = json.dumps([turn.text for turn in dialog.turns])
    return hashlib.sha256(texts.encode()).digest(), dialog.id


def refuse_overwrite(out: Path, inputs: Iterable[Path]) -> None:
    """Raise if `out` is one of `inputs`, under any name or through any link."""
    # `new/../input` does not exist yet, but will once the writer has made `new`.
    target = Path(os.path.realpath(out))
    for path in inputs:
        try:
            same = target.samefile(path)
        except OSError:
            continue
        if same:
            raise UserError(f"{out}: would overwrite the input {path}. Choose another output.")


def _resolve(dataset: str | Path) -> tuple[str, dict[str, Path]]:
    """The corpus's name, and its files by role."""
    given = str(dataset)
    if not given.strip():
        raise UserError("The dataset's name is empty. Give a registered name, a file or a folder.")
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises for an unknown user.)
    names = registry.registered_names()
    if given in names and not (isinstance(dataset, Path) and path.exists()):
        if path.exists():
            logger.warning("Using the registered corpus %s. For yours, write ./%s.", given, given)
        if given == registry.SAMPLE:
            return given, _folder_files(registry.bundled_data() / given)
        return given, registry.locate(given)
    if path.is_dir():
        return path.resolve().name or "corpus", _folder_files(path)
    if path.exists():
        return Path(path.name.removesuffix(".gz")).stem or "corpus", {"train": path}
    if path.suffix or given != path.name:
        raise UserError(f"{path}: no such file or folder.")
    close = difflib.get_close_matches(given.lower(), names, 1)
    raise UserError(
        f"Unknown dataset {quoted(given)}: it is no file or folder, and the registered names are "
        f"{', '.join(names)}." + (f" Did you mean {close[0]}?" if close else "")
    )


def _folder_files(folder: Path) -> dict[str, Path]:
    names = sorted(path.name for path in folder.iterdir() if not path.is_dir())
    files = {}
    for role in (*SPLITS, "ontology"):
        if found := _find(role, names, folder):
            files[role] = folder / found
    if "train" not in files:
        raise UserError(
            f"{folder}: has no training file. A dataset folder holds train.jsonl (or another "
            "train.*), and optionally validation.*, test.* and ontology.json."
        )
    return files


def _find(role: str, names: list[str], folder: Path) -> str | None:
    if role == "ontology":
        patterns = [r"ontology\.json", r"ontology_\w+\.json"]
    else:
        word = f"({_SPLIT_WORDS[role]})"
        patterns = [
            rf"{role}\.(jsonl?|ndjson)",
            rf"{word}\.(jsonl?|ndjson)",
            rf"[a-z0-9]+_{word}_[a-z]+\.json",  # As in woz_validate_en.json.
            rf"{word}\.(?!(py|sh|log|md|ipynb|bak|ya?ml)$)\w+",
        ]
    for pattern in patterns:
        found = [name for name in names if re.fullmatch(pattern, name.lower().removesuffix(".gz"))]
        # A file unpacked beside its archive is not a second candidate.
        found = [name for name in found if not (name.endswith(".gz") and name[:-3] in found)]
        if len(found) > 1:
            raise UserError(f"{folder}: {' and '.join(found)} could each be {role}. Keep one.")
        if found:
            return found[0]
    return None
