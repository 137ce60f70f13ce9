"""What a model makes of likes and dislikes: in its lists, histories, reasons, updates and file."""

import numpy as np
import pandas as pd
import pytest

import neuralcf
from neuralcf import NeuralCFError

USERS = [f"u{n}" for n in range(40)]


def log(column=None, good=None, bad=None):
    """Each user takes five of the ten items of their half. With `bad`, all but u0 also reject BAD."""
    rng = np.random.default_rng(0)
    rows = [
        (user, f"i{n % 2 * 10 + item}", good)
        for n, user in enumerate(USERS)
        for item in (range(5) if n == 0 else rng.permutation(10)[:5])
    ]
    rows += [(user, "BAD", bad) for user in USERS[1:] if bad is not None]
    frame = pd.DataFrame(rows, columns=["user", "item", column or "unused"])
    frame["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(len(rows)), unit="h")
    return frame if column else frame.drop(columns="unused")


def later(*rows, column="event"):
    return pd.DataFrame(rows, columns=["user", "item", column]).assign(time=pd.Timestamp("2024-01-12"))


def train(data, name="itemknn", **options):
    settings = {"epochs": 2} if name == "blend" else {}
    return neuralcf.train(data, name, settings=settings, validation=False, threads=1, **options)


def listed(model, user=None, k=30, **request):
    return model.recommend(user, k=k, threads=1, **request)["item"].tolist()


@pytest.fixture(scope="module", params=["blend", "itemknn"])
def rated(request):
    return train(log("rating", 5, 1), request.param)


@pytest.mark.parametrize(
    "rejection",
    [
        ("rating", 4.5, 0.5),
        ("rating", 1, 0),
        ("label", "yes", "no"),
        ("quantity", 1, -1),
        ("status", "completed", "cancelled"),
        ("event", "purchase", "return"),
        ("event", "purchase", "remove_from_cart"),
    ],
    ids=str,
)
def test_what_everyone_rejects_is_nobodys_like_and_is_not_recommended(rejection):
    model = train(log(*rejection), "blend")
    assert "BAD" not in listed(model, seen="only") + listed(model, "u0", 5)


def test_in_a_shop_an_item_that_was_only_viewed_is_offered():
    model = train(pd.concat([log("event", "purchase"), later(("u0", "i7", "view"))]), "blend")
    assert "i7" in listed(model, "u0", 5) and "i7" not in listed(model, "u0", seen="only")


def test_a_log_with_a_row_for_every_pair_is_said_to_leave_nothing():
    rows = [(user, item, (user + item) % 2) for user in range(6) for item in range(6)]
    with pytest.warns(neuralcf.NeuralCFWarning, match="lists will be empty"):
        train(pd.DataFrame(rows, columns=["user", "item", "rating"]))


def test_a_history_may_carry_ratings(rated):
    history = [{"item": "i1", "rating": 5}, {"item": "i2", "rating": 3}, {"item": "i11", "rating": 1}, "i3"]
    assert sorted(listed(rated, history=history, seen="only")) == ["i1", "i3"]
    assert not {"i1", "i2", "i3", "i11"} & set(listed(rated, history=history))
    assert "i11" not in listed(rated, history=history, seen="include")
    table = pd.DataFrame([*history[:3], {"item": "i3"}])
    assert listed(rated, history=table) == listed(rated, history=history)


def test_low_ratings_do_not_draw_their_kin(rated):
    history = [{"item": "i1", "rating": 5}, *({"item": f"i1{n}", "rating": 0.5} for n in range(4))]
    assert set(listed(rated, k=3, history=history)) <= {f"i{n}" for n in range(10)}


def test_a_history_overrules_the_log(rated):
    assert "BAD" not in listed(rated, "u1", seen="include")
    assert "BAD" in listed(rated, "u1", seen="only", history=[{"item": "BAD", "rating": 5}])
    assert "BAD" not in listed(rated, "u1", seen="include", history=[{"item": "BAD", "rating": 3}])
    assert "i1" not in listed(rated, "u0", seen="only", history=[{"item": "i1", "rating": 1}])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"rating": 9}, "outside the model's scale"),
        ({"rating": "x"}, "must be a number"),
        ({"event": "zap"}, "zap"),
    ],
)
def test_a_bad_entry_of_a_history_is_refused(rated, entry, message):
    with pytest.raises(NeuralCFError, match=message):
        listed(rated, history=[{"item": "i1"} | entry])


def test_a_history_may_name_a_well_known_type_that_the_log_lacked():
    history = ["i1", {"item": "i2", "event": "NotInterested"}]
    assert listed(train(log()), history=history, seen="only") == ["i1"]


@pytest.mark.parametrize(
    ("asked", "disliked"),
    [
        ({"user": "u2"}, "BAD"),
        ({"history": ["i1", {"item": "i2", "rating": 1}]}, "i2"),
        ({"user": "u0", "history": [{"item": "i2", "rating": 1}]}, "i2"),
    ],
)
def test_a_reason_never_cites_a_disliked_item(rated, asked, disliked):
    found = rated.explain(item="i8", k=30, **asked)
    assert found.reasons and disliked not in [one["item"] for one in (*found.reasons, *found.causes)]
    assert disliked not in found.summary


@pytest.mark.parametrize("earlier", [(), ("event", "like")], ids=["no types", "only likes"])
@pytest.mark.parametrize("options", [{}, {"dislike": "dislike"}], ids=str)
@pytest.mark.parametrize("name", ["blend", "itemknn"])
def test_an_update_brings_the_first_dislike(earlier, options, name, tmp_path):
    model = train(log(*earlier), name).update(later(("u0", "i4", "dislike")), threads=1, **options)
    model.save(tmp_path / "m.ncf")
    for one in (model, neuralcf.load(tmp_path / "m.ncf")):
        assert sorted(listed(one, "u0", seen="only")) == ["i0", "i1", "i2", "i3"]
        assert "i4" not in listed(one, "u0", seen="include")


def test_an_update_with_no_column_of_types_is_refused():
    model = train(log("event", "purchase", "view"))
    with pytest.raises(NeuralCFError, match=r"types of event from 'event'.*event_col"):
        model.update(later(("u0", "i9", "view"), column="kind_of"))


@pytest.mark.parametrize("earlier", [(), ("quantity", 1)], ids=["no quantities", "quantities"])
def test_a_night_of_only_returns_is_netted_against_the_models_purchases(earlier):
    model = train(log(*earlier)).update(later(("u0", "i4", -1), ("u0", "i9", -1), column="quantity"))
    assert sorted(listed(model, "u0", seen="only")) == ["i0", "i1", "i2", "i3"]


def test_an_update_reads_ratings_on_the_models_scale():
    model = train(log("rating", 9, 2)).update(later(("u0", "i8", 4), ("u0", "i9", 5), column="rating"))
    assert not {"i8", "i9"} & set(listed(model, "u0", seen="only"))
    with pytest.raises(NeuralCFError, match="outside the model's scale of 0 to 10"):
        model.update(later(("u0", "i7", 80), column="rating"))


@pytest.mark.parametrize("all_likes", [False, True])
def test_a_saved_model_keeps_its_reading(all_likes, tmp_path):
    train(log("rating", 5, 1), all_likes=all_likes).save(tmp_path / "m.ncf")
    model = neuralcf.load(tmp_path / "m.ncf").update(later(("u0", "i9", 1), column="rating"))
    assert ("i9" in listed(model, "u0", seen="only")) == all_likes
    assert ("BAD" in listed(model, "u1", seen="only")) == all_likes


@pytest.mark.parametrize(("preset", "all_likes"), [("paper", True), ("softmax", False), (None, False)])
def test_only_the_papers_presets_take_every_row_as_a_like(preset, all_likes):
    data, options = log("rating", 5, 1), {"validation": False, "threads": 1}
    by_name = neuralcf.train(data, "ngcf", preset=preset, settings={"epochs": 1}, **options)
    for model in (by_name, neuralcf.NGCF(preset=preset, epochs=1).fit(data, **options)):
        assert ("BAD" in listed(model, "u1", seen="only")) == all_likes


@pytest.mark.parametrize("name", ["itemknn", "mf"])
def test_a_shop_whose_only_purchases_would_be_held_out_is_trained_on_all_rows(name):
    bought = later(*((user, f"new{n}", "purchase") for user in USERS for n in range(3)))
    rows = pd.concat([log("event", "view"), bought])
    model = neuralcf.train(rows, name, validate_by="last", threads=1)
    assert model.info()["validation"] is None and len(listed(model, "u0", seen="only")) == 3
