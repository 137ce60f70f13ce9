"""Download a file or archive, check it, and put what it holds into a folder."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, file_error, log, missing_extra, warn
from neuralcf.core.files import atomic_write


@dataclass(frozen=True)
class Download:
    url: str
    files: tuple[str, ...]
    """What it adds to the folder. They are put there in this order, so the log goes last."""
    checksum: str | None = None
    """`md5:`, `sha256:` or `git:` (a blob hash), then hex digits."""
    zip_folder: str | None = None
    """For a zip archive, the folder inside it that holds `files`."""
    workbook: str | None = None
    """For a zip archive around a workbook, its name. The checksum is then the workbook's."""
    convert: Callable[[Path, Path], None] | None = None
    """Makes `files` from the workbook, in the given folder."""


def fetch(download: Download, folder: Path) -> None:
    """Nothing reaches `folder` under its own name until all of it is checked and unpacked."""
    if download.workbook and find_spec("openpyxl") is None:
        raise missing_extra("excel", f"Converting {download.workbook}")
    try:
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
            stage = Path(scratch)
            _prepare(download, stage)
            for name in download.files:
                with atomic_write(folder / name) as temporary:
                    (stage / name).replace(temporary)
    except OSError as error:
        raise file_error("write to", folder, error) from error
    if download.checksum is None:
        warn(f"No checksum is known for {download.url}, so the download was not verified.")


def _prepare(download: Download, stage: Path) -> None:
    received = stage / "received"
    _receive(download, received)
    if download.workbook and download.convert:
        workbook = _unpack(download, received, download.workbook, stage)
        _verify(download, workbook)
        download.convert(workbook, stage)
        return
    _verify(download, received)
    if download.zip_folder is None:
        received.replace(stage / download.files[0])
    else:
        for name in download.files:
            _unpack(download, received, f"{download.zip_folder}/{name}", stage)


def _receive(download: Download, path: Path) -> None:
    import pooch

    log.info(f"Downloading {download.url}")
    try:
        pooch.HTTPDownloader(chunk_size=2**20, timeout=30)(download.url, str(path), None)
    except OSError as error:  # the errors of `requests` are OSErrors too
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else error.strerror or "the connection failed"
        raise _refused(download, cause) from error
    with path.open("rb") as file:
        if file.read(1024).lstrip()[:1] in (b"", b"<"):
            raise _refused(download, "the server sent a web page or nothing, instead of the data")


def _verify(download: Download, path: Path) -> None:
    if download.checksum is None:
        return
    kind, expected = download.checksum.split(":")
    digest = hashlib.new("sha1" if kind == "git" else kind, usedforsecurity=False)
    if kind == "git":
        digest.update(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        hashlib.file_digest(file, lambda: digest)
    if digest.hexdigest() != expected:
        raise _refused(download, "its checksum is wrong, so it was damaged or has changed at its source")


def _unpack(download: Download, archive: Path, member: str, stage: Path) -> Path:
    path = stage / Path(member).name
    try:
        with zipfile.ZipFile(archive) as zipped, zipped.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
    except KeyError as error:
        raise _refused(download, f"the archive has no {member}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _refused(download, "the archive is damaged") from error
    return path


def _refused(download: Download, cause: str) -> NeuralCFError:
    return NeuralCFError(
        f"Cannot download {download.url}: {cause}.\n"
        "Try again, or set NEURALCF_DATA to a folder that already holds the data set."
    )
