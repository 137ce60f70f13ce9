"""The package declares every library that it imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported_libraries():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name != "dev"]
    declared = {re.match(r"[\w-]+", one)[0] for needs in (project["dependencies"], *extras) for one in needs}
    providers = packages_distributions()
    libraries = set(imported_libraries()) - sys.stdlib_module_names - {"neuralcf"}
    assert {providers[name][0].lower().replace("_", "-") for name in libraries} <= declared
