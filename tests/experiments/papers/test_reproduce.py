import logging
import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from logs import clubs

import neuralcf
from neuralcf import NeuralCFError, reproduce
from neuralcf.experiments.comparison.run_config import complete_configs
from neuralcf.experiments.papers.recipes import PAPERS
from neuralcf.io.datasets import named
from neuralcf.recommender.fit import resolve_scorer

ROOT = Path(__file__).parents[3]
QUICK = {"epochs": 1, "batch_size": 4096}
STUDIES = [(name, study) for name, paper in PAPERS.items() for study in paper.studies]


@pytest.mark.parametrize(("paper", "study"), STUDIES, ids=[f"{paper}-{s.name}" for paper, s in STUDIES])
def test_every_recipe_is_valid_and_distinct(paper, study):
    data = neuralcf.read(clubs(6))
    for preset in (None, "paper"):
        runs = complete_configs(study.runs, "ranking", preset, {})
        models = [run.build() for run in runs]
        scorers = [resolve_scorer(model.scorer_class, model.requested, data) for model in models]
        assert len({(scorer.name, scorer.settings) for scorer in scorers}) == len(runs)
    assert {study.data, *study.published} <= set(named.SETS)
    assert all({run.label for run in study.runs} & set(figures) for figures in study.published.values())


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """A tiny log in the place and the layout of ml-1m-ncf."""
    monkeypatch.setenv("NEURALCF_DATA", str(tmp_path))
    (folder := tmp_path / "ml-1m-ncf").mkdir()
    table = clubs().sort_values("time")
    table = table.assign(user=table.user.factorize()[0], item=table.item.factorize()[0])
    test = table.groupby("user").tail(1)
    for name, part in {"train": table.drop(test.index), "test": test}.items():
        part.to_csv(folder / f"ml-1m.{name}.rating", sep="\t", header=False, index=False)
    lines = [f"({user},{item})\t1\t2\t3\t4" for user, item in zip(test.user, test.item, strict=True)]
    (folder / "ml-1m.test.negative").write_text("\n".join(lines))


def test_an_official_set_brings_its_split_negatives_and_published_figures(stand_in, tmp_path):
    study = reproduce("ncf", "depth", settings=QUICK, report=tmp_path / "r.html").studies["depth"]
    assert (study.metric, study.data["test_source"], study.evaluation["negatives"]) == (
        "hr@10",
        "official",
        4,
    )
    row = next(row for row in study.models if row["label"] == "MLP-3")
    assert row["published"]["metrics"] == {"hr@10": 0.671, "ndcg@10": 0.399}
    assert row["settings"]["layers"] == [64, 32, 16, 8]
    assert "0.671 / 0.399" in (tmp_path / "r.html").read_text(encoding="utf-8")

    study = reproduce("ncf", "epochs", data="ml-1m-ncf", settings=QUICK, min_rating=2).studies["epochs"]
    assert not any(row["published"] for row in study.models)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"epochs": 1}, "Not comparable with the paper's figures: the recipes were changed by epochs=1."),
        ({"epochs": "20", "layers": "8-4"}, "The figures are comparable"),  # the preset's, and the study's
    ],
)
def test_figures_are_comparable_only_if_no_setting_changes_the_recipe(
    stand_in, monkeypatch, settings, expected
):
    (study,) = (study for study in PAPERS["ncf"].studies if study.name == "depth")
    monkeypatch.setitem(PAPERS, "ncf", replace(PAPERS["ncf"], studies=(replace(study, runs=study.runs[:1]),)))
    result = reproduce("ncf", "depth", preset="paper", settings=settings)
    assert expected in result.findings["depth"]
    assert any("Changed" in note for note in result.notes) == expected.startswith("Not")


def test_the_advice_on_a_tie_names_only_options_of_reproduce():
    advice = reproduce("ncf", "embeddings", data=clubs(18), settings=QUICK).studies["embeddings"].advice
    assert advice.endswith("repeat with another seed, or run the study on another log with data.")


def test_compare_uses_an_official_test_part_unless_told_to_split(stand_in):
    official = neuralcf.compare("ml-1m-ncf", "popular").data
    assert (official["test_source"], official["by"], official["test"]["events"]) == ("official", "last", 60)
    assert "not the official" in neuralcf.compare("ml-1m-ncf", "popular", by="random").data["description"]


def test_studies_share_runs_and_their_count_comes_first(caplog):
    with caplog.at_level(logging.INFO, "neuralcf"):
        result = reproduce("ngcf", ["sparsity", "embeddings"], data=clubs(), settings=QUICK, cache=False)
    assert re.search(r"(?s)our quick recipes.*6 to train\..*popular: training", caplog.text)
    first, second = result.studies.values()
    assert not any(row["reused"] for row in first.models) and all(row["reused"] for row in second.models)
    assert (first.metric, first.evaluation["protocol"], first.data["by"]) == ("recall@20", "full", "random")


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("name", ["main", "sparsity", "epochs", "embeddings"])
def test_ngcf_meets_mf_under_the_same_loss_and_negatives(name, preset):
    (study,), data = (study for study in PAPERS["ngcf"].studies if study.name == name), neuralcf.read(clubs())
    settings = {}
    for run in complete_configs(study.runs, "ranking", preset, {}):
        model = run.build()
        settings[run.label] = resolve_scorer(model.scorer_class, model.requested, data).settings
    for loss, suffix in (("bpr", ""), ("softmax", " loss=softmax")):
        mf, ngcf = settings[f"mf{suffix}"], settings[f"ngcf{suffix}"]
        assert (mf.depth, ngcf.depth, mf.loss, ngcf.loss) == (0, 3, loss, loss)
        assert (mf.sampler, mf.negatives, mf.logq) == (ngcf.sampler, ngcf.negatives, ngcf.logq)
    assert settings["bpr"].negatives == settings["ngcf"].negatives < settings["ngcf loss=softmax"].negatives


def test_the_paper_preset_says_which_models_lack_it():
    result = reproduce("ncf", "interactions", data=clubs(), preset="paper", settings=QUICK | {"pretrain": 0})
    assert "No paper preset exists for convncf, so our defaults apply." in result.notes
    gmf = next(row for row in result.studies["interactions"].models if row["model"] == "gmf")
    assert (gmf["settings"]["learning_rate"], gmf["settings"]["factors"]) == (0.001, 32)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"paper": "bert"}, "Choose from: ncf, ngcf"),
        ({"study": "factor"}, "Did you mean 'factors'"),
        ({"preset": "fast"}, "Unknown preset"),
        ({"paper": "ngcf", "preset": "softmax"}, "Unknown preset"),
        ({"settings": {"depth": 2}}, "Unknown setting"),
        ({"data": None, "sep": ";"}, "describe data"),
    ],
)
def test_bad_input_is_refused_before_any_reading(options, expected):
    with pytest.raises(NeuralCFError, match=expected):
        reproduce(**{"paper": "ncf", "data": "absent.csv"} | options)


def test_the_jaccard_example(capsys):
    found = runpy.run_path(str(ROOT / "examples" / "jaccard.py"))
    similar = found["jaccard"][[1, 0, 0, 3, 3, 3], [2, 1, 2, 0, 2, 1]]
    assert similar == pytest.approx([2 / 3, 1 / 2, 2 / 5, 3 / 5, 2 / 5, 1 / 5])
    assert found["three_right"].any() and not found["all_right"].any()
    assert "With 4 factors, the worst cosine is off by 0.00" in capsys.readouterr().out
