"""Filters compare the cells of an item table as they were written."""

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.data.catalog import Catalog
from neuralcf.recommender.item_table import ItemTable

IDS = [*"abcdef"]
LOG = pd.DataFrame({"user": [1, 1, 2, 2, 3, 3], "item": IDS})
ITEMS = pd.DataFrame(
    {
        "item": IDS,
        "published": [f"2024-03-10 06:00:0{second}" for second in range(6)],
        "price": [f"1677721{digit}.01" for digit in range(4, 10)],
        "serial": [f"1234567890123456789{digit}" for digit in range(6)],
        "is_hidden": ["false", "TRUE", "false", "true", "false", ""],
        "in_stock": [1, 0, 1, 0, 1, 1],
        "subjects": [
            "maths; one",
            "history; two; three",
            "maths; four",
            "history; five",
            "art; six",
            "history",
        ],
        "tags": ["red, one", "blue, two, three", "red, four", "blue, five", "red, six", "blue"],
        "author": ["Li, Jo", "Li, Al", "Wu, Bo", "Wu, Cy", "Ng, Di", "Ng, Ed"],
    }
)


def matching(data, condition):
    return "".join(data.items.ids[ItemTable(data.catalog, data.schema.item_features).matching(condition)])


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.ncf"
    neuralcf.train(LOG, "popular", item_features=ITEMS).save(path)
    return neuralcf.load(path).fitted.data


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ("published>2024-03-10 06:00:03", "ef"),
        ("published=2024-03-10 06:00:01", "b"),
        ("price<=16777216.01", "abc"),
        ("price=16777217.01", "d"),
        ("serial=12345678901234567892", "c"),
        ("is_hidden!=1", "ace"),
        ("is_hidden=yes", "bd"),
        ("in_stock=true", "acef"),
        ("subjects=history", "bdf"),
        ("subjects!=history", "ace"),
        ("subjects=maths; one", "a"),
        ("tags=blue", "bdf"),
        ("author=Li, Jo", "a"),
        ("author=Li", ""),
    ],
)
def test_a_filter_reads_the_cells_as_they_were_written(reloaded, condition, items):
    assert matching(reloaded, condition) == items


def test_a_later_table_is_exact_too(reloaded):
    later = neuralcf.read(LOG, item_features=ITEMS.assign(price=ITEMS["price"].to_numpy()[::-1]))
    merged = reloaded.catalog.extended(later.catalog)
    assert np.flatnonzero(ItemTable(merged, {}).matching("price=16777217.01")).tolist() == [2]


def test_a_catalogue_with_only_float32_numbers_filters_and_is_stored_as_it_was():
    items = ITEMS[["item"]].assign(price=[4.99, 5, 6, 7, 8, 9], sold=[f"202{n}-03-10" for n in range(6)])
    data = neuralcf.read(LOG, item_features=items)
    tensors = {name: array for name, array in data.catalog.to_tensors().items() if "exact" not in name}
    catalog = Catalog.from_tensors(tensors)
    table = ItemTable(catalog, data.schema.item_features)
    assert np.flatnonzero(table.matching("price=4.99")).tolist() == [0]
    assert np.flatnonzero(table.matching("sold>=2024-03-10")).tolist() == [4, 5]
    assert catalog.to_tensors().keys() == tensors.keys()


@pytest.mark.parametrize(
    "names",
    ["nombre descripcion", "Artikelname Beschreibung", "nom_du_produit description", "상품명 상품설명"],
)
def test_titles_and_text_in_other_languages(names):
    title, text = names.split()
    items = pd.DataFrame({"item": IDS, text: "A mug of clay", title: [f"Mug {id_}" for id_ in IDS]})
    catalog = neuralcf.read(LOG, item_features=items).catalog
    assert (catalog.titles[0], catalog.descriptions[0], catalog.features) == ("Mug a", "A mug of clay", None)
