"""Files and JSON records. A reader finds the old contents or the new, never a part."""

import glob
import hashlib
import os
import re
import stat
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from vhda_jax.core.errors import UserError

T = TypeVar("T")

_PARTIAL = ".partial"
_IN_MEMORY = 2**24
_SECONDS_UNTIL_ABANDONED = 60
_DIGEST = "sha256:"
_being_written: set[Path] = set()


def refuse_url(path: Path) -> None:
    """`Path` turns gs://bucket into gs:/bucket, which would be a local folder named `gs:`."""
    if len(path.parts) > 1 and re.fullmatch(r"[A-Za-z][A-Za-z0-9+]+:", path.parts[0]):
        raise UserError(
            f"{path.parts[0]}//{'/'.join(path.parts[1:])}: is a URL. Mount the storage (with "
            "gcsfuse or s3fs, say), and name a path under the mount."
        )


def file_named(name: str | Path) -> Path:
    """`Path` drops a final slash, which would turn a new folder's name into a file's."""
    if names_folder(name):
        raise UserError(f"{name}: is the name of a folder; name a file to write in it.")
    return Path(name)


def names_folder(name: str | Path) -> bool:
    return isinstance(name, str) and name.removesuffix(".").endswith(("/", os.sep))


def require_writable(path: Path) -> None:
    """Find out before long work. It leaves neither a file nor a folder."""
    with _explained(path):
        tempfile.TemporaryFile(dir=_nearest_folder(_target_of(path))).close()


@contextmanager
def atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """A binary stream whose contents replace `path` when the block ends without an error.

    Until then they have no name and no new folder, so not even a kill leaves anything. A replaced
    file keeps its mode, and a link stays a link to the new contents.
    """
    require_writable(path)
    with _explained(path):
        target = _target_of(path)
        folder = str(_nearest_folder(target))
        with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=folder) as stream:
            yield stream
            stream.seek(0)
            _replace(target, iter(lambda: stream.read(_IN_MEMORY), b""))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}.") from error


def _target_of(path: Path) -> Path:
    refuse_url(path)
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise UserError(f"{path}: is {kind}; name a file to write.")
    return Path(os.path.realpath(path))


def _nearest_folder(target: Path) -> Path:
    return next(folder for folder in target.parents if folder.exists())


def _replace(target: Path, chunks: Iterable[bytes]) -> None:
    name = target.name[:40]
    partial = target.parent / f".{name}.{uuid.uuid4().hex}{_PARTIAL}"
    target.parent.mkdir(parents=True, exist_ok=True)
    for left in partials(target.parent, glob.escape(name)):
        with suppress(OSError):  # A live writer's is new, since it only lasts for one copy.
            if time.time() - left.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                left.unlink()
    old = target.stat() if target.exists() else None
    mode = 0o600 if old else 0o666  # Private, until it has the old file's group.
    try:
        _being_written.add(partial)
        with open(partial, "xb", opener=lambda file, flags: os.open(file, flags, mode)) as stream:
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            _take_over(partial, old)
        partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()
        _being_written.discard(partial)


def _take_over(path: Path, old: os.stat_result) -> None:
    """As far as the user and the file system can: only root gives a file to another owner."""
    new = path.stat()
    if new.st_gid != old.st_gid:
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
    if new.st_uid != old.st_uid:
        with suppress(OSError):
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def abandon_writes() -> None:
    """For a process that is about to end without unwinding."""
    for partial in _being_written.copy():
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, contents: bytes) -> None:
    with _explained(path):
        _replace(_target_of(path), [contents])


def partial_pattern(name: str) -> str:
    return f".{name}.*{_PARTIAL}"


def partials(folder: Path, name: str = "*") -> list[Path]:
    """What writers of the file `name` have begun in `folder`."""
    return list(folder.glob(partial_pattern(name)))


def remove_partials(folder: Path, name: str = "*") -> None:
    """Clear up after killed writers. The caller must know that none is alive."""
    for path in partials(folder, name):
        with suppress(OSError):
            path.unlink()


def source_digests(paths: Iterable[str | Path]) -> tuple[str, ...]:
    """What a run keeps of its inputs' paths: enough to spare them, and no name to give away.

    A digest stays as it is, so a manifest's own may be among `paths`.
    """

    def digest(path: str) -> str:
        return _DIGEST + hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()

    names = map(str, paths)
    return tuple(
        dict.fromkeys(name if name.startswith(_DIGEST) else digest(name) for name in names)
    )


def refuse_sources(out: Path, sources: Iterable[str]) -> None:
    """Raise if `out` is a file that the run with these `sources` was trained on."""
    if source_digests([out])[0] in source_digests(sources) and Path(os.path.realpath(out)).exists():
        raise UserError(
            f"{out}: would overwrite a file that the run was trained on. Choose another output."
        )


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
