"""Spell out each public model class and its settings as a type stub, which is what editors read."""

import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import neuralcf
from neuralcf.models.registry import BUILT_IN

STUB = Path(neuralcf.__file__).with_name("recommender") / "classes.pyi"
_HEAD = """\
# Written by tests/promises.py from each model's Settings. Do not edit it.
from typing import Any, Literal

from neuralcf.recommender.recommender import Recommender
"""


def _parameter(parameter):
    annotation = inspect.formatannotation(parameter.annotation)
    annotation = re.sub(r"^Optional\[(.*)\]$", r"\1 | None", annotation)
    if "tuple" in annotation:  # widths may be typed as 64-32-16
        annotation = f"str | {annotation}"
    return f"{parameter.name}: {annotation} = {parameter.default!r}"


def _class(name):
    model = getattr(neuralcf, name)
    parameters = ", ".join(map(_parameter, inspect.signature(model).parameters.values()))
    body = f'"""{model.__doc__}\n"""\n\ndef __init__(self, *, {parameters}) -> None: ...\n'
    return f"class {name}(Recommender[Any]):\n{textwrap.indent(body, '    ')}"


def stub_text():
    text = "\n".join([_HEAD, *(_class(name) for _, name in BUILT_IN.values())])
    command = [sys.executable, "-m", "ruff", "format", "--line-length", "110", "--stdin-filename", STUB.name]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
