"""What holds for every command: help, exit statuses, and where messages go."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from neuralcf.cli.app import COMMANDS
from neuralcf.io.options import ReadOptions
from neuralcf.models import registry

NAMES = list(COMMANDS)


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from neuralcf.cli import main\n"
        f"for args in [[], ['--version'], ['info'], *([name, '--help'] for name in {NAMES})]:\n"
        "    assert main(args) == 0\n"
        "sys.exit(' '.join({'torch', 'numba', 'pandas', 'duckdb', 'numpy'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"^neuralcf \d+\.\d+", done.stdout, re.MULTILINE)


def test_the_list_of_commands_cuts_no_summary_short(run):
    summaries = run("--help").out.partition("Commands:")[2]
    assert re.findall(r"^  (\w+)", summaries, re.MULTILINE) == NAMES
    assert "..." not in summaries


@pytest.mark.parametrize("command", ["train", "update"])
def test_the_usage_brackets_an_optional_log_once(run, command):
    assert run(f"{command} --help").out.splitlines()[0].endswith(" [DATA]")


@pytest.mark.parametrize("command", ["train", "split", "evaluate"])
def test_every_reading_option_is_a_flag(run, command):
    shown = run(f"{command} --help").out
    assert all(f"--{name.replace('_', '-')} " in shown for name in ReadOptions.model_fields)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("trian", "trian"),
        ("train", "--output"),
        ("train -o m.ncf", "Give a log to train on, or --store"),
        ("train s.csv --json", "-o"),
        ("train s.csv -o m --epochs 3", "neuralcf train --help"),
        ("recommend m --all -k ten", "-k"),
        ("info neumff", "Did you mean 'neumf'"),
        ("train log.csv -o m.ncf --epochs 3", "-s KEY=VALUE"),
        ("train a.csv b.csv -o m.ncf", "pattern in quotes"),
        ("info absent.ncf", "absent.ncf"),
    ],
)
def test_a_usage_error_is_a_short_message(refused, words, expected):
    assert expected in refused(words)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), "Out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "Out of memory"),
        (OSError(28, "No space left on device"), "No space left"),
        (RuntimeError("odd\nand\nlong"), "Unexpected RuntimeError: odd"),
    ],
)
def test_no_failure_shows_a_traceback(refused, monkeypatch, error, expected):
    def fail():
        raise error

    monkeypatch.setattr("neuralcf.cli.info.overview", fail)
    monkeypatch.delenv("NEURALCF_DEBUG")
    assert expected in refused("info")


def test_a_wrapped_interrupt_is_an_interrupt(run, monkeypatch):
    def fail():
        raise RuntimeError("Query interrupted") from KeyboardInterrupt()

    monkeypatch.setattr("neuralcf.cli.info.overview", fail)
    assert run("info", status=130).err == "Interrupted.\n"


def test_a_closed_pipe_is_quiet(run):
    run("train demo -m popular --no-validation -o demo.ncf")
    command = [sys.executable, "-m", "neuralcf", "recommend", "demo.ncf", "--all", "-k", "100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().split()[:2] == [b"user", b"item"]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_file_name_stays_text(refused):
    assert r"[/bold]\x1b[2J:smile:.ncf" in refused("info", "[/bold]\x1b[2J:smile:.ncf")


def test_info_describes_models_settings_and_files(run, shop):
    assert [model["name"] for model in run("info --json").json["models"]] == list(registry.BUILT_IN)
    for name in registry.BUILT_IN:
        shown = run("info", name).out
        assert all(setting["name"] in shown for setting in run("info --json", name).json["settings"])
    assert "4 users, 4 items, 10 interactions" in run("info s.ncf").out
    assert run("info s.ncf --json").json["model"] == "popular"


def test_demo_says_that_its_log_is_generated(run):
    shown = run("demo -m popular").out
    assert all(words in shown for words in ("generated", "coverage@10", "title", "neuralcf train"))
    assert run("demo -m popular --json").json["generated"] is True
    assert not list(Path().iterdir())
