"""A run's history, which each checkpoint holds, and `metrics.jsonl`, which shows it."""

from pathlib import Path

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import remove_partials, write_atomically

METRICS_LOG = "metrics.jsonl"
RANK = "rank"
"""A figure that takes the place of the loss in choosing a checkpoint."""


class Row(msgspec.Struct):
    step: int
    seconds: float
    """Spent training so far, over all resumptions."""
    train: dict[str, float]
    """Means over the steps since the row before."""
    validation: dict[str, float]

    @property
    def rank(self) -> float:
        """The lowest is the best checkpoint's."""
        return self.validation.get(RANK, self.validation["loss"])


class History(msgspec.Struct):
    """All that the loop remembers besides the arrays."""

    step: int = 0
    seconds: float = 0.0
    scheduled: list[Row] = []
    """One for every `validate_every` steps."""
    closing: Row | None = None
    """Of a run that ended between two of those. It lapses if the run goes on, so that a run that
    was extended equals one that was not."""
    sums: dict[str, float] = {}
    """Of the terms of the steps since the last scheduled row."""

    @property
    def rows(self) -> list[Row]:
        return self.scheduled + ([self.closing] if self.closing else [])

    @property
    def validation_loss(self) -> float | None:
        """At this very step, if it has been validated."""
        rows = self.rows
        return rows[-1].validation["loss"] if rows and rows[-1].step == self.step else None

    @property
    def means(self) -> dict[str, float]:
        count = self.step - (self.scheduled[-1].step if self.scheduled else 0)
        return {name: total / count for name, total in self.sums.items()}

    def add_step(self, terms: dict[str, float]) -> None:
        self.step += 1
        self.closing = None
        self.sums = {name: self.sums.get(name, 0.0) + value for name, value in terms.items()}

    def add_validation(self, figures: dict[str, float], *, scheduled: bool) -> None:
        row = Row(self.step, round(self.seconds, 1), self.means, figures)
        if scheduled:
            self.scheduled, self.sums = [*self.scheduled, row], {}
        else:
            self.closing = row

    def rows_since_best(self, after_step: int) -> int:
        """How many scheduled validations past `after_step` have come since the lowest loss."""
        since = max(best_step(self.scheduled), after_step)
        return sum(row.step > since for row in self.scheduled)


def best_step(rows: list[Row]) -> int:
    """0 if there is no row."""
    return min(rows, key=lambda row: row.rank).step if rows else 0


def read_rows(folder: Path) -> list[Row]:
    path = folder / METRICS_LOG
    try:
        return msgspec.json.Decoder(Row).decode_lines(path.read_bytes() if path.exists() else b"")
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(
            f"{path}: cannot be read: {error}. Resuming the run writes it anew."
        ) from error


def write_rows(folder: Path, rows: list[Row]) -> None:
    path = folder / METRICS_LOG
    remove_partials(folder, METRICS_LOG)
    if rows or path.exists():
        write_atomically(path, msgspec.json.Encoder().encode_lines(rows))
