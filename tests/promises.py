"""What a release promises, and the script that records it: python tests/promises.py

It only ever adds to tests/released/: lines for new public names, and files for new models or formats.
"""

import inspect
import json
from pathlib import Path
from unittest.mock import patch

import typer
from fitted import RATINGS, Case, fitted, scores
from models_by_name import BUILT_IN, NEED_TIMES, model_class

import neuralcf
from neuralcf.cli.app import build_app
from neuralcf.io.options import ReadOptions
from neuralcf.recommender.storage.file import FORMAT_VERSION
from neuralcf.serving.schemas import requests

RELEASED = Path(__file__).with_name("released")
COMMANDS = typer.main.get_command(build_app()).commands
METHODS = (
    "fit",
    "update",
    "recommend",
    "predict",
    "explain",
    "similar",
    "audience",
    "item_vectors",
    "user_vectors",
    "info",
    "save",
    "export",
)
_NARROW = {"factors": 4, "hidden": 5, "epochs": 2}


def _arguments(name, function):
    for place, given in enumerate(inspect.signature(function).parameters.values()):
        if given.name != "self" and given.kind is not given.VAR_KEYWORD:
            where = "" if given.kind is given.KEYWORD_ONLY else f" at {place}"
            default = "" if given.default is given.empty else f"={given.default!r}"
            yield f"{name}({given.name}{default}){where}"


def names():
    """A line for each public name of this release. The manual's reference shows them all."""
    for name in neuralcf.__all__:
        yield f"neuralcf.{name}"
        if inspect.isfunction(function := getattr(neuralcf, name)):
            yield from _arguments(f"neuralcf.{name}", function)
    for name in METHODS:
        yield from _arguments(f"Recommender.{name}", getattr(neuralcf.Recommender, name))
    yield from (f"reading option {name}" for name in ReadOptions.model_fields)
    for name, command in COMMANDS.items():
        flags = (flag for given in command.params for flag in (*given.opts, *given.secondary_opts))
        yield from (f"neuralcf {name} {flag}" for flag in flags if flag.startswith("-"))
    for route in ("Recommend", "Predict", "Similar", "Audience", "Explain"):
        yield from (
            f"POST /{route.lower()} {name}" for name in getattr(requests, f"{route}Request").model_fields
        )
    for model in BUILT_IN:
        settings = model_class(model).Settings
        yield from (f"-m {model} -s {name}" for name in settings.names())
        for preset, values in settings.presets.items():
            yield f"-m {model} --preset {preset} is {json.dumps(values, sort_keys=True)}"


def answers(model):
    """What must survive in a file: its rows, and a user's scores."""
    data = model.data
    user = data.users.ids[0]
    return {"events": len(data), "user": user, "scores": scores(model, user).astype(float).round(6).to_dict()}


def _cases():
    yield from (Case(name, "timed" if name in NEED_TIMES else "plain") for name in BUILT_IN)
    yield from (Case(case.name, "rated") for case in RATINGS)
    yield Case("context-ncf", "rich")
    yield Case("blend", "rich")
    yield Case("context-ncf", "rated", "preset=paper")
    yield Case("ngcf", "rich", "preset=paper")


def _record_files(folder):
    folder.mkdir(exist_ok=True)
    for case in _cases():
        path = folder / f"{str(case).replace(' ', '.').replace('preset=', '')}.ncf"
        if not path.exists():
            network = "neumf" if case.form == "plain" else "context-ncf"
            settings = model_class(network if case.name == "blend" else case.name).Settings
            unused = settings.make({"task": "ratings"} if case.form == "rated" else {}).unused()
            narrow = [
                f"{n}={v}" for n, v in _NARROW.items() if n in settings.model_fields and n not in unused
            ]
            narrow = [part for part in narrow if not (case.settings and part.startswith("hidden"))]
            model = fitted(case._replace(settings=" ".join([case.settings, *narrow])))
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")


def _record_indexed_file(folder):
    """A blend that has vector indexes, as that of a large catalogue does."""
    if not (path := folder / "blend.indexed.ncf").exists():
        settings = _NARROW | {"members": "popular,trend,cooccurrence"}
        with patch("neuralcf.ranking.index.LARGE_CATALOG", 0):
            model = neuralcf.train(fitted(Case("trending", "timed")).data, settings=settings, threads=1)
        model.save(path)
        path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")


if __name__ == "__main__":
    listed = RELEASED / "names.txt"
    lines = dict.fromkeys([*(listed.read_text().splitlines() if listed.exists() else ()), *names()])
    listed.write_text("\n".join(lines) + "\n")
    _record_files(RELEASED / f"format-{FORMAT_VERSION}")
    _record_indexed_file(RELEASED / f"format-{FORMAT_VERSION}")
