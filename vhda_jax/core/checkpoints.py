"""The latest and the best checkpoint of a run, kept with Orbax."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import jax
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from vhda_jax.core.errors import UserError


def _loss(metrics: Any) -> float:
    return metrics["loss"]


class Checkpoints:
    """Each checkpoint has named items, so that sampling need not read the optimiser's state."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self._folder = folder.resolve() / "checkpoints"
        keep = [policies.LatestN(1), policies.BestN(get_metric_fn=_loss, reverse=True, n=1)]
        options = ocp.CheckpointManagerOptions(
            best_fn=_loss,
            best_mode="min",
            preservation_policy=policies.AnyPreservationPolicy(keep),
            create=not read_only,
            cleanup_tmp_directories=not read_only,
        )
        with self._explained("opened"):
            self._manager = ocp.CheckpointManager(self._folder, options=options)

    def step(self, which: Literal["best", "latest"]) -> int | None:
        return self._manager.best_step() if which == "best" else self._manager.latest_step()

    def save(self, step: int, loss: float, **items: Any) -> None:
        """Start writing in the background. `close` waits for it."""
        saves = {name: ocp.args.StandardSave(item) for name, item in items.items()}
        with self._explained("written"):
            saved = self._manager.save(
                step, args=ocp.args.Composite(**saves), metrics={"loss": loss}, force=True
            )
        if not saved:
            raise UserError(f"{self._folder}: step {step} was not saved.")

    def restore(self, step: int, **templates: Any) -> dict[str, Any]:
        """Read items shaped like `templates`, whichever devices wrote them."""
        here = jax.device_put(0, jax.local_devices()[0]).sharding
        targets = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=here), templates
        )
        restores = {name: ocp.args.StandardRestore(item) for name, item in targets.items()}
        with self._explained(f"read at step {step}"):
            return dict(self._manager.restore(step, args=ocp.args.Composite(**restores)).items())

    def close(self) -> None:
        with self._explained("written"):
            self._manager.close()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax raises a bare Exception for a damaged array.
            cause = str(error).partition("\n")[0][:300]
            raise UserError(f"{self._folder}: cannot be {action}: {cause}") from error
