"""The package declares every library that it imports, and the light install has all that a server imports."""

import ast
import re
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from promises import RELEASED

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


def server_requirements():
    lines = (ROOT / "requirements-server.txt").read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith("#")]


def installed_with(requirements):
    """The names of these requirements, and of all that pip would install for them."""
    names, waiting = set(), list(requirements)
    while waiting:
        one = waiting.pop()
        if (name := canonicalize_name(one.name)) in names or (one.marker and not one.marker.evaluate()):
            continue
        names.add(name)
        with suppress(PackageNotFoundError):
            waiting += map(Requirement, requires(name) or ())
    return names


def test_the_light_install_is_pinned_and_asks_for_nothing_undeclared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needs = project["dependencies"] + extras["serve"] + extras["store"] + extras["index"]
    declared = {Requirement(one).name for one in needs}
    pinned = set(re.findall(r"^([\w-]+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    assert {one.name for one in server_requirements()} <= declared & (pinned | {"tzdata"})
    assert "torch" not in installed_with(server_requirements())


@pytest.mark.system
def test_a_server_answers_with_the_light_install_alone(tmp_path):
    present = installed_with(server_requirements()) | {"neuralcf"}
    absent = [
        module
        for module, providers in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, providers)) and module not in sys.stdlib_module_names
    ]
    assert {"torch", "requests", "httpx"} <= set(absent)
    script = Path(__file__).with_name("light_server.py")
    command = [sys.executable, script, RELEASED / "format-2/blend.rich.ncf", *absent]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["200"] * 15
