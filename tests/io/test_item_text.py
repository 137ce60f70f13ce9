"""Titles, descriptions and named columns of text."""

import pandas as pd
import pyarrow as pa
import pytest

import neuralcf
from neuralcf.core.errors import NeuralCFError
from neuralcf.data.merging import extended
from neuralcf.data.splits import split
from neuralcf.experiments.auto import default_network
from neuralcf.io.read import read, read_for_model
from neuralcf.models.popularity import PopularScorer
from neuralcf.recommender.update import merge_log, read_changes

pytestmark = pytest.mark.filterwarnings("error")

LOG = pd.DataFrame({"user": [*"uuvv"], "item": [*"abbc"]})
ITEMS = pd.DataFrame(
    {"item": [*"dab"], "title": ["Dune", "Amélie", ""], "description": ["Sand", None, "Toys"]}
)


def test_descriptions_are_kept_and_change_neither_the_items_nor_the_digest():
    data = read(LOG, item_features=ITEMS)
    assert data.catalog.descriptions.tolist() == ["", "Toys", ""]
    assert data.catalog.has_text.tolist() == [True, True, False]
    assert data.digest == read(LOG).digest and default_network(data) == "neumf"
    assert data.catalog.text_digest != read(LOG, item_features=ITEMS[["item", "title"]]).catalog.text_digest


def test_a_named_column_adds_items_which_survive_filters_and_splits():
    data = read(LOG, item_features=ITEMS, text_col="Title")
    assert data.titles.tolist() == ["Amélie", "", "", "Dune"] and data.catalog.descriptions is None
    assert default_network(data) == "neumf"
    assert "d" in split(data, "last")[0].items and "d" not in split(data, "last")[1].items
    assert read(data, min_item_count=2).items.ids.tolist() == [*"abd"]
    assert read(read(LOG), item_features=ITEMS, text_col="title").digest == data.digest


def test_named_columns_are_text_and_not_categories():
    items = pa.table({"item": [*"ab"], "blurb": ["Fun", "n/a"], "tags": [["x", "y"], []], "year": [1, 2]})
    data = read(LOG, item_features=items, text_col=["blurb", "tags"])
    assert data.catalog.descriptions.tolist() == ["Fun\nx y", "", ""]
    assert data.item_features.names == ("year",)
    from_pandas = read(LOG, item_features=items.to_pandas(), text_col="tags")
    assert from_pandas.catalog.has_text.tolist() == [True, False, False]


def test_the_log_itself_can_have_the_text():
    log = pd.DataFrame({"user": [*"uvwu"], "item": [*"aaab"], "about": ["cup", "mug", "mug", ""]})
    data = read(log, text_col="about")
    assert data.catalog.descriptions.tolist() == ["mug", ""]
    assert read_for_model(log, data.schema).catalog.descriptions.tolist() == ["mug", ""]


@pytest.mark.parametrize("options", [{}, {"item_features": ITEMS}])
def test_an_unknown_column_is_refused(options):
    with pytest.raises(NeuralCFError, match="no column 'blurb' for text_col"):
        read(LOG, text_col="blurb", **options)


def test_a_later_table_is_read_with_the_models_text_columns():
    data = read(LOG, item_features=ITEMS.rename(columns={"description": "blurb"}), text_col="blurb")
    newer = pd.DataFrame({"item": [*"abe"], "blurb": ["Paris", "", "Aliens"]})
    merged = extended(data, read_for_model(LOG, data.schema, item_features=newer).compact())
    assert merged.catalog.descriptions.tolist() == ["Paris", "Toys", "", "Sand", "Aliens"]


def test_text_survives_a_file_and_forgetting(tmp_path):
    model = neuralcf.train(LOG, model="popular", item_features=ITEMS, validation=False)
    model.update(forget_user="v")
    model.save(tmp_path / "m.ncf")
    assert neuralcf.load(tmp_path / "m.ncf").fitted.data.catalog.descriptions.tolist() == ["", "Toys"]


@pytest.mark.parametrize("uses_content", [False, True])
def test_new_text_is_something_to_learn_only_for_a_scorer_of_text(monkeypatch, uses_content):
    model = neuralcf.train(LOG, model="popular", item_features=ITEMS, validation=False).fitted
    monkeypatch.setattr(type(model.algorithm), "uses_content", uses_content)
    assert not merge_log(model, read_changes(model, LOG, None, 1, {"item_features": ITEMS}, ())).changed
    assert (
        merge_log(
            model, read_changes(model, LOG, None, 1, {"item_features": ITEMS.assign(title="New")}, ())
        ).changed
        == uses_content
    )


def test_a_scorer_of_text_takes_a_new_item_that_has_only_a_title(monkeypatch):
    monkeypatch.setattr(PopularScorer, "uses_content", True)
    model = neuralcf.train(LOG, model="popular", item_features=ITEMS, text_col="title", validation=False)
    newer = pd.DataFrame({"item": [*"ae"], "title": ["", "E.T."]})
    assert model.update(LOG, item_features=newer).fitted.data.titles.tolist() == [
        "Amélie",
        "",
        "",
        "Dune",
        "E.T.",
    ]
