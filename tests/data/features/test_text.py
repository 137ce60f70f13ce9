"""TF-IDF vectors of the items' text."""

import numpy as np
import pytest

from neuralcf.data.attributes import Attribute, Attributes
from neuralcf.data.catalog import Catalog
from neuralcf.data.features.text import item_tfidf
from neuralcf.data.vocabulary import Vocabulary


def cosines(titles, descriptions=None, features=None):
    ids = Vocabulary([str(number) for number in range(len(titles))])
    descriptions = descriptions and np.array(descriptions, object)
    weights = item_tfidf(Catalog(ids, np.array(titles, object), features, descriptions))
    assert weights.dtype == np.float32 and weights.has_canonical_format
    return (weights @ weights.T).toarray()


def test_the_weights_are_sublinear_counts_times_smoothed_idf():
    shared, rare = 1 + np.log(4 / 3), 1 + np.log(4 / 2)
    red = (1 + np.log(2)) * shared
    expected = red * shared / np.hypot(red, rare) / np.hypot(shared, rare)
    found = cosines(["red red mug", "red lamp", "chair"])
    np.testing.assert_allclose(found, [[1, expected, 0], [expected, 1, 0], [0, 0, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    "titles",
    [
        ["Red MUG, large", "mug (blue)", "lamp"],
        ["사과를 깎는 칼", "맛있는사과", "운동화"],
        ["책을", "책이", "공책상자"],
        ["红色陶瓷杯子", "蓝色玻璃杯", "台灯"],
        ["赤いマグカップ", "カップ麺", "ランプ"],
        ["iPhone15手机壳", "IPHONE15 case", "台灯"],
        ["แก้วกาแฟสีแดง", "กาแฟดำ", "โคมไฟ"],
        ["लाल किताब", "किताब", "कुरसी"],
        ["Красная КРУЖКА", "кружка", "лампа"],
        ["cafe\u0301 noir", "\uff43af\u00e9", "lamp"],
        ["<b>mug</b> &amp; cup", "mug", "<b>lamp</b> &amp; shade"],
    ],
)
def test_titles_that_share_a_word_are_alike_in_any_script(titles):
    found = cosines(titles)
    assert found[0, 1] > 0.03 and found[0, 2] == 0


def test_an_item_with_no_terms_has_an_empty_row():
    assert cosines(["", " - ", "mug"]).diagonal().tolist() == [0, 0, 1]
    assert item_tfidf(Catalog(Vocabulary(["a", "b"]))).nnz == 0


def test_a_long_description_does_not_drown_the_title():
    long = " ".join(f"w{number}" for number in range(200))
    found = cosines(["mug", "mug", "w7"], [long, "", ""])
    assert found[0, 1] == pytest.approx(0.5**0.5) and 0 < found[0, 2] < 0.1


def test_categories_are_terms_and_numbers_are_not():
    columns = {
        "genres": Attribute.of_labels("list", ["a|b", "b|c", "d"]),
        "price": Attribute("number", np.ones(3, np.float32)),
    }
    found = cosines(["x", "y", "b"], features=Attributes(columns, 3))
    assert found[0, 1] > 0 and found[0, 2] == 0
