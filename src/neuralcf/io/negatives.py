"""Read the NCF authors' `.negative` files, where a line is `(user,item)` and then that case's negatives."""

import re
from pathlib import Path

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import read_lines
from neuralcf.io.datasets import named

_LINE = re.compile(r"\(([^,]+),([^)]+)\)\s(.+)")


def read_negatives(source: str | Path) -> dict[tuple[str, str], list[str]]:
    """Return the negatives of each (user, item), from a file or from a named data set that has one."""
    path = named.negatives(str(source)) if named.is_name(source) else Path(source)
    cases = {}
    for number, line in enumerate(read_lines(path), 1):
        if match := _LINE.fullmatch(line.strip()):
            cases[match[1].strip(), match[2].strip()] = match[3].split()
        elif line.strip():
            raise NeuralCFError(
                f"{path}, line {number}: expected '(user,item)' and then its negatives, found {line[:40]!r}."
            )
    return cases
