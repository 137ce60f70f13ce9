"""Write files atomically, and read small text files."""

import glob
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, file_error

_TEMPORARY_PREFIX = ".neuralcf-"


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
    An existing file keeps its permissions.
    """
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.parent / f"{_TEMPORARY_PREFIX}{secrets.token_hex(6)}" / target.name
    try:
        temporary.parent.mkdir()
        temporary.touch()
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        raise file_error("write", path, error) from error
    except NeuralCFError as error:
        error.args = (str(error).replace(str(temporary), str(path)),)  # the user knows it by that name
        raise
    finally:
        shutil.rmtree(temporary.parent, ignore_errors=True)


def remove_leftovers(path: str | Path, *, is_pattern: bool = False) -> None:
    """Remove the temporary files that killed processes left while writing `path`.

    Nothing else may be writing it now. With `is_pattern`, the file's name is a glob.
    """
    target = Path(path).resolve()
    name = target.name if is_pattern else glob.escape(target.name)
    for unfinished in list(target.parent.glob(f"{_TEMPORARY_PREFIX}*/{name}")):
        shutil.rmtree(unfinished.parent, ignore_errors=True)
