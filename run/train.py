"""Train a model on labelled dialogs, or on sentences."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import tyro

from run._cli import parse_settings, run_command
from run._flags import Encoding
from run._hosts import HostFlags, joined
from vhda_jax.core.errors import UserError


@dataclass(frozen=True)
class Arguments:
    """Train a model on labelled dialogs, or on sentences. Run again, the same command resumes.

    Example: python -m run.train --dataset woz2
    """

    dataset: str
    """A registered name (sample, woz2, ptb), a file or a folder."""
    domain: str | None = None
    """Of a multi-domain corpus, use only the dialogs that are about this domain alone."""
    out: Path | None = None
    """The run folder; by default runs/<dataset>-<model>."""
    model: Literal["vhda", "vhda-paper", "vhcr", "vhus", "dvam", "gvam", "vae", "lm"] = "vhda"
    """vhda is grounded and verified; vhda-paper is the paper's, which mostly copies its corpus.
    vhcr (words alone) and vhus (acts alone) are its baselines.
    The rest are text models, which learn sentences or a corpus's utterances."""
    variant: Literal["vanilla", "annealing", "cyclic", "lagging", "free-bits", "pretrained"] = (
        "vanilla"
    )
    """How --model vae is trained."""
    preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the network, and the schedule that suits it."""
    steps: int | None = None
    """Train to exactly this many updates, with no early stop. DVAM's prior and a VAE's
    pretraining get their share besides."""
    batch_size: int | None = None
    """Dialogs per update, or sentences on average; by default the preset's."""
    vectors: Path | None = None
    """Start the word embeddings from this GloVe or word2vec text file."""
    init: Path | None = None
    """Start all the weights from this run of the same model and preset, on other dialogs."""
    seed: int = 0
    """For the weights, the batches and the noise. A held-out split does not depend on it."""
    set: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """Change fields of the preset, as named in a run's run.json: --set learning_rate=0.001"""
    report: bool = True
    """Leave report.html in the run folder, with the curves and a sample of what it writes."""
    hosts: tyro.conf.OmitArgPrefixes[HostFlags] = field(default_factory=HostFlags)
    encoding: Encoding = None


Together = Callable[[], AbstractContextManager[None]]


def command(arguments: Arguments) -> None:
    from dvam_jax.config import MODELS

    settings: dict[str, object] = {"seed": arguments.seed}
    if arguments.batch_size is not None:
        settings["batch_size"] = arguments.batch_size
    settings.update(parse_settings(arguments.set))
    if arguments.variant != "vanilla" and arguments.model != "vae":
        raise UserError("--variant is for --model vae alone.")
    with joined(arguments.hosts) as together:
        (_on_sentences if arguments.model in MODELS else _on_dialogs)(arguments, settings, together)


def _on_dialogs(arguments: Arguments, settings: dict[str, object], together: Together) -> None:
    from vhda_jax.corpus import load_corpus
    from vhda_jax.corpus.loading import hold_out

    with together():
        corpus = load_corpus(
            arguments.dataset, domain=arguments.domain, encoding=arguments.encoding
        )
        corpus = hold_out(corpus)

    from vhda_jax.augment import fit
    from vhda_jax.augment.methods import default_run

    folder = arguments.out or default_run(corpus, arguments.model)
    fit(
        corpus,
        folder,
        model=arguments.model,
        preset=arguments.preset,
        steps=arguments.steps,
        vectors=arguments.vectors,
        init=arguments.init,
        settings=settings,
    )
    if arguments.report:
        from vhda_jax.evaluation.report import write_training_report

        write_training_report(corpus, folder)


def _on_sentences(arguments: Arguments, settings: dict[str, object], together: Together) -> None:
    from vhda_jax.evaluation.text import load_texts

    if arguments.vectors is not None:
        raise UserError("--vectors is for the dialog models. The text models learn their own.")
    if arguments.init is not None:
        raise UserError("--init is for the dialog models.")
    with together():
        texts = load_texts(arguments.dataset, domain=arguments.domain, encoding=arguments.encoding)

    from dvam_jax import fit

    model = arguments.model + ("" if arguments.variant == "vanilla" else f"-{arguments.variant}")
    folder = arguments.out or Path("runs") / f"{texts.name}-{model}"
    fit(
        texts,
        folder,
        model=model,
        preset=arguments.preset,
        steps=arguments.steps,
        settings=settings,
    )
    if arguments.report:
        from vhda_jax.evaluation.text.report import write_text_report

        write_text_report(folder)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
