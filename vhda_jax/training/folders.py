"""A folder that one job owns: a run, an experiment or a study. Free of JAX.

Its manifest says what it is and gives its format version. A lock keeps a second writer out, and
the system lets go of that lock when its holder dies.
"""

import errno
import fnmatch
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec

from vhda_jax.core.errors import UserError
from vhda_jax.core.files import (
    partial_pattern,
    read_record,
    refuse_url,
    remove_partials,
    write_record,
)

T = TypeVar("T")

_UNFINISHED = ".being-created"

logger = logging.getLogger(__name__)

LOCK = ".lock"
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_MOUNTS = Path("/proc/self/mounts")
_BUCKET_DRIVERS = ("gcsfuse", "s3fs", "mountpoint-s3", "rclone", "blobfuse", "goofys")


class InUse(UserError):
    """Another process holds the folder."""


class _Versioned(msgspec.Struct):
    format: int


def read_versioned(folder: Path, name: str, kind: type[T], format: int, *, command: str) -> T:
    """The record that marks `folder` as a run of `command`, if it has the `format` expected."""
    refuse_url(folder)
    path = folder / name
    if not path.is_file():
        cause = f"it has no {name}" if folder.exists() else "it does not exist"
        raise UserError(f"{folder}: is no run folder: {cause}. The {command} command makes one.")
    version = read_record(path, _Versioned).format
    if version != format:
        raise UserError(f"{path}: has format {version}; this release reads {format}. Upgrade it.")
    return read_record(path, kind)


@contextmanager
def claimed(
    folder: Path,
    manifest: str,
    read_manifest: Callable[[Path], object],
    *,
    kind: str = "run",
    wait: float = 0.0,
) -> Iterator[None]:
    """Hold a folder that has its `manifest`, is new or empty, or was left half filled.

    Any other is refused, before the lock leaves a file in it.
    """
    refuse_url(folder)
    try:
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    except OSError as error:
        raise UserError(f"{folder}: cannot be read: {error.strerror}.") from error
    foreign = names - {LOCK, *fnmatch.filter(names, partial_pattern(manifest))}
    if manifest in names:
        read_manifest(folder)
    elif folder.is_file() or (foreign and _UNFINISHED not in names):
        raise UserError(f"{folder}: exists and is no {kind}. Name a new or an empty folder.")
    with locked(folder, wait=wait):
        remove_partials(folder, manifest)
        if (folder / manifest).exists():
            (folder / _UNFINISHED).unlink(missing_ok=True)
        yield


@contextmanager
def claimed_as(folder: Path, kind: str, format: int) -> Iterator[None]:
    """Hold a folder whose manifest, `kind`.json, has nothing but its format."""
    manifest = f"{kind}.json"

    def read(place: Path) -> object:
        return read_versioned(place, manifest, _Versioned, format, command=kind)

    with claimed(folder, manifest, read, kind=kind):
        write_record(folder / manifest, _Versioned(format))
        yield


@contextmanager
def creating(folder: Path) -> Iterator[None]:
    """Fill a claimed folder, the manifest last. Until then a marker says whose the files are."""
    marker = folder / _UNFINISHED
    try:
        marker.touch()
    except OSError as error:
        raise UserError(f"{folder}: cannot be written: {error.strerror}.") from error
    for place in (folder, *folder.glob("*/")):
        remove_partials(place)
    yield
    marker.unlink()


def require_same_run(
    folder: Path,
    then: Mapping[str, Any],
    now: Mapping[str, Any],
    *,
    same_data: bool,
    same_vectors: bool,
    data: str = "the dialogs or the ontology",
) -> None:
    """Refuse to go on with the run in `folder` under other settings or on other inputs."""
    if found := differences(then, now, same_data=same_data, same_vectors=same_vectors, data=data):
        raise UserError(
            f"{folder}: holds another run: {found}. "
            "Repeat its command to resume it, or name another folder."
        )


def differences(
    then: Mapping[str, Any],
    now: Mapping[str, Any],
    *,
    same_data: bool,
    same_vectors: bool,
    data: str,
    wording: str = "{name} was {then} and is now {now}",
) -> str:
    """The first few, in words. Empty if there is none."""
    found = [
        wording.format(name=name, then=then[name], now=now[name])
        for name in now
        if then[name] != now[name]
    ]
    if not same_vectors:
        found.insert(0, "the pretrained vectors or weights differ")
    if not same_data:
        found.insert(0, f"{data} differ")
    return "; ".join(found[:4]) + (f"; and {len(found) - 4} more" if len(found) > 4 else "")


@contextmanager
def locked(folder: Path, *, wait: float = 0.0, warn: bool = True) -> Iterator[None]:
    """Make `folder` if need be, and hold it, after up to `wait` seconds. Readers take no lock."""
    # The fallback is a file whose existence is the lock, which would outlive a killed holder.
    lock = filelock.FileLock(folder / LOCK, timeout=wait, fallback_to_soft=False)
    doubt = None
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock)
            if _in_bucket(folder):
                doubt = "is in a bucket, whose locks other machines do not see"
        except filelock.Timeout:
            raise InUse(
                f"{folder}: another process is running there. Let it end, or name another folder."
            ) from None
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise UserError(f"{folder}: cannot be written: {error.strerror}.") from error
            doubt = "is on a file system without locks"
        if doubt and warn:
            logger.warning("%s: %s. Take care that no other job writes there.", folder, doubt)
        yield


def _in_bucket(folder: Path) -> bool:
    if not _MOUNTS.exists():
        return False
    mounts = (line.split() for line in _MOUNTS.read_text(errors="replace").splitlines())
    return any(
        folder.resolve().is_relative_to(place.replace(r"\040", " "))
        for source, place, kind, *_ in mounts
        if any(driver in f"{source} {kind}" for driver in _BUCKET_DRIVERS)
    )
