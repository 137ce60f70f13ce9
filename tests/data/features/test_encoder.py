import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuralcf.data.attributes import Attribute, Attributes
from neuralcf.data.features.encoder import KNOTS, Encoder

pytestmark = pytest.mark.filterwarnings("error")


def table(**columns):
    """Columns whose names tell their kinds: `number`, `list`, or anything else for categories."""
    made = {
        name: Attribute("number", np.array(cells, dtype=np.float32))
        if name == "number"
        else Attribute.of_labels("list" if name == "list" else "category", cells)
        for name, cells in columns.items()
    }
    return Attributes(made, len(next(iter(columns.values()))))


TRAINING = table(
    sky=["sun", "sun", "rain", "rain", "hail"],
    list=["a|b", "a", "b|c", "", "a|b"],
    number=[0, 10, 10, 20, np.nan],
)


def test_each_kind_by_hand():
    encoder = Encoder.fit(TRAINING)
    assert (encoder.size, encoder.columns) == (
        7,
        {"sky": slice(0, 2), "list": slice(2, 4), "number": slice(4, 7)},
    )
    asked = table(number=[2.5, 99, -1, np.nan], SKY=["sun", "hail", "fog", ""], list=["a|b", "b|c", "z", ""])
    weights = encoder.encode(asked)
    assert (weights.dtype, weights.format, weights.nnz) == (np.float32, "csr", 8)
    expected = [
        [0, 1, 0.5**0.5, 0.5**0.5, 0.75, 0.25, 0],
        [0, 0, 0, 1, 0, 0, 1],
        [0, 0, 0, 0, 1, 0, 0],
        [0] * 7,
    ]
    assert weights.toarray() == pytest.approx(np.array(expected))


def test_absent_columns_and_no_rows():
    encoder = Encoder.fit(TRAINING)
    assert encoder.encode(table(other=["sun"])).toarray().tolist() == [[0] * 7]
    assert encoder.encode(TRAINING.take(slice(0))).shape == (0, 7)
    for nothing in (Attributes({}, 3), TRAINING.take(slice(0)), table(number=[np.nan], url=["x"])):
        empty = Encoder.from_tensors("e", Encoder.fit(nothing).to_tensors("e"))
        assert empty.encode(TRAINING).shape == (5, 0)


def test_rows_without_events_teach_nothing_and_many_events_are_one_row():
    encoder = Encoder.fit(TRAINING, counts=np.array([1, 5, 900, 0, 0]))
    assert [part.stop - part.start for part in encoder.columns.values()] == [1, 2, 2]


def test_a_column_that_was_read_as_another_kind():
    assert Encoder.fit(table(number=[1, 3])).encode(
        Attributes({"number": Attribute.of_labels("category", ["2", "x", ""])}, 3)
    ).toarray().tolist() == [[0.5, 0.5], [0, 0], [0, 0]]
    numbers = Attributes({"store": table(number=[7, 8, np.nan]).columns["number"]}, 3)
    assert Encoder.fit(table(store=["7", "7"])).encode(numbers).toarray().tolist() == [[1], [0], [0]]


def test_a_common_value_leaves_knots_for_the_rest():
    assert Encoder.fit(table(number=[0] * 1000 + list(range(50)))).size == KNOTS


@given(st.lists(st.floats(width=32, allow_infinity=False, allow_nan=False), min_size=1, max_size=60))
def test_weights_give_the_number_back(numbers):
    column = table(number=numbers)
    encoder = Encoder.fit(column)
    weights, knots = encoder.encode(column), encoder.to_tensors("e")["e.0"].astype(np.float64)
    assert encoder.size <= KNOTS and (weights.data > 0).all() and np.diff(weights.indptr).max() <= 2
    assert weights.sum(axis=1) == pytest.approx(1)
    assert weights @ knots == pytest.approx(numbers, abs=1e-6 * np.abs(knots).max())


@given(st.lists(st.sets(st.sampled_from("abcdé")), min_size=1))
def test_lists_match_a_plain_count(lists):
    column = table(list=["|".join(sorted(members)) for members in lists])
    tokens = [name for name in "abcdé" if sum(name in members for members in lists) > 1]
    expected = [[(name in row) / max(len(row & {*tokens}), 1) ** 0.5 for name in tokens] for row in lists]
    encoder = Encoder.from_tensors("e", Encoder.fit(column).to_tensors("e"))
    assert encoder.encode(column).toarray() == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t["e.2"].fill(1),
        lambda t: t["e.2"].put(2, np.inf),
        lambda t: t.update({"e.2": t["e.2"].astype(np.float64)}),
        lambda t: t["e.1.utf8"].fill(97),
        lambda t: t["e.kinds.utf8"].fill(97),
        lambda t: t["e.0.offsets"].put(1, 10**9),
        lambda t: t.pop("e.0.utf8"),
    ],
)
def test_damaged_tensors_are_refused(change):
    tensors = {name: array.copy() for name, array in Encoder.fit(TRAINING).to_tensors("e").items()}
    change(tensors)
    with pytest.raises(ValueError):
        Encoder.from_tensors("e", tensors)
