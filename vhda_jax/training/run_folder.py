"""The run folder that every model trains into. It stands alone, and can be moved.

It holds a manifest, `checkpoints/`, `metrics.jsonl` and whatever files the model adds.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import read_record, source_digests, write_record
from vhda_jax.training.checkpoints import Checkpoints
from vhda_jax.training.config import TrainingConfig
from vhda_jax.training.devices import Hosts
from vhda_jax.training.folders import (
    claimed,
    creating,
    differences,
    read_versioned,
    require_same_run,
)
from vhda_jax.training.history import METRICS_LOG


class RunManifest(msgspec.Struct, frozen=True, kw_only=True):
    """What a run is. A model adds its own fields in a subclass."""

    format: int
    model: str
    dataset: str
    data_sha256: str
    """Of all that training reads, which the test split is no part of."""
    vectors_sha256: str | msgspec.UnsetType | None = msgspec.UNSET
    """Of the pretrained vectors. It is unset for a model that never takes any."""
    config: Any
    training: TrainingConfig
    sources: tuple[str, ...] = ()
    """Digests of the paths of the inputs, so that no output replaces them."""


M = TypeVar("M", bound=RunManifest)


class _Named(msgspec.Struct):
    model: str = ""


@dataclass(frozen=True, kw_only=True)
class RunFormat(Generic[M]):
    """How one family of models uses a run folder."""

    manifest: type[M]
    manifest_name: str
    version: int
    command: str
    """The one that trains these models."""
    own_files: tuple[str, ...]
    """Names or glob patterns of what the model adds to the folder."""
    free_to_change: tuple[str, ...]
    """The settings that may differ when a run is resumed."""
    models: Collection[str] = ()
    refusal: str = ""
    """Where families share a manifest's name: this one's models, and what is said of any other."""
    noun: str = "model"
    data: str = "the dialogs or the ontology"
    """What messages call a model of the family, and its training data."""

    def read_manifest(self, folder: Path) -> M:
        """Raise `UserError` if `folder` is no run of this family and version."""
        name = self.manifest_name
        model = read_versioned(folder, name, _Named, self.version, command=self.command).model
        if self.models and model and model not in self.models:
            raise UserError(f"{folder}: holds a run of {model}, which {self.refusal}.")
        return read_record(folder / name, self.manifest)

    def files_in(self, folder: Path) -> list[Path]:
        """The run's own files, written yet or not, which no output may replace."""
        names = (self.manifest_name, METRICS_LOG, "checkpoints/**/*", *self.own_files)
        return [path for n in names for path in (folder.glob(n) if "*" in n else [folder / n])]

    def load_weights(
        self, folder: Path, made_for: dict[str, Any], which: Literal["best", "latest"] = "best"
    ) -> tuple[Any, int]:
        """Sound weights and their step. They are refused unless they were trained `made_for`."""
        return Checkpoints(folder).load_weights(which, made_for, command=self.command)

    @contextmanager
    def opened(
        self,
        folder: Path,
        asked: M,
        hosts: Hosts,
        *,
        steps: int | None,
        create: Callable[[], None],
        resume: Callable[[M], M],
    ) -> Iterator[None]:
        """Hold `folder` for training the run `asked`, as far as `steps` if that is given.

        In a new folder, `create` writes the model's own files. In one that holds the same run,
        `resume` gets the stored manifest and returns the one to store. Only the first host calls
        either. Every host raises `UserError` if the folder is in use, holds anything else or is
        past `steps`, or if the hosts were given different runs.
        """
        self._require_same_on_all(hosts, asked, steps)
        path = folder / self.manifest_name
        with ExitStack() as claim:
            with hosts.together():
                if hosts.first:
                    claim.enter_context(claimed(folder, path.name, self.read_manifest))
                    if path.exists():
                        stored = self._same_run(folder, asked, steps)
                        sources = source_digests(stored.sources + asked.sources)
                        if (resumed := replace(resume(stored), sources=sources)) != stored:
                            write_record(path, resumed)
                    else:
                        with creating(folder):
                            create()
                            write_record(path, asked)  # Last, since it makes the folder a run.
            yield

    def config_of(self, folder: Path, manifest: M, kind: type) -> Any:
        """The stored config as a `kind`, for a family whose models differ in its type."""
        try:
            return msgspec.convert(msgspec.to_builtins(manifest.config), kind)
        except (msgspec.ValidationError, UserError) as error:
            raise UserError(f"{folder / self.manifest_name}: is damaged: {error}") from error

    def _same_run(self, folder: Path, asked: M, steps: int | None) -> M:
        stored = self.read_manifest(folder)
        then, now = {self.noun: stored.model}, {self.noun: asked.model}
        if then == now:
            stored = replace(stored, config=self.config_of(folder, stored, type(asked.config)))
            then, now = self._settings(stored), self._settings(asked)
        fixed = {name: value for name, value in now.items() if name not in self.free_to_change}
        require_same_run(folder, then, fixed, **self._same_inputs(stored, asked))
        reached = max(Checkpoints(folder).steps(), default=0)
        if steps is not None and steps < reached:
            raise UserError(f"{folder}: is at step {reached}, past the {steps} asked for.")
        return stored

    def _require_same_on_all(self, hosts: Hosts, own: M, steps: int | None) -> None:
        first, *others = hosts.gather(own, self.manifest)
        all_steps = hosts.gather(steps, int | None)
        for host, other in enumerate(others, 1):
            if found := differences(
                self._settings(first) | {"steps": all_steps[0]},
                self._settings(other) | {"steps": all_steps[host]},
                **self._same_inputs(first, other),
                wording="{name} is {then} on one and {now} on the other",
            ):
                raise UserError(
                    f"Hosts 0 and {host} were given different runs: {found}. "
                    "Give every host the same command and the same files."
                )

    def _settings(self, manifest: M) -> dict[str, Any]:
        config = manifest.config  # One that a host has sent may be a dict.
        config = config if isinstance(config, dict) else asdict(config)
        return {self.noun: manifest.model} | config | asdict(manifest.training)

    def _same_inputs(self, one: M, other: M) -> dict[str, Any]:
        return {
            "same_data": one.data_sha256 == other.data_sha256,
            "same_vectors": one.vectors_sha256 == other.vectors_sha256,
            "data": self.data,
        }
