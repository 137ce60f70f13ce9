"""Write files atomically, and read small text files."""

import glob
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neuralcf.core.access import PUBLIC, Access
from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.locks import locked, remove_unheld_locks
from neuralcf.core.spelling import Message, embedded

MODEL_KEY, CHECKPOINT_KEY = "neuralcf", "neuralcf checkpoint"
"""The key in a safetensors file's metadata that tells the kind of file."""
_KINDS = {MODEL_KEY: "a model", CHECKPOINT_KEY: "a checkpoint"}
_LENGTH_BYTES = 8
_TEMPORARY_PREFIX = ".neuralcf-"
_TEMPORARY_FOLDER_MODE = 0o700 if os.name == "posix" else 0o777  # on Windows, its files would stay private
_RETRY_SECONDS = (0.05, 0.2, 0.5, 1, 2, 4, 0)


def read_lines(path: str | Path) -> list[str]:
    """Return the lines of a UTF-8 file, without any byte order mark."""
    try:
        return Path(path).read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise file_error("read", path, error) from None
    except UnicodeDecodeError:
        raise NeuralCFError(f"{path} is not UTF-8 text. Save it in that encoding.") from None


def check_writable(path: str | Path) -> None:
    """Refuse an output path now that would fail after the work is done."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise NeuralCFError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    if not target.parent.is_dir():
        raise NeuralCFError(f"Cannot write {path}: its folder does not exist. Create the folder first.")
    if not os.access(target.parent, os.W_OK):
        raise NeuralCFError(
            f"Cannot write {path}: its folder is not writable. Choose another folder, or run as its owner."
        )


def check_replaceable(path: str | Path, key: str) -> None:
    """Refuse a path that cannot be written, or that holds a file of a kind other than `key`.

    Only the first bytes are read, so a file that was cut short may be replaced, as may an empty one.
    """
    check_writable(path)
    opening = f'{{"__metadata__":{{"{key}":'.encode()
    try:
        with Path(path).open("rb") as file:
            start = file.read(_LENGTH_BYTES + len(opening))
    except FileNotFoundError:
        return
    except OSError as error:
        raise file_error("read", path, error) from None
    if start and start[_LENGTH_BYTES:] != opening:
        raise NeuralCFError(
            f"Will not replace {path}, which is not {_KINDS[key]}. Give another path, or delete it first."
        )


@contextmanager
def atomic_write(path: str | Path, access: Access = PUBLIC) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds.

    It has the same name, in a hidden folder beside `path` that also takes a writer's own temporary files.
    Writers of one path take turns, and each first removes what a killed one left. An existing file keeps its
    permissions and, where the system allows, its owner and its group. A new file gets the permissions that
    both the umask and `access` allow.
    """
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.parent / f"{_TEMPORARY_PREFIX}{secrets.token_hex(6)}" / target.name
    with locked(path):
        _remove_unfinished(target.parent, glob.escape(target.name))
        try:
            temporary.parent.mkdir(_TEMPORARY_FOLDER_MODE)
            temporary.touch()
            is_new = not target.exists()
            status = (temporary if is_new else target).stat()
            is_for_group = is_new and not access.everyone
            group = access.group if is_for_group and access.group is not None else status.st_gid
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            for owner in (status.st_uid, -1) if hasattr(os, "chown") else ():
                with suppress(OSError):  # only root may give a file away, but a member may choose its group
                    os.chown(temporary, owner, group)
            mode = stat.S_IMODE(status.st_mode)
            temporary.chmod(access.narrow(mode, temporary.stat().st_gid) if is_new else mode)
            _replace(temporary, target)
        except OSError as error:
            raise file_error("write", path, error) from error
        except NeuralCFError as error:
            renamed = embedded(error).replace(str(temporary), str(path))  # the user knows it by that name
            error.args = (Message(renamed),)
            raise
        finally:
            shutil.rmtree(temporary.parent, ignore_errors=True)


def _replace(finished: Path, target: Path) -> None:
    """Rename a finished file. Windows refuses while the target is open, so retry, and then keep both."""
    for pause in _RETRY_SECONDS:
        with suppress(PermissionError):
            finished.replace(target)
            return
        time.sleep(pause)
    kept = finished.replace(target.with_name(f"{target.name}.new"))
    raise NeuralCFError(f"Cannot replace {target}: another program may have it open. The new file is {kept}.")


def remove_leftovers(path: str | Path, *, is_pattern: bool = False) -> None:
    """Remove the temporary files that killed processes left while writing `path`.

    With `is_pattern`, the file's name is a glob, and a file that another process is writing is passed over.
    """
    target = Path(path).resolve()
    if is_pattern:
        for name in {file.name for file in target.parent.glob(f"{_TEMPORARY_PREFIX}*/{target.name}")}:
            with suppress(NeuralCFError), locked(target.with_name(name), busy="It is being written."):
                _remove_unfinished(target.parent, glob.escape(name))
        remove_unheld_locks(target.parent)
    elif any(target.parent.glob(f"{_TEMPORARY_PREFIX}*/{glob.escape(target.name)}")):
        with locked(path):
            _remove_unfinished(target.parent, glob.escape(target.name))


def _remove_unfinished(folder: Path, pattern: str) -> None:
    for unfinished in list(folder.glob(f"{_TEMPORARY_PREFIX}*/{pattern}")):
        shutil.rmtree(unfinished.parent, ignore_errors=True)


Fingerprint = list[int] | None
"""A file's inode, size and times, or None if it is missing. It is a list, as workers get it in JSON."""


def fingerprint(path: Path) -> Fingerprint:
    """Return a file's fingerprint, which tells whether it has changed without reading it."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
