"""Filters compare the cells of an item table as they were written."""

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf.core.errors import NeuralCFError, collect_notices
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
        "Look and Feel": ["Rock and Roll", "Rock and Roll", "Love and E=mc2", "JAZZ", "Jazz", "Jazz"],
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
        ("price>16777215.01 and price<16777218", "cd"),
        ("price>16777215.01 AND <16777218", "cd"),
        ("16777215.01<price<16777218", "cd"),
        ("tags=red, and 16,777,215<price<=16777216.01", "c"),
        ("author=Li, Jo, in_stock=1", "a"),
        ("subjects=history; two; three; in_stock=0", "b"),
        ("tags=red && in_stock=1 & published>2024-03-10 06:00:03", "e"),
        ("tags=two or tags=red and subjects=art", "be"),
        ("tags=two || tags=red; subjects=art", "e"),
        ("Look and Feel=Rock and Roll", "ab"),
        ("tags=red and look and feel=rock and roll and in_stock=1", "a"),
        ("look and feel=Love and E=mc2", "c"),
        ("look and feel='Love and E=mc2'|Jazz and in_stock=0", "d"),
    ],
)
def test_a_filter_reads_the_cells_as_they_were_written(reloaded, condition, items):
    with collect_notices() as notices:
        assert matching(reloaded, condition) == items
    assert not notices


@pytest.mark.parametrize(
    ("condition", "items", "advice"),
    [
        ("subjects=histry", "", "No item has 'histry' in the column 'subjects'. Did you mean 'history'?"),
        ("subjects=art|histry", "e", "Did you mean 'history'?"),
        ("subjects!=histry", "abcdef", "Did you mean 'history'?"),
        ("look and feel=rock", "", "Did you mean 'Rock and Roll'?"),
        ("tags=red or blue", "", "For any of those values, write red|blue."),
        ("tags=red price>1", "", "Join several comparisons with 'and'."),
        ("author=Li", "", "Its commonest values are 'Li, Al', 'Li, Jo', 'Ng, Di', 'Ng, Ed', 'Wu, Bo'."),
        ("price<5", "", "The values of 'price' run from 16777214.01 to 16777219.01."),
        ("published<2020-01-01", "", "run from 2024-03-10 06:00:00 to 2024-03-10 06:00:05."),
        ("tags=red and tags=blue", "", "No item meets the filter, so there is nothing to list."),
    ],
)
def test_a_value_that_no_item_has_gets_advice_each_time(reloaded, condition, items, advice):
    table = ItemTable(reloaded.catalog, reloaded.schema.item_features)
    with collect_notices() as notices:
        assert "".join(reloaded.items.ids[table.matching(condition)]) == items
        table.matching(condition)
        table.log_factors(f"{condition}:2")
    assert len(notices) == 3 and notices[0] == notices[1] and notices[0].endswith(advice)
    assert notices[2].endswith(advice) or "filter" in advice


@pytest.mark.parametrize(
    ("condition", "remedy"),
    [
        ("tags=red and prize<5", "Unknown column 'prize' in filter. Did you mean 'price'"),
        ("price<5 price>1", "Join several comparisons with 'and'"),
        ("price between 1 and 5", "Join several comparisons with 'and'"),
        ("price<5 and", "with a number, such as 5"),
        ("tags=red and price<", "and a value"),
        ("(tags=red or tags=blue) and in_stock=1", "Use a semicolon"),
        (" or ".join(["tags=red"] * 21), "more than 20 comparisons"),
    ],
)
def test_a_bad_condition_is_refused_with_its_remedy(reloaded, condition, remedy):
    with pytest.raises(NeuralCFError, match=remedy):
        matching(reloaded, condition)


def test_cells_keep_their_digits_and_their_commonest_spelling_which_no_model_learns(reloaded):
    cells = ItemTable(reloaded.catalog, reloaded.schema.item_features).cells(3)
    assert (cells["price"], cells["published"]) == ("16777217.01", "2024-03-10 06:00:03")
    assert (cells["Look and Feel"], cells["author"], cells["tags"]) == ("Jazz", "Wu, Cy", "blue, five")
    shouted = ITEMS.assign(author=ITEMS["author"].str.upper())
    assert neuralcf.read(LOG, item_features=shouted).digest == neuralcf.read(LOG, item_features=ITEMS).digest
    authors = reloaded.item_features.columns["author"]
    assert authors.take(np.array([3])).without_unused_labels().spellings == {"wu, cy": "Wu, Cy"}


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
