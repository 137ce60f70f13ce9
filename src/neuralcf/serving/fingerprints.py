"""Tell whether a file has changed, without reading it."""

from pathlib import Path

Fingerprint = list[int] | None
"""A file's inode, size and times, or None if it is missing. It is a list, as workers get it in JSON."""


def fingerprint(path: Path) -> Fingerprint:
    """Return the fingerprint that a file has now."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
