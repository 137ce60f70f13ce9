"""An output never destroys a file that matters, and shows histories to nobody who could not read the log."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.cli import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it reads the modes of files")
LOG = pd.DataFrame(
    [(f"u{user}", f"i{(user + step) % 12}") for user in range(20) for step in range(4)],
    columns=["user", "item"],
)
QUERY = ["--query", "SELECT * FROM orders"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    LOG.to_csv("log.csv", index=False)
    with closing(sqlite3.connect("shop.db")) as shop:
        LOG.to_sql("orders", shop, index=False)
    Path("job.toml").write_text("seed = 1\n")
    assert main(["train", "log.csv", "-m", "popular", "-o", "m.ncf"]) == 0
    yield
    os.umask(umask)


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "sqlite:///shop.db", *QUERY, "-o", "shop.db"], "reads that file"),
        (["train", "log.csv", "--config", "job.toml", "-o", "job.toml"], "reads that file"),
        (["predict", "m.ncf", "-", "-o", "log.csv"], "reads that file"),
        (["train", "log.csv", "-o", "shop.db"], "not a model"),
        (["tune", "log.csv", "-o", "job.toml"], "not a model"),
        (["update", "m.ncf", "log.csv", "-o", "shop.db"], "not a model"),
    ],
)
def test_an_output_replaces_no_input_and_a_model_no_other_file(words, message, monkeypatch, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with Path("log.csv").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert main(words) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_save_replaces_only_a_model_or_an_empty_file():
    model, whole = neuralcf.load("m.ncf"), Path("m.ncf").read_bytes()
    with pytest.raises(NeuralCFError, match="not a model"):
        model.save("log.csv")
    for content in (b"", whole[:100]):
        Path("other").write_bytes(content)
        model.save("other")
        assert Path("other").read_bytes() == whole


@pytest.mark.parametrize("source", [0o600, 0o640, 0o644])
def test_files_with_histories_are_as_readable_as_their_source(source):
    for path in ("log.csv", "shop.db"):
        Path(path).chmod(source)
    pd.DataFrame({"user": ["u0"], "item": ["i9"]}).to_csv("public.csv", index=False)
    assert main(["train", "sqlite:///shop.db", *QUERY, "-m", "popular", "-o", "a.ncf"]) == 0
    assert main(["update", "a.ncf", "public.csv", "-o", "b.ncf"]) == 0
    Path("public.csv").chmod(source)
    assert main(["update", "m.ncf", "public.csv", "-o", "c.ncf"]) == 0
    assert main(["split", "log.csv", "-o", "."]) == 0
    train, _ = neuralcf.split(neuralcf.read("log.csv"))
    neuralcf.GMF(epochs=1).fit(train, checkpoint="checkpoint").save("d.ncf")
    neuralcf.load("d.ncf").save("e.ncf")
    written = ["a.ncf", "b.ncf", "c.ncf", "d.ncf", "e.ncf", "train.csv", "test.csv", "checkpoint"]
    assert {path: mode(path) for path in written} == dict.fromkeys(written, source)


def test_rows_that_show_histories_are_private_and_other_lists_are_not():
    for path in ("log.csv", "m.ncf"):
        Path(path).chmod(0o600)
    assert main(["recommend", "m.ncf", "--all", "-o", "lists.csv"]) == 0
    assert main(["recommend", "m.ncf", "--all", "--seen", "only", "-o", "had.csv"]) == 0
    assert main(["audience", "m.ncf", "--item", "i1", "--seen", "include", "-o", "who.csv"]) == 0
    assert main(["predict", "m.ncf", "log.csv", "-o", "scored.csv"]) == 0
    assert list(map(mode, ["lists.csv", "had.csv", "who.csv", "scored.csv"])) == [0o644, 0o600, 0o600, 0o600]


def test_a_rejected_model_an_onnx_file_and_cached_runs_are_private(monkeypatch):
    pytest.importorskip("onnxscript")
    monkeypatch.setenv("NEURALCF_CACHE", ".")
    Path("log.csv").chmod(0o600)
    LOG[:12].to_csv("few.csv", index=False)
    Path("few.csv").chmod(0o600)
    assert main(["train", "few.csv", "-m", "popular", "-o", "m.ncf", "--gate"]) == 3
    neuralcf.GMF(epochs=1).fit("log.csv").export("m.onnx")
    assert main(["compare", "log.csv", "-m", "popular"]) == 0
    (cached, *_) = Path().glob("*.npz")
    assert list(map(mode, ["m.ncf.rejected", "m.onnx", cached])) == [0o600] * 3


def test_workers_do_not_replace_the_lists_that_they_are_to_leave_out(capsys):
    Path("parts").mkdir()
    LOG.to_parquet("parts/part-00000-of-00001.parquet")
    words = ["recommend", "m.ncf", "--all", "--workers", "2", "--exclude-pairs", "parts", "-o", "parts"]
    assert main(words) == 2 and "reads that file" in capsys.readouterr().err


def test_split_keeps_titles_as_text_and_refuses_an_id_that_would_run(capsys):
    LOG.assign(title="=1+1").to_csv("log.csv", index=False)
    assert main(["split", "log.csv", "-o", "a"]) == 0
    assert set(pd.read_csv("a/train.csv")["title"]) == {"'=1+1"}
    LOG.replace("i1", "@SUM(A1)").to_csv("log.csv", index=False)
    assert main(["split", "log.csv", "-o", "b"]) == 2
    assert "--where" in capsys.readouterr().err and not Path("b").exists()


def test_a_model_with_no_source_file_is_private_and_a_replaced_file_keeps_its_mode():
    model = neuralcf.train(LOG, "popular")
    model.save("new.ncf")
    model.save("m.ncf")
    assert (mode("new.ncf"), mode("m.ncf")) == (0o600, 0o644)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="it acts as another account")
def test_a_private_model_tells_another_account_the_remedy():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        neuralcf.train(LOG, "popular").save(path := Path(name) / "m.ncf")
        neuralcf.load(path)
        os.seteuid(4321)
        try:
            with pytest.raises(NeuralCFError, match=r"Permission denied.*--user.*chmod"):
                neuralcf.load(path)
        finally:
            os.seteuid(0)
