"""Who may read a file, so that a copy of people's histories is no more readable than its source."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


class Access(NamedTuple):
    """Who may read some data besides its owner. By default, nobody may."""

    everyone: bool = False
    group: int | None = None
    """The id of a group whose members may read the data."""

    @classmethod
    def of(cls, path: str | Path) -> "Access":
        """Return who may read a file."""
        status = Path(path).stat()
        if not status.st_mode & stat.S_IRGRP:
            return cls()
        return cls(everyone=bool(status.st_mode & stat.S_IROTH), group=status.st_gid)

    def __and__(self, other: "Access") -> "Access":
        """Return the readers that two sources have in common."""
        if self.everyone or other.everyone:
            return other if self.everyone else self
        return self if self == other else Access()

    def narrow(self, mode: int, group: int) -> int:
        """Return the mode for a file of a group, without the permissions of anyone who may not read."""
        if self.everyone or os.name != "posix":
            return mode
        return mode & ~_OTHERS if group == self.group else mode & ~(_GROUP | _OTHERS)


PUBLIC = Access(everyone=True)
PRIVATE = Access()
