"""Download a file or an archive with Pooch, and move what it holds into a data set's folder.

A download is checked and unpacked in a temporary folder, and its files move into place only when that has
succeeded. One that fails, is cut short or has the wrong checksum is discarded. If TLS fails, as it does
behind some proxies, or the set has no known checksum, the message says which files to fetch by hand. In a
read-only folder, a missing file is an error and no download is tried.

The checksums of `ml-100k`, `ml-1m`, `ml-20m` and `online-retail` are quoted from other public projects.
GroupLens may replace the archive of `ml-latest-small`. Its checksum then fails, and you must unpack the new
archive into the folder yourself.
"""

import hashlib
import logging
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, file_error, log, missing_extra
from neuralcf.core.files import atomic_write

_WRONG_CHECKSUM = "its checksum is wrong, so it was damaged or has changed at its source"


@dataclass(frozen=True)
class Download:
    """One URL, and the files that it provides."""

    url: str
    files: tuple[str, ...]
    """The files that it adds to the folder. They are moved there in this order, so the log goes last."""
    checksum: str | None = None
    """`md5:`, `sha256:` or `git:` (a blob hash), followed by hex digits. With none, it is not downloaded."""
    zip_folder: str | None = None
    """For a zip archive, the folder inside it that holds `files`."""
    workbook: str | None = None
    """For a zip archive around a workbook, its name. The checksum is then the workbook's."""
    convert: Callable[[Path, Path], None] | None = None
    """Makes `files` from the workbook, in the given folder."""

    @property
    def members(self) -> list[str]:
        """The paths to extract, which are none if the download is not an archive."""
        if self.workbook:
            return [self.workbook]
        return [f"{self.zip_folder}/{name}" for name in self.files] if self.zip_folder else []


def require_checksums(downloads: Sequence[Download], folder: Path) -> None:
    """Refuse the downloads that could not be verified, and say how to fetch them by hand."""
    if urls := [download.url for download in downloads if download.checksum is None]:
        raise NeuralCFError(
            "No checksum is known for this data set, so a download could not be verified.\n"
            f"If you trust its source, fetch {' and '.join(urls)} by hand, into {folder}."
        )


def fetch(download: Download, folder: Path) -> None:
    """Download into `folder`. Files get their final names only after all are checked and unpacked."""
    assert download.checksum is not None
    if download.workbook and find_spec("openpyxl") is None:
        raise missing_extra("excel", f"Converting {download.workbook}")
    try:
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
            staging = Path(scratch)
            retrieved = _retrieve(download, download.checksum, staging)
            if download.convert:
                download.convert(retrieved[0], staging)
                retrieved = [staging / name for name in download.files]
            for path, name in zip(retrieved, download.files, strict=True):
                with atomic_write(folder / name) as temporary:
                    path.replace(temporary)
    except OSError as error:
        raise file_error("write to", folder, error) from error


def _retrieve(download: Download, checksum: str, staging: Path) -> list[Path]:
    """Return the verified file or, for an archive, its extracted members, all under `staging`."""
    import pooch
    from requests.exceptions import SSLError

    def receive(url: str, path: str, _registry: object) -> None:
        pooch.HTTPDownloader(chunk_size=2**20, timeout=30)(url, path, None)
        _refuse_web_page(download, Path(path))

    # Pooch verifies the bytes that it receives, but it knows neither git's hashes nor those of members.
    pooch_verifies = not checksum.startswith("git:") and not download.workbook
    received, extracted = staging / "received", staging / "extracted"
    log.info(f"Downloading {download.url}")
    try:
        with _without_info_messages(pooch.get_logger()):
            pooch.retrieve(
                download.url,
                known_hash=checksum if pooch_verifies else None,
                fname=received.name,
                path=staging,
                downloader=receive,
                processor=pooch.Unzip(download.members, extracted.name) if download.members else None,
            )
    except NeuralCFError:
        raise
    except OSError as error:  # the errors of `requests` are OSErrors too
        if isinstance(error, SSLError):
            files = ", ".join(download.files)
            raise NeuralCFError(
                f"Cannot download {download.url}: the TLS connection failed, "
                "or its certificate could not be verified.\n"
                f"Fetch it by hand, and put {files} in {staging.parent}."
            ) from error
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else error.strerror or "the connection failed"
        raise _download_error(download, cause) from error
    except ValueError as error:  # how Pooch reports a hash that does not match
        raise _download_error(download, _WRONG_CHECKSUM) from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _download_error(download, "the archive is damaged") from error

    for member in download.members:
        if not (extracted / member).is_file():
            raise _download_error(download, f"the archive has no {member}")
    paths = [extracted / member for member in download.members] or [received]
    if not pooch_verifies:
        algorithm, expected = checksum.split(":")
        actual = _git_blob_hash(paths[0]) if algorithm == "git" else pooch.file_hash(paths[0], algorithm)
        if actual != expected:
            raise _download_error(download, _WRONG_CHECKSUM)
    return paths


@contextmanager
def _without_info_messages(logger: logging.Logger) -> Iterator[None]:
    """Keep Pooch from printing the paths of temporary files, and advice that is meant for its callers."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_warning)
    try:
        yield
    finally:
        logger.removeFilter(is_warning)


def _refuse_web_page(download: Download, path: Path) -> None:
    """Refuse an empty reply, or an HTML page such as a proxy's sign-in form."""
    with path.open("rb") as file:
        if file.read(1024).lstrip()[:1] in (b"", b"<"):
            raise _download_error(download, "the server sent a web page or nothing, instead of the data")


def _git_blob_hash(path: Path) -> str:
    """Return a file's git blob hash, which is the only known hash of some files in repositories."""
    sha1 = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: sha1).hexdigest()


def _download_error(download: Download, cause: str) -> NeuralCFError:
    return NeuralCFError(
        f"Cannot download {download.url}: {cause}.\n"
        "Try again, or set NEURALCF_DATA to a folder that already holds the data set."
    )
