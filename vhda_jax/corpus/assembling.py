"""From the files of a layout to the dialogs of each split."""

import gzip
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from vhda_jax.core.errors import UserError
from vhda_jax.corpus.dialog import Corpus, Dialog, Ontology, Origin, Part
from vhda_jax.corpus.display import counted, quoted
from vhda_jax.corpus.domains import domains_in_slots, ontology_of_domains
from vhda_jax.corpus.formats import read_source, toolkits
from vhda_jax.corpus.formats.base import SPLIT_WORDS, Losses, report_losses, split_named
from vhda_jax.corpus.formats.layouts import Layout
from vhda_jax.corpus.formats.source import Source
from vhda_jax.corpus.formats.woz import read_ontology

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    """A dialog, with what its file says of it. `part` counts from 0 in the layout's files."""

    dialog: Dialog
    split: str
    domains: tuple[str, ...]
    part: int


def read_layout(layout: Layout, name: str, *, domains: bool) -> tuple[list[Found], list[Part]]:
    """Every dialog, and each file as it was. Their `domains` are only looked up if asked for."""
    found: list[Found] = []
    parts: list[Part] = []
    places: dict[tuple[str, str], str] = {}
    losses = Losses()
    for index, (node, given) in enumerate(layout.files):
        source = node.source()
        format, dialogs = read_source(source, losses)
        stated = format.split_of(source) if format.split_of and given is None else {}
        about = format.domains_of(source) if format.domains_of and domains else {}
        for dialog in dialogs:
            word = given or stated.get(dialog.id) or layout.listed.get(_bare(dialog), "train")
            if (split := split_named(word)) is None:
                raise UserError(
                    f"{node.path}: dialog {quoted(dialog.id)} is of the split {quoted(word)}, but "
                    "the splits are train, validation and test."
                )
            if (first := places.setdefault((split, dialog.id), str(node.path))) != str(node.path):
                raise UserError(
                    f"{node.path}: the id {quoted(dialog.id)} is also in {first}. "
                    "Give each dialog of a split its own id."
                )
            named = about.get(dialog.id, ()) if about or not domains else domains_in_slots(dialog)
            found.append(Found(dialog, split, named, index))
        packed = gzip.compress(source.contents, 1, mtime=0)
        parts.append(Part(node.path, format.name, packed, {}))
        node.forget()
    report_losses(losses, f"{parts[0].path if len(parts) == 1 else name}: ignored")
    turns = (turn for each in found for turn in each.dialog.turns)
    # MultiWOZ 2.1 has the acts in its dialogs too.
    if layout.acts and not any(turn.acts for turn in turns if turn.speaker == "system"):
        logger.warning(
            "%s: is not read, so system turns have no acts. A user's informs are the changes of "
            "the state.",
            layout.acts,
        )
    return found, parts


def _bare(dialog: Dialog) -> str:
    return dialog.id.removesuffix(".json")


def all_for_training(found: list[Found], name: str) -> list[Found]:
    """A lone test set, say, is data like any other file's."""
    splits = {each.split for each in found}
    if not splits:
        raise UserError(f"{name}: holds no dialogs.")
    if "train" in splits:
        return found
    if len(splits) > 1:
        raise UserError(f"{name}: has validation and test dialogs, but none for training.")
    logger.info(
        "All %s are marked %s, and serve for training.", counted(len(found), "dialog"), *splits
    )
    return [Found(each.dialog, "train", each.domains, each.part) for each in found]


def assemble(name: str, layout: Layout, found: list[Found], parts: list[Part]) -> Corpus:
    for each in found:
        parts[each.part].dialogs.setdefault(each.split, {})[each.dialog.id] = each.dialog
    source = layout.ontology.source() if layout.ontology else None
    ontology = _ontology(source, found) if source else Ontology()
    beside = source.contents if source and parts[0].format == "convlab" else None
    nodes = [*(node for node, _ in layout.files), *layout.read, *filter(None, [layout.ontology])]
    train, validation, test = (tuple(_of_split(found, split)) for split in SPLIT_WORDS)
    files = dict.fromkeys(path.absolute() for node in nodes for path in node.disk_files())
    origin = Origin(tuple(part for part in parts if part.dialogs), beside)
    return Corpus(name, train, validation, test, ontology, tuple(files), origin)


def _ontology(source: Source, found: list[Found]) -> Ontology:
    """A toolkit's describes every domain of the whole corpus, of which these dialogs are a part."""
    if (ontology := toolkits.read_ontology(source)) is None:
        # Someone's own schema.json need have nothing to do with slots.
        return Ontology() if source.path.name.startswith("schema") else read_ontology(source)
    domains = {domain for each in found for domain in domains_in_slots(each.dialog)}
    return ontology_of_domains(ontology, domains)


def _of_split(found: list[Found], split: str) -> Iterator[Dialog]:
    return (each.dialog for each in found if each.split == split)
