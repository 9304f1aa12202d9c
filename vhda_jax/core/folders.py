"""What every kind of run folder shares: JSON records, a format version, and one run to a folder."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import write_atomically

T = TypeVar("T")

_UNFINISHED = ".being-created"


class _Versioned(msgspec.Struct):
    format: int


def digest(record: object) -> str:
    return hashlib.sha256(msgspec.json.encode(record)).hexdigest()


def write_record(path: Path, record: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def read_record(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, UserError) as error:
        raise UserError(f"{path}: is damaged: {error}") from error


def read_versioned(folder: Path, name: str, kind: type[T], format: int, *, command: str) -> T:
    """The record that marks `folder` as a run of `command`, if it has the `format` expected."""
    path = folder / name
    if not path.is_file():
        cause = f"it has no {name}" if folder.exists() else "it does not exist"
        raise UserError(f"{folder}: is no run folder: {cause}. The {command} command makes one.")
    version = read_record(path, _Versioned).format
    if version != format:
        raise UserError(f"{path}: has format {version}; this release reads {format}. Upgrade it.")
    return read_record(path, kind)


@contextmanager
def creating(folder: Path) -> Iterator[None]:
    """Fill a folder that is new, empty, or was left half filled. Any other is refused."""
    marker = folder / _UNFINISHED
    if folder.exists() and not marker.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder}: exists and is no run. Name a new or an empty folder.")
    write_atomically(marker, b"")
    yield
    marker.unlink()


def require_same_run(
    folder: Path,
    then: Mapping[str, Any],
    now: Mapping[str, Any],
    *,
    same_data: bool,
    same_vectors: bool,
) -> None:
    """Refuse to go on with the run in `folder` under other settings or on other inputs."""
    differences = [
        f"{name} was {then[name]} and is now {now[name]}" for name in now if then[name] != now[name]
    ]
    if not same_vectors:
        differences.insert(0, "the word vectors differ")
    if not same_data:
        differences.insert(0, "the dialogs or the ontology differ")
    if differences:
        more = f"; and {len(differences) - 4} more" if len(differences) > 4 else ""
        raise UserError(
            f"{folder}: holds another run: {'; '.join(differences[:4])}{more}. "
            "Repeat its command to resume it, or name another folder."
        )
