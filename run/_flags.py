"""The flags that several commands share: what to read, what to write, goals and text studies."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

from run._cli import parse_settings
from run._jax import use_compilation_cache
from vhda_jax.core.errors import UserError
from vhda_jax.core.files import file_named, refuse_sources, require_writable

if TYPE_CHECKING:
    from vhda_jax.corpus import Corpus
    from vhda_jax.evaluation.text.study import Study
    from vhda_jax.generator.goals import Goal

Encoding = Annotated[
    str | None,
    tyro.conf.arg(
        metavar="NAME",
        help="Of your text files, if they are not UTF-8: cp1252 for Excel's CSV in the West.",
    ),
]
Values = Annotated[
    tuple[Path, ...],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(
        metavar="FILE",
        help="A catalogue: JSON from slots to values, or a table with a row for each entity.",
    ),
]
Ids = Annotated[
    Path | None,
    tyro.conf.arg(
        metavar="FILE", help="Keep the training dialogs whose ids this file lists, one to a line."
    ),
]

_FILE = tyro.constructors.PrimitiveConstructorSpec(
    nargs=1,
    metavar="PATH",
    instance_from_str=lambda given: file_named(given[0]),
    is_instance=lambda value: isinstance(value, Path),
    str_from_instance=lambda path: [str(path)],
)
OutputFile = Annotated[Path, _FILE]
OutputName = Annotated[str, tyro.conf.arg(metavar="PATH")]
"""A file or a folder. A `Path` would lose the final slash that tells them apart."""
Overwrite = Annotated[
    bool,
    tyro.conf.FlagCreatePairsOff,
    tyro.conf.arg(
        help="Replace --out even if it is named as a training, validation or test split."
    ),
]
KeepPersonal = Annotated[
    bool,
    tyro.conf.FlagCreatePairsOff,
    tyro.conf.arg(
        help="Keep the corpus's real names, e-mail addresses and phone, card and bank numbers. "
        "By default new dialogs have made-up ones."
    ),
]


@dataclass(frozen=True)
class InputFlags:
    values: Values = ()
    ids: Ids = None
    encoding: Encoding = None

    def load(self, dataset: str, domain: str | None) -> "Corpus":
        from vhda_jax.corpus import load_corpus

        return load_corpus(
            dataset, domain=domain, values=self.values, ids=self.ids, encoding=self.encoding
        )


@dataclass(frozen=True)
class GoalFlags:
    goals: Path | None = None
    """Share the dialogs among this file's goals, one to a line: inform(food=thai) request(phone)"""
    missing_values: bool = False
    """Share the dialogs among the ontology's values that no training dialog informs of."""

    @property
    def files(self) -> list[Path]:
        return [self.goals] if self.goals else []

    def read(self, corpus: "Corpus", encoding: str | None) -> "list[Goal]":
        from vhda_jax.generator.goals import missing_values, read_goals

        if self.goals and self.missing_values:
            raise UserError("Give --goals or --missing-values, not both.")
        if self.goals:
            return read_goals(self.goals, corpus, encoding)
        return missing_values(corpus) if self.missing_values else []


@dataclass(frozen=True, kw_only=True)
class StudyFlags:
    dataset: str
    """A registered name (sample, ptb), a file of sentences or of dialogs, or a folder."""
    out: Path
    """The folder for the runs and the results."""
    domain: str | None = None
    """Of a multi-domain corpus, use only the dialogs that are about this domain alone."""
    preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the networks, and the budget of each."""
    steps: int | None = None
    """The same number for each main stage, in place of the preset's."""
    seed: int = 0
    """For the weights, the batches and the noise."""
    set: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """Change fields of the preset in every run: --set dropout=0.3"""
    encoding: Encoding = None

    def study(self) -> "Study":
        from vhda_jax.evaluation.text import load_texts

        settings = {"seed": self.seed, **parse_settings(self.set)}
        texts = load_texts(self.dataset, domain=self.domain, encoding=self.encoding)

        from vhda_jax.evaluation.text.study import Study

        use_compilation_cache()
        return Study(texts, self.out, self.preset, self.steps, settings)


def spare_corrections(out: Path, overwrite: bool) -> None:
    if out.exists() and not overwrite:
        raise UserError(
            f"{out}: exists, and may hold someone's corrections. Name another file, or give "
            "--overwrite."
        )


def check_output(
    out: Path, inputs: Iterable[Path], sources: Iterable[str] = (), *, overwrite: bool
) -> None:
    """Raise `UserError`, before any long work, if `out` cannot or must not be written.

    `sources` are those of a run's manifest. Not even `overwrite` replaces them or `inputs`.
    """
    from vhda_jax.corpus.loading import refuse_overwrite
    from vhda_jax.corpus.splits import spare_split

    refuse_overwrite(out, inputs)
    refuse_sources(out, sources)
    spare_split(out, overwrite)
    require_writable(out)
