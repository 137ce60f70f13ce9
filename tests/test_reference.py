"""The manual's reference shows every public name. `make docs` checks that the site builds."""

import re
from functools import cache
from pathlib import Path

import pytest
from promises import COMMANDS, names
from reference import with_generated_parts
from reference.markup import paragraphs, prose

import neuralcf
from neuralcf.experiments.papers.recipes import PAPERS

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"


@cache
def page(name):
    return with_generated_parts((REFERENCE / name).read_text(encoding="utf-8"))


def section(name, heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", page(name), re.MULTILINE | re.DOTALL)[1]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_each_of_its_flags(command):
    text = section("commands.md", command)
    if "(#reading-flags)" in text:
        text += section("commands.md", "Reading flags")
    flags = {line.split()[2] for line in names_that_start(f"neuralcf {command} ")}
    assert "--json" in flags
    assert flags <= set(re.findall(r"`(-[\w-]+)", "".join(re.findall(r"^\| (.*?) \| ", text, re.MULTILINE))))


@cache
def all_names():
    return list(names())


def names_that_start(start):
    return [line for line in all_names() if line.startswith(start)]


def test_a_route_has_each_of_its_fields():
    for _, path, field in map(str.split, names_that_start("POST ")):
        assert f"| `{field}`" in section("http.md", f"POST {path}")
    assert "| `k` | integer (at least 1, at most 1,000) |" in section("http.md", "POST /recommend")
    assert "| `neuralcf_requests_total` | counter | `route`, `status` |" in section("http.md", "Metrics")


def test_a_model_has_each_of_its_settings_and_presets():
    for _, model, flag, name, *_ in map(str.split, names_that_start("-m ")):
        # The blend passes its other settings to its network.
        owners = ["blend", "context-ncf", "neumf"] if model == "blend" else [model]
        wanted = f"| `{name}` |" if flag == "-s" else f"**Preset `{name}`**"
        assert any(wanted in section("models.md", owner) for owner in owners), (model, name)


def test_every_name_of_the_package_has_an_entry():
    shown = re.findall(
        r"^(?:::: |Class: `)neuralcf\.(\w+)", page("python.md") + page("models.md"), re.MULTILINE
    )
    assert {*neuralcf.__all__, "nn"} <= set(shown)


def test_every_study_is_listed():
    for name, paper in PAPERS.items():
        for study in paper.studies:
            assert f"| `{name}` | `{study.name}` |" in section("commands.md", "Studies")


def test_help_stays_text_in_markdown():
    assert (
        prose("Give --only a|b,\n as in 'p<5' or `x|y*`.") == r"Give `--only` a\|b, as in 'p&lt;5' or `x|y*`."
    )
    assert paragraphs("Train.\n\n\b\nneuralcf train *.csv") == "Train.\n\n```text\nneuralcf train *.csv\n```"
