"""`metrics.jsonl`: one row for each validation of a run."""

from pathlib import Path

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import write_atomically


class Row(msgspec.Struct):
    step: int
    seconds: float
    """Spent training so far, over all resumptions."""
    train: dict[str, float]
    """Means over the steps since the row before."""
    validation: dict[str, float]


class MetricsLog:
    def __init__(self, folder: Path, up_to_step: int) -> None:
        """Rows past `up_to_step` have no checkpoint, and the steps behind them will be redone."""
        self._path = folder / "metrics.jsonl"
        try:
            stored = self._path.read_bytes() if self._path.exists() else b""
            rows = msgspec.json.Decoder(Row).decode_lines(stored)
        except (OSError, msgspec.DecodeError) as error:
            raise UserError(f"{self._path}: cannot be read: {error}.") from error
        self.rows = [row for row in rows if row.step <= up_to_step]

    def append(self, row: Row) -> None:
        self.rows.append(row)
        write_atomically(self._path, msgspec.json.Encoder().encode_lines(self.rows))

    def rows_since_best(self, after_step: int) -> int:
        """How many validations past `after_step` have come since the lowest loss."""
        if not self.rows:
            return 0
        best = min(self.rows, key=lambda row: row.validation["loss"])
        return sum(row.step > max(best.step, after_step) for row in self.rows)
