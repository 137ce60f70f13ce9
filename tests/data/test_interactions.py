import pkgutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import neuralcf.data
from neuralcf.data.interactions import Interactions
from neuralcf.data.tensors import pack
from neuralcf.io.read import read


@pytest.fixture(scope="module")
def data():
    log = {"user": [*"uuv"], "item": [*"abb"], "time": [10**9, 10**9 + 5, 10**9 + 9], "rating": [1, 4, 5]}
    return read(
        pd.DataFrame(log | {"sky": ["sun", "rain", "sun"]}),
        context_col="sky",
        all_likes=True,
        item_features=pd.DataFrame({"item": [*"ac"], "title": [*"AC"], "price": [1.5, 2.5]}),
        user_features=pd.DataFrame({"user": ["v"], "city": ["Oslo"]}),
    )


def test_the_digest_is_the_one_that_release_1_gives(data):
    assert data.digest == "4eebb76563ee3f26a34f81a4e54676d9a2f555d008fac451161b1031012f9e2d"
    assert data.titled(np.array([*"XYZ"], dtype=object)).digest == data.digest


def test_tensors_round_trip(data):
    again = Interactions.from_tensors(data.to_tensors() | {"model.weights": np.ones(2)}, data.schema)
    np.testing.assert_equal(again.to_tensors(), data.to_tensors())
    assert again.to_frame(features=True).equals(data.to_frame(features=True))


@pytest.mark.parametrize(
    "changes",
    [
        {"events.user": None},
        {"events.user": np.int32([0, 0, 2])},
        {"events.item": np.int32([0, -1, 1])},
        {"events.item": np.int64([0, 1, 1])},
        {"events.rating": np.float32([1, 2])},
        {"events.time": np.int64([0, 1, 2**62])},
        {"events.clock": np.int16([0, 1, 2])},
        {"events.time": None, "events.clock": np.int16([0, 1, 7 * 24 * 60])},
        {"context.names.offsets": None},
        {"item_features.names.offsets": None},
        pack("users", ["u", "u"]),
        pack("titles", ["A"]),
    ],
    ids=", ".join,
)
def test_unsound_tensors_are_refused(data, changes):
    tensors = {name: array for name, array in (data.to_tensors() | changes).items() if array is not None}
    with pytest.raises(ValueError, match="missing or damaged"):
        Interactions.from_tensors(tensors, data.schema)


def test_an_unknown_time_zone_is_refused(data):
    with pytest.raises(ValueError, match="time zone"):
        Interactions.from_tensors(data.to_tensors(), data.with_schema(timezone="Mars").schema)


def test_other_ratings_share_the_matrices_but_not_the_digest(data):
    matrix, by_item, digest = data.matrix, data.by_item, data.digest
    other = data.with_ratings(np.float32([5, 1, 1]))
    assert other.matrix is matrix and other.by_item is by_item and other.digest != digest
    assert (other.rating.tolist(), data.rating.tolist()) == ([5, 1, 1], [1, 4, 5])
    with pytest.raises(ValueError, match="3 events"):
        data.with_ratings(np.float32([1]))


def test_with_a_minimum_rating_other_ratings_give_other_matrices(data):
    picky = data.with_schema(min_rating=4)
    assert (picky.matrix.nnz, picky.with_ratings(np.float32([5, 1, 1])).matrix.nnz) == (2, 1)


def test_the_package_is_cheap_to_import():
    modules = {module.name for module in pkgutil.walk_packages(neuralcf.data.__path__, "neuralcf.data.")}
    heavy = {"duckdb", "pooch", "pandas", "pyarrow.compute", "numba", "torch"}
    code = f"import sys, {', '.join(modules)}; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
