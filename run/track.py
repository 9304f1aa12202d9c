"""Train and score a dialog state tracker, or apply a trained one."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import tyro

from run._cli import parse_settings, run_command
from run._flags import InputFlags, OutputName, Overwrite, check_output, spare_corrections
from run._hosts import HostFlags, joined
from run._jax import use_compilation_cache
from vhda_jax.core.errors import UserError
from vhda_jax.core.files import file_named

logger = logging.getLogger("vhda_jax")


@dataclass(frozen=True)
class Arguments:
    """Train and score a dialog state tracker. Run again, the same command resumes.

    Example: python -m run.track --dataset woz2 --out runs/woz2

    To apply it: python -m run.track --run runs/woz2 --dataset new.jsonl --out done.jsonl
    """

    dataset: str
    """A registered name (sample, woz2), a file or a folder. With --run, a file to label."""
    out: OutputName
    """The tracker's folder. With --run, the file to write."""
    overwrite: Overwrite = False
    tracker: str = "auto"
    """span, which copies values, or the paper's gce, glad or rnn. auto is span for open values."""
    encoder: str | None = None
    """For span: a BERT-style model's name at huggingface.co, or its folder."""
    extra: Path | None = None
    """A file of dialogs, such as synthetic ones, to add to the training split."""
    preset: Literal["tiny", "small", "paper"] = "small"
    """The size of the network, and the schedule that suits it."""
    steps: int | None = None
    """How many updates to make; by default the preset's. There is no early stop."""
    vectors: Path | None = None
    """For gce, glad or rnn: also read words by the frozen vectors in a GloVe or word2vec file."""
    seed: int = 0
    """For the weights, the batches and dropout. A held-out split does not depend on it."""
    set: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """Change fields of the preset, as named in tracker.json: --set dropout=0.3"""
    run: Path | None = None
    """Train nothing, but apply the tracker in this folder."""
    report: bool = True
    """Leave report.html, with the errors by slot and what to label next."""
    domain: str | None = None
    """Of the corpus and of --extra, use only the dialogs that are about this domain alone."""
    hosts: tyro.conf.OmitArgPrefixes[HostFlags] = field(default_factory=HostFlags)
    inputs: tyro.conf.OmitArgPrefixes[InputFlags] = field(default_factory=InputFlags)


def command(arguments: Arguments) -> None:
    inputs = InputFlags(encoding=arguments.inputs.encoding)
    if arguments.run is None and arguments.hosts == HostFlags():
        _train(arguments, nullcontext)
    elif arguments.run is None:
        if arguments.tracker not in ("auto", "span"):
            raise UserError("Only the span tracker trains on several hosts.")
        with joined(arguments.hosts) as together:
            _train(arguments, together)
    elif arguments == Arguments(
        arguments.dataset, arguments.out, arguments.overwrite, run=arguments.run, inputs=inputs
    ):
        out = file_named(arguments.out)
        _apply(arguments.run, Path(arguments.dataset), out, arguments.overwrite, inputs.encoding)
    else:
        raise UserError(
            "--run applies a trained tracker, and takes only --dataset, --out, --overwrite and "
            "--encoding."
        )


def _train(arguments: Arguments, together: Callable[[], AbstractContextManager[None]]) -> None:
    from msgspec.structs import replace

    from vhda_jax.corpus.loading import load_extra

    settings = parse_settings(arguments.set)
    with together():
        corpus = arguments.inputs.load(arguments.dataset, arguments.domain)
        encoding = arguments.inputs.encoding
        extra = load_extra(arguments.extra, arguments.domain, encoding) if arguments.extra else ()
    others = (path.absolute() for path in (arguments.extra, arguments.vectors) if path)

    import jax

    from vhda_jax.trackers import track

    if arguments.hosts.distributed:
        settings = {"shards": str(jax.device_count())} | settings
        if jax.process_count() > 1 and settings["shards"] == "1":
            raise UserError("shards is 1, which leaves nothing for the other hosts.")
    else:
        use_compilation_cache()
    metrics = track(
        replace(corpus, files=(*corpus.files, *others)),
        arguments.out,
        tracker=arguments.tracker,
        preset=arguments.preset,
        encoder=arguments.encoder,
        extra=extra,
        steps=arguments.steps,
        seed=arguments.seed,
        vectors=arguments.vectors,
        settings=settings,
    )
    if jax.process_index():
        return
    if arguments.report:
        from vhda_jax.report.tracker import write_tracker_report

        write_tracker_report(corpus, Path(arguments.out), metrics)
    logger.info(
        "Accuracy by slot and the most frequent errors: %s", Path(arguments.out, "metrics.json")
    )
    summary = {
        split: {
            name: round(metrics[split][name], 4) for name in ("joint_goal", "request", "inform")
        }
        for split in ("validation", "test")
        if split in metrics
    }
    print(json.dumps(summary | {"pretrained_vectors": metrics["pretrained_vectors"]}, indent=2))


def _apply(folder: Path, source: Path, out: Path, overwrite: bool, encoding: str | None) -> None:
    from vhda_jax.corpus.display import counted
    from vhda_jax.corpus.formats import output_format
    from vhda_jax.corpus.loading import read_splits
    from vhda_jax.text.writing import write_splits
    from vhda_jax.trackers.training import files_in, load_tracker, read_manifest

    format = output_format(out)
    check_output(
        out, [source, *files_in(folder)], read_manifest(folder).sources, overwrite=overwrite
    )
    if format.name in ("csv", "tsv", "xlsx"):
        spare_corrections(out, overwrite)
    splits = read_splits(source, encoding)
    use_compilation_cache()
    tracker = load_tracker(folder)
    labelled = {split: tuple(tracker.predict(dialogs)) for split, dialogs in splits.items()}
    count = write_splits(labelled, out, overwrite=overwrite)
    logger.info("Wrote %s with predicted acts and goals to %s.", counted(count, "dialog"), out)


def main(argv: Sequence[str] | None = None) -> None:
    run_command(Arguments, command, argv)


if __name__ == "__main__":
    main()
