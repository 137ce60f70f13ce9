import numpy as np
import pytest
from reading_aids import values

from neuralcf.data.attributes import Attribute, Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.vocabulary import Vocabulary


def catalog_of(ids, titles=None, **columns):
    """A catalogue of one-letter ids. A column is a string of one-letter categories, or a list of numbers."""
    attributes = {
        name: Attribute.of_labels("category", [label.strip() for label in cells])
        if isinstance(cells, str)
        else Attribute("number", np.float32(cells))
        for name, cells in columns.items()
    }
    return Catalog(
        Vocabulary([*ids]),
        None if titles is None else np.array(titles, dtype=object),
        Attributes(attributes, len(ids)) if attributes else None,
    )


SHOP = catalog_of("bdf", ["Big", "", "Fig"], shelf="x y", price=[1, np.nan, 3])


def test_a_subset_keeps_each_items_title_and_features():
    subset = SHOP.take(np.array([2, 1]))
    assert (list(subset.ids.ids), list(subset.titles)) == (["f", "d"], ["Fig", ""])
    assert values(subset.features, "price") == [3, None]
    assert subset.has_features.tolist() == [True, False]
    assert repr(subset) == "<Catalog: 2 items with titles, shelf, price>"


def test_a_newer_catalogue_adds_items_at_the_end_and_erases_nothing():
    newer = catalog_of("abf", ["Ant", "", "Date"], Shelf="z z", price=[5, 2, np.nan], unused=[1, 2, 3])
    both = SHOP.extended(newer)
    assert (list(both.ids.ids), list(both.titles)) == ([*"bdfa"], ["Big", "", "Date", "Ant"])
    assert both.features.names == ("shelf", "price")
    assert values(both.features, "shelf") == ["x", None, "z", "z"]
    assert values(both.features, "price") == [2, None, 3, 5]
    assert (list(SHOP.titles), values(SHOP.features, "price")) == (["Big", "", "Fig"], [1, None, 3])


def test_an_item_table_with_features_adds_its_items_and_replaces_the_old_columns():
    joined = SHOP.joined(catalog_of("dba", ["Dune", "Other", "Ant"], year=[1984, 1988, 1998]))
    assert (list(joined.ids.ids), list(joined.titles)) == ([*"abdf"], ["Ant", "Big", "Dune", "Fig"])
    assert joined.features.names == ("year",)
    assert values(joined.features, "year") == [1998, 1988, 1984, None]


def test_an_item_table_of_titles_adds_no_items():
    joined = SHOP.joined(catalog_of("da", ["Dune", "Ant"]))
    assert (joined.ids, list(joined.titles)) == (SHOP.ids, ["Big", "Dune", "Fig"])
    assert joined.features is SHOP.features


@pytest.mark.parametrize("catalog", [SHOP, catalog_of("ab")], ids=repr)
def test_tensors_round_trip(catalog):
    tensors = catalog.to_tensors()
    np.testing.assert_equal(Catalog.from_tensors(tensors).to_tensors(), tensors)
