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
    target = Path(os.path.realpath(path))  # Write through a link, rather than replace it.
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "a device or a pipe"
            raise UserError(f"{path}: is {kind}; name a file to write.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, contents: bytes) -> None:
    with atomic_writer(path) as stream:
        stream.write(contents)
