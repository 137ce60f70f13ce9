"""A command imports only what it needs, and tunes the garbage collector only in a process of its own."""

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


def test_the_collector_pauses_for_imports_and_runs_during_the_work():
    run_python(
        "import gc; from neuralcf.cli.startup import owning_process, paused_gc\n"
        "with owning_process():\n"
        "    with paused_gc():\n"
        "        with paused_gc(): pass\n"
        "        assert not gc.isenabled()\n"
        "    assert gc.isenabled() and gc.get_freeze_count()"
    )


def test_main_with_arguments_leaves_the_collector_alone(run, shop):
    frozen = gc.get_freeze_count()
    run("predict s.ncf s.csv")
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, frozen)


@pytest.mark.parametrize(
    ("file", "unneeded"),
    [
        ("context-ncf.rich", {"torch", "numba", "duckdb", "rich", "scipy.linalg"}),
        ("neumf.plain", {"torch", "numba", "duckdb", "rich", "scipy.linalg"}),
        *((f"{name}.plain", {"torch", "numba", "duckdb"}) for name in ("ngcf", "lightgcn", "bpr", "popular")),
        *((f"{name}.plain", {"torch", "duckdb"}) for name in ("ease", "ials")),
    ],
)
def test_one_users_list_loads_no_library_that_it_does_not_need(file, unneeded):
    script = "import sys; from neuralcf.cli import main; assert main() == 0; print(*sys.modules)"
    printed = run_python(script, "recommend", str(RELEASED / f"format-1/{file}.ncf"), "--user", "y1").split()
    assert "model" in printed and not unneeded & set(printed)
