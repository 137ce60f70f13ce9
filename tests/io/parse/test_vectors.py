"""Columns of float vectors in an item table."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reading_aids import saved, values

import neuralcf
from neuralcf.core.errors import NeuralCFError, NeuralCFWarning
from neuralcf.data.interactions import Interactions
from neuralcf.data.merging import extended
from neuralcf.data.splits import split
from neuralcf.io.read import read, read_for_model

pytestmark = pytest.mark.filterwarnings("error")

LOG = pd.DataFrame({"user": [*"uuvv"], "item": [*"abbc"], "time": [1, 2, 3, 4]})
IDS = [*"abcd"]
CELLS = [[0.5, -1.0, 2e-5], None, [1.0, 0.25, 0.0], [3.0, 2.0, 1.0]]
EXPECTED = np.array([cell or [0, 0, 0] for cell in CELLS], np.float32)


def table(cells, convert=list):
    return pd.DataFrame({"item": IDS, "vector": [cell and convert(cell) for cell in cells]})


def written(path, writer, frame, **options):
    getattr(frame, writer)(path, **options)
    return path


FORMS = {
    "lists": lambda _: table(CELLS),
    "tuples": lambda _: table(CELLS, tuple),
    "arrays": lambda _: table(CELLS, np.float32),
    "fixed size": lambda _: pa.table({"item": IDS, "vector": pa.array(CELLS, pa.list_(pa.float32(), 3))}),
    "json text": lambda _: table(CELLS, json.dumps),
    "csv": lambda folder: written(folder / "i.csv", "to_csv", table(CELLS), index=False),
    "csv of arrays": lambda folder: written(folder / "i.csv", "to_csv", table(CELLS, np.array), index=False),
    "parquet": lambda folder: written(folder / "i.parquet", "to_parquet", table(CELLS)),
    "jsonl": lambda folder: written(
        folder / "i.jsonl", "to_json", table(CELLS), orient="records", lines=True
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(tmp_path, form):
    data = read(LOG, item_features=FORMS[form](tmp_path))
    assert data.item_features is None and data.catalog.vectors.dtype == np.float32
    np.testing.assert_array_equal(data.catalog.vectors, EXPECTED)
    assert data.catalog.has_content.tolist() == [True, False, True, True]


@pytest.mark.parametrize("convert", [list, str])
def test_a_vector_of_another_length_is_named(convert):
    with pytest.raises(NeuralCFError, match=r"row 2, column 'vector'.* length is 2.* others is 3"):
        read(LOG, item_features=table([CELLS[0], [0.7, 0.8], *CELLS[2:]], convert))


@pytest.mark.parametrize("convert", [list, str, json.dumps])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e300, None])
def test_a_vector_with_a_bad_number_is_unknown(convert, value):
    with pytest.warns(NeuralCFWarning, match="1 vector with a number that is missing"):
        data = read(LOG, item_features=table([CELLS[0], [0.5, value, 1.0], *CELLS[2:]], convert))
    np.testing.assert_array_equal(data.catalog.vectors, EXPECTED)


@pytest.mark.parametrize("cell, cause", [("[0.1 ... 0.3]", "cut short"), ("[0.1, x, 0.3]", "not a vector")])
def test_text_that_is_no_vector_is_named(tmp_path, cell, cause):
    items = saved(tmp_path, f'item,vector\na,"[0.1, 0.2, 0.3]"\nb,"{cell}"\nc,"[0.4, 0.5, 0.6]"\n')
    with pytest.raises(NeuralCFError, match=f"line 3.*{cause}"):
        read(LOG, item_features=items)


@pytest.mark.parametrize("convert", [list, str])
def test_lists_of_codes_and_of_sizes_stay_categories(convert):
    sizes = read(LOG, item_features=table([[7.5, 8.0], [7.5], [7.5, 8.0, 8.5], [8.0]], convert))
    assert values(sizes.item_features, "vector") == ["7.5|8", "7.5", "7.5|8|8.5", "8"]
    codes = read(LOG, item_features=table([[1, 2], [2, 3], [1, 3], [1, 2]], convert))
    assert values(codes.item_features, "vector")[0] == "1|2" and codes.catalog.vectors is None


def test_several_columns_weigh_the_same():
    items = pd.DataFrame({"item": [*"ab"], "text": [[3.0, 4.0], None], "image": [[0.0, 0.1], [9.0, 0.0]]})
    vectors = read(LOG, item_features=items).catalog.vectors
    np.testing.assert_allclose(vectors, [[0.6, 0.8, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]])


def test_a_users_vectors_are_passed_over_aloud():
    users = pd.DataFrame({"user": [*"uv"], "age": [30, 41], "vector": CELLS[2:]})
    with pytest.warns(NeuralCFWarning, match="only items can have vectors"):
        assert read(LOG, user_features=users).user_features.names == ("age",)


def test_vectors_survive_a_split_a_merge_and_a_file():
    data = read(LOG, item_features=table(CELLS))
    assert split(data, "time", 0.25)[0].items.ids.tolist() == IDS
    assert data.digest != read(LOG, item_features=table(CELLS, lambda cell: cell[::-1])).digest
    newer = pd.DataFrame({"item": [*"abe"], "vector": [None, [1.5] * 3, [2.5] * 3]})
    merged = extended(data, read_for_model(LOG, data.schema, item_features=newer))
    loaded = Interactions.from_tensors(merged.to_tensors(), merged.schema)
    assert loaded.catalog.vectors[:, 0].tolist() == [0.5, 1.5, 1, 3, 2.5]
    with pytest.raises(NeuralCFError, match="have 2 numbers each, and the model's have 3"):
        extended(data, read_for_model(LOG, data.schema, item_features=table(CELLS, lambda cell: cell[:2])))


@pytest.mark.parametrize("damaged", [EXPECTED[:3], EXPECTED[:, 0], EXPECTED * np.nan, EXPECTED.astype(float)])
def test_damaged_vectors_are_refused(damaged):
    data = read(LOG, item_features=table(CELLS))
    with pytest.raises(ValueError, match="item_vectors"):
        Interactions.from_tensors(data.to_tensors() | {"item_vectors": damaged}, data.schema)


def test_a_model_that_cannot_use_vectors_drops_the_items_known_by_them_alone(tmp_path):
    with pytest.warns(NeuralCFWarning, match="popular does not use the items' text or vectors"):
        model = neuralcf.train(LOG, model="popular", item_features=table(CELLS), validation=False)
    model.update(LOG, item_features=table(CELLS))
    model.save(tmp_path / "m.ncf")
    np.testing.assert_array_equal(neuralcf.load(tmp_path / "m.ncf").fitted.data.catalog.vectors, EXPECTED[:3])


def test_vectors_are_found_after_many_rows_with_none():
    items = pd.DataFrame({"item": [*map(str, range(300)), "a"], "vector": ["null"] * 300 + ["[0.5, 0.25]"]})
    catalog = read(LOG, item_features=items).catalog
    assert catalog.ids.ids[catalog.has_vector].tolist() == ["a"]
