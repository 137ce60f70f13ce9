"""Ids that mean nobody are left out, and damaged ones are refused."""

import shutil

import pandas as pd
import pytest
from promises import RELEASED

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning, read
from neuralcf.data.tensors import pack, unpack
from neuralcf.io.read import read_for_model
from neuralcf.recommender.storage import file

pytestmark = pytest.mark.filterwarnings("error::neuralcf.NeuralCFWarning")
LOG = pd.DataFrame(
    {"user": [str(100 + n // 3) for n in range(36)], "item": [str(n % 7 + 1) for n in range(36)]}
)
PLACEHOLDERS = ["NA", "n/a", "NULL", "Null", "\\N", "NaN", "None", "undefined", "(not set)"]
FOODS = ["Tea", "Jam", "Rye", "Egg", "Fig", "Oil", "Bun"]


def with_rows(**cells):
    """The log and twenty more rows, each with another user and item unless `cells` gives one."""
    return pd.concat([LOG, LOG.iloc[:20].assign(**cells)], ignore_index=True)


@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_a_placeholder_is_no_user_or_item_unless_it_is_kept(side, placeholder):
    rows = with_rows(**{side: placeholder})
    with pytest.warns(NeuralCFWarning, match=f"Dropped 20 rows with no {side} id.*keep_id"):
        assert read(rows).to_frame().equals(read(LOG).to_frame())
    assert placeholder in getattr(read(rows, keep_id=placeholder), f"{side}s")


def test_a_placeholder_with_a_session_is_a_guest():
    data = read(with_rows(user="NULL").assign(session=range(56)))
    assert (len(data.users), len(data.guests.users)) == (12, 20)


def test_a_placeholder_is_no_session():
    data = read(LOG.assign(session=["NA", "a", "b"] * 12))
    assert data.sessions.ids.tolist() == ["a", "b"] and data.session.tolist() == [-1, 0, 1] * 12


def test_a_model_remembers_the_ids_that_training_or_an_update_kept(tmp_path):
    model = neuralcf.train(with_rows(user="NA"), "popular", keep_id="NA")
    model.update(pd.DataFrame({"user": ["None"], "item": ["1"]}), keep_id="None").save(tmp_path / "m")
    later = pd.DataFrame({"user": ["NA", "None"], "item": "2"})
    schema = neuralcf.load(tmp_path / "m").fitted.data.schema
    assert read_for_model(later, schema).users.ids.tolist() == ["NA", "None"]


def test_a_model_of_release_2_keeps_the_placeholders_that_it_learned(tmp_path):
    path = shutil.copy(RELEASED / "format-2" / "popular.plain.ncf", tmp_path)
    text, tensors = file.read_checksummed(path, "neuralcf", lambda _: None)
    users = ["NA", *unpack("users", tensors)[1:]]
    file.write_checksummed(tmp_path / "m", "neuralcf", text, tensors | pack("users", users))
    schema = neuralcf.load(tmp_path / "m").fitted.data.schema
    with pytest.warns(NeuralCFWarning, match="Dropped 1 row"):
        later = read_for_model(pd.DataFrame({"user": ["NA", "NULL"], "item": "a"}), schema)
    assert later.users.ids.tolist() == ["NA"]


@pytest.mark.parametrize("id_", ["0", "-1", "guest"])
def test_an_id_that_often_means_nobody_is_refused_only_if_it_has_far_more_rows(id_):
    assert id_ in read(LOG.replace("100", id_)).users
    rows = with_rows(user=id_)
    with pytest.raises(NeuralCFError, match=r"has 20 of 56 rows.*guest_id.*keep_id"):
        read(rows)
    assert (len(read(rows, guest_id=id_).users), len(read(rows, keep_id=id_).users)) == (12, 13)
    with pytest.raises(NeuralCFError, match="far more than any other"):
        neuralcf.train(LOG, "popular").update(rows)


def test_an_item_or_a_session_of_0_with_far_more_rows_is_refused():
    with pytest.raises(NeuralCFError, match="The item '0' has 36 of 72 rows"):
        read(pd.concat([LOG, LOG.assign(item="0")]))
    with pytest.raises(NeuralCFError, match="The session '0' has 18 of 36 rows"):
        read(LOG.assign(session=LOG.index * (LOG.index % 2)))


@pytest.mark.parametrize("column", ["user", "item", "session"])
@pytest.mark.parametrize("rounded", ["4.71020E+12", "4,7102E+12", "1.23457e+06", "4.7102E12"])
def test_rounded_ids_are_refused_in_the_rows_that_are_read(column, rounded):
    rows = LOG.assign(session=LOG["user"], n=LOG.index)
    rows.loc[0, column] = rounded
    with pytest.raises(NeuralCFError, match=f"'{column}' has ids such as .* whose digits were lost"):
        read(rows)
    assert len(read(rows, where="n > 0")) == 35


def test_a_round_number_as_r_writes_it_has_lost_no_digits():
    assert "1e+05" in read(LOG.replace("100", "1e+05")).users


def test_ids_with_and_without_a_decimal_point_are_refused():
    floats = LOG.assign(user=LOG["user"] + ".0")
    with pytest.raises(NeuralCFError, match="12 ids written in two ways"):
        read(pd.concat([LOG, floats]))
    model = neuralcf.train(LOG, "popular")
    with pytest.raises(NeuralCFError, match=r"no user '100\.0', but has '100'"):
        model.update(floats)
    for request in ({"exclude": ["7.0", "gone"]}, {"exclude_pairs": [("100", "7.0")]}):
        with pytest.raises(NeuralCFError, match=r"no item '7\.0', but has '7'"):
            model.recommend("100", **request)


def baskets(join):
    return [join([FOODS[(n + step * (1 + n // 7)) % 7] for step in range(2 + n % 2)]) for n in range(36)]


@pytest.mark.parametrize(
    "cells",
    [
        *(baskets(separator.join) for separator in (";", "|", ", ", "\n", " / ", "+")),
        baskets(str),
        baskets(lambda foods: ";".join(f"{food}:1.{len(foods)}0" for food in foods)),
        baskets(lambda foods: ", ".join(f"2 x {food}" for food in foods)),
        baskets(lambda foods: " ".join(str(FOODS.index(food)) for food in foods)),
        [";".join(f"p{n}-{step}" for step in range(1 + n % 4)) for n in range(36)],
    ],
)
def test_several_items_in_a_cell_are_refused(cells):
    with pytest.raises(NeuralCFError, match="several items in a cell"):
        read(LOG.assign(item=cells))


@pytest.mark.parametrize(
    "spell", ["/shop/{1}/{0}", "shop|{0}|red", "{0}|{1}", "Film {0}, The (199{1})", "Band {1}; Song {0}"]
)
def test_a_title_or_a_compound_key_is_one_item(spell):
    assert len(read(LOG.assign(item=[spell.format(n, n % 5) for n in range(36)])).items) == 36
