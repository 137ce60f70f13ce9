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

from neuralcf.core.errors import NeuralCFError, file_error
from neuralcf.core.locks import LOCK_PREFIX, locked

_TEMPORARY_PREFIX = ".neuralcf-"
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
        raise NeuralCFError(f"Cannot write {path}: its folder is not writable.")


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds.

    It has the same name, in a hidden folder beside `path` that also takes a writer's own temporary files.
    Writers of one path take turns, and each first removes what a killed one left. An existing file keeps its
    permissions and, where the system allows, its owner and its group.
    """
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.parent / f"{_TEMPORARY_PREFIX}{secrets.token_hex(6)}" / target.name
    with locked(path):
        _remove_unfinished(target.parent, glob.escape(target.name))
        try:
            temporary.parent.mkdir()
            temporary.touch()
            status = (target if target.exists() else temporary).stat()
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            for owner in (status.st_uid, -1) if hasattr(os, "chown") else ():
                with suppress(OSError):  # only root may give a file away, but a member may choose its group
                    os.chown(temporary, owner, status.st_gid)
            temporary.chmod(stat.S_IMODE(status.st_mode))
            _replace(temporary, target)
        except OSError as error:
            raise file_error("write", path, error) from error
        except NeuralCFError as error:
            error.args = (str(error).replace(str(temporary), str(path)),)  # the user knows it by that name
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

    With `is_pattern`, the file's name is a glob, and nothing else may be writing in its folder now.
    """
    target = Path(path).resolve()
    if is_pattern:
        _remove_unfinished(target.parent, target.name)
        for lock in target.parent.glob(f"{LOCK_PREFIX}*"):
            lock.unlink(missing_ok=True)
    elif any(target.parent.glob(f"{_TEMPORARY_PREFIX}*/{glob.escape(target.name)}")):
        with locked(path):
            _remove_unfinished(target.parent, glob.escape(target.name))


def _remove_unfinished(folder: Path, pattern: str) -> None:
    for unfinished in list(folder.glob(f"{_TEMPORARY_PREFIX}*/{pattern}")):
        shutil.rmtree(unfinished.parent, ignore_errors=True)
