"""A command imports only what it needs."""

import gc
import subprocess
import sys

import pytest
from promises import RELEASED


def run_python(script, *args):
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_list_imports_no_other_command_and_no_table_writer(shop):
    script = "import sys; from neuralcf.cli import main; assert main() == 0; print(*sys.modules)"
    loaded = set(run_python(script, "recommend", "s.ncf", "--user", "u2").split())
    assert "neuralcf.cli.recommend" in loaded
    assert not loaded & {"neuralcf.cli.train", "neuralcf.io.write"}


def test_tables_and_parsers_import_no_duckdb():
    run_python(
        "import sys, neuralcf.io.tables.sources, neuralcf.io.parse.moments\n"
        "assert 'duckdb' not in sys.modules"
    )


def test_main_with_arguments_leaves_the_collector_alone(run, shop):
    frozen = gc.get_freeze_count()
    run("predict s.ncf s.csv")
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, frozen)


HEAVY = {"torch", "numba", "scipy.linalg", "duckdb", "pandas", "pyarrow", "rich"}


@pytest.mark.parametrize("flags", [[], ["--history", "x-1", "--at", "2024-03-09 20:00", "--json"]])
@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{name}.plain"
            for name in ("blend", "neumf", "ngcf", "lightgcn", "ease", "ials", "itemknn", "popular")
        ),
        "blend.rich",
        "context-ncf.rich",
    ],
)
def test_one_users_list_loads_no_heavy_library(name, flags):
    script = "import sys; from neuralcf.cli import main; assert main() == 0; print(*sys.modules)"
    command = [
        sys.executable,
        "-c",
        script,
        "recommend",
        RELEASED / f"format-2/{name}.ncf",
        "--user",
        "y1",
    ]
    printed = subprocess.run([*command, *flags], capture_output=True, text=True, check=True).stdout
    assert "rank" in printed and not HEAVY & set(printed.split())


def test_reasons_load_no_heavy_library():
    script = "import sys; from neuralcf.cli import main; assert main() == 0; print(*sys.modules)"
    words = ["explain", RELEASED / "format-2/blend.rich.ncf", "--user", "y1", "--item", "y-3", "--json"]
    command = [sys.executable, "-c", script, *words]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "people" in printed and not HEAVY & set(printed.split())
