"""Writing files so that a reader finds the old contents or the new, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from vhda_jax.core.errors import UserError


@contextmanager
def atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """A binary stream whose contents replace `path` when the block ends without an error."""
    if path.is_dir():
        raise UserError(f"{path}: is a folder; name a file to write.")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, contents: bytes) -> None:
    with atomic_writer(path) as stream:
        stream.write(contents)
