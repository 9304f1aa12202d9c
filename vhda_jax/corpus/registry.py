"""Corpora known by name, and where their files come from."""

import logging
import os
from pathlib import Path

import msgspec

from vhda_jax.core.errors import UserError

logger = logging.getLogger(__name__)

SAMPLE = "sample"
DATA_DIR_VARIABLE = "VHDA_DATA_DIR"
_TIMEOUT_SECONDS = 20


class RemoteFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A public corpus. `files` is keyed by role: a split's name, or "ontology"."""

    description: str
    credit: str
    licence: str
    source: str
    files: dict[str, RemoteFile]


def bundled_data() -> Path:
    """The data folder: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "_data"
    return installed if installed.is_dir() else package.parent / "data"


def public_corpora() -> dict[str, Entry]:
    contents = (bundled_data() / "registry.json").read_bytes()
    return msgspec.json.decode(contents, type=dict[str, Entry])


def registered_names() -> tuple[str, ...]:
    return (SAMPLE, *public_corpora())


def locate(name: str) -> dict[str, Path]:
    """A public corpus's files by role: from $VHDA_DATA_DIR, else the cache, else downloaded."""
    entry = public_corpora()[name]
    return {
        role: _in_data_dir(name, file) or _fetch(name, entry, file)
        for role, file in entry.files.items()
    }


def _data_dir(name: str) -> Path | None:
    root = os.environ.get(DATA_DIR_VARIABLE)
    return Path(os.path.expanduser(root), name) if root else None  # noqa: PTH111


def _in_data_dir(name: str, file: RemoteFile) -> Path | None:
    folder = _data_dir(name)
    candidates = (folder / file.name, folder / f"{file.name}.gz") if folder else ()
    return next((path for path in candidates if path.is_file()), None)


def _fetch(name: str, entry: Entry, file: RemoteFile) -> Path:
    import pooch  # Slow to import, and most runs never get here.

    cache = Path(pooch.os_cache("vhda-jax")) / name
    path = cache / file.name
    if path.is_file() and pooch.file_hash(str(path)) == file.sha256:
        return path
    logger.info("Downloading %s (%s; %s)", file.url, entry.licence, entry.credit)
    pooch_logger = pooch.get_logger()  # It has a handler of its own, which would repeat the line.
    level = pooch_logger.level
    pooch_logger.setLevel(logging.ERROR)
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        pooch.retrieve(file.url, f"sha256:{file.sha256}", file.name, cache, downloader=downloader)
    except (OSError, ValueError) as error:
        raise UserError(
            f"{name}: cannot download {file.name}: {_cause(error, cache)}.\n"
            + _instructions(name, entry, cache)
        ) from error
    finally:
        pooch_logger.setLevel(level)
    return path


def _cause(error: Exception, cache: Path) -> str:
    if not isinstance(error, OSError):
        return "what arrived does not match its sha256 checksum"
    if not hasattr(error, "response"):  # Only the errors of `requests` have one.
        return f"{cache} cannot be written"
    if error.response is None:
        return "the server cannot be reached"
    return f"the server answered {error.response.status_code}"


def _instructions(name: str, entry: Entry, cache: Path) -> str:
    folder = _data_dir(name) or f"${DATA_DIR_VARIABLE}/{name}"
    urls = "".join(f"  {file.url}\n" for file in entry.files.values())
    return (
        f"Fetch these files some other way:\n{urls}"
        f"Put them in {cache}, or, gzipped or not, in {folder} "
        f"(the variable {DATA_DIR_VARIABLE} names the folder above {name})."
    )
