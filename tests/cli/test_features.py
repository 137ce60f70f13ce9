from pathlib import Path

import pytest


@pytest.fixture
def files(run):
    Path("log.csv").write_text(
        "user,item,time,sky,heat\nu1,a,1,sun,1.5\nu1,b,2,fog,2\nu2,a,3,sun,\nu2,b,4,,3\n"
    )
    Path("items.csv").write_text("item,title,genres\na,A,x|y\nc,C,y\n")
    return "log.csv --context-col sky --context-col heat --item-features items.csv"


def test_context_and_features_reach_the_model(run, files):
    result = run(f"train {files} -s epochs=1 -o m.ncf --json")
    assert (result.json["model"], result.json["settings"]["members"][0]) == ("blend", "context-ncf")
    assert "sky (category); heat (number)" in result.err
    assert (result.json["items"], result.json["columns"]["item_features"]) == (3, {"genres": "list"})
    assert "context=sky,heat item_features=genres" in " ".join(run("info m.ncf").out.split())
    assert len(run("predict m.ncf log.csv --json").json) == 4


def test_a_model_that_cannot_use_them_says_so_and_lists_only_the_logs_items(run, files):
    result = run(f"train {files} -m popular -o m.ncf --json")
    assert "popular learns nothing from context or item features" in result.err
    assert result.json["items"] == 2


def test_split_keeps_the_context_and_counts_only_the_logs_items(run, files):
    assert run(f"split {files} -o parts --test-size 0.25 --json").json["train"]["items"] == 2
    assert Path("parts/test.csv").read_text() == "user,item,time,sky,heat\nu2,b,4,,3\n"


def test_a_feature_table_is_never_overwritten(refused, files):
    assert "this command reads that file" in refused(f"train {files} -m popular -o items.csv")
