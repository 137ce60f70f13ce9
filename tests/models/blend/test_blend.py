"""Whole blends, trained on small logs with a planted pattern."""

import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from blend_by_hand import FEATURES, random_ranker, scores_by_hand
from fitted import LEAVER, log, rows, scores

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.data.query import Query
from neuralcf.data.tensors import pack, unpack
from neuralcf.models.blend.scorer import BlendScorer
from neuralcf.pipeline import pipeline
from neuralcf.pipeline.ranker import WEIGHT_SETS
from neuralcf.recommender.storage import file, members

START, HOUR, ITEMS = 1_700_000_000, 3600, 40
CHEAP = "auto,neumf"
"""Every signal of a timed log, around the network that is quickest to train."""


def train(data, members=CHEAP, **options):
    return neuralcf.train(data, "blend", settings={"members": members, "epochs": 1}, threads=1, **options)


def table_of(sequences):
    """Each user takes their items an hour apart, from within the first hour. A list within is one basket."""
    starts = START + np.random.default_rng(0).integers(HOUR, size=len(sequences))
    events = [
        (f"u{user:03}", f"i{item % ITEMS:02}", starts[user] + HOUR * step)
        for user, sequence in enumerate(sequences)
        for step, basket in enumerate(sequence)
        for item in np.atleast_1d(basket)
    ]
    return pd.DataFrame(events, columns=["user", "item", "time"])


def chains(users):
    """Each user goes through a few items in the order of their numbers."""
    return table_of([range(user, user + 5 + user % 3) for user in range(users)])


def baskets():
    return table_of(np.random.default_rng(1).integers(ITEMS, size=(200, 4, 3)))


def features_of(blend):
    """Every feature of every item, for every user."""
    return blend.pipeline.features(blend.pipeline.block(Query(np.arange(len(blend.data.users)))), None)


def fitted_move(model):
    """How far a user's scores are from those under the default weights."""
    blend, query = model.fitted.algorithm, Query(np.arange(20))
    defaults = blend.clone()
    defaults.ranker = None
    moves = blend(query) - defaults(query)
    return moves - moves.mean(axis=1, keepdims=True)


def assert_scores_follow_the_formulas(model, table, user, history=()):
    blend = model.fitted.algorithm.clone()
    assert set(FEATURES) <= set(blend.pipeline.ranker.features)
    blend.ranker = random_ranker(blend.pipeline.ranker.features)
    blend.clear_caches()
    other, stored = copy(model), members.store(model.fitted, None, model.requested)
    other.restore(replace(stored, states=stored.states | {"model": blend.state()}))
    found = scores(other, user, history=history or None).to_dict()
    assert found == pytest.approx(scores_by_hand(table, blend.ranker, user, history), abs=0.01)


@pytest.fixture(scope="module")
def chained():
    return train(chains(400), validate_by="last")


@pytest.fixture(scope="module")
def around_context():
    return train(baskets(), "auto")


def test_a_planted_order_is_found_and_credited(chained):
    report = chained.info()["validation"]
    assert report["metrics"]["ndcg@10"] > 0.95 > report["members"]["neumf"]["ndcg@10"]
    assert chained.recommend("u000", k=1)["item"].tolist() == ["i05"]
    assert chained.recommend(history=["i20", "i21"], k=1)["item"].tolist() == ["i22"]


def test_the_weights_move_with_the_evidence_and_few_validation_users_keep_them_near_the_defaults(chained):
    few, many = (fitted_move(model) for model in (train(chains(30)), chained))
    next_items = [(user + 5 + user % 3) % ITEMS for user in range(20)]
    assert many[np.arange(20), next_items].min() > 1
    assert np.abs(few).max() < 0.5


def test_short_histories_of_cold_users_get_weights_of_their_own(around_context):
    ranker = around_context.fitted.algorithm.pipeline.ranker
    assert np.abs(ranker.weights[WEIGHT_SETS.index("cold 1")]).max() > 1e-3


@pytest.mark.parametrize(("columns", "by"), [(["user", "item", "time"], "time"), (["user", "item"], "last")])
def test_no_held_out_row_informs_a_member_when_the_weights_are_fitted(columns, by, monkeypatch):
    """The network may stop early by those rows, which with one epoch it cannot."""
    stages, refit = [], BlendScorer.refit

    def spy(blend, data, run, validation):
        stages.append((validation.held_out, features_of(blend)))
        return refit(blend, data, run, validation)

    monkeypatch.setattr(BlendScorer, "refit", spy)
    data = neuralcf.read(baskets().drop_duplicates(["user", "item"])[columns])
    names = "auto,ials,graph-filter,cooccurrence"
    train(data, names, validate_by=by)
    held_out, before = stages[0]
    items = data.item.copy()
    unseen = ~data.seen[data.user[held_out]].toarray().astype(bool)
    items[held_out] = (unseen * np.random.default_rng(0).random(unseen.shape)).argmax(axis=1)
    train(replace(data, item=items), names, validate_by=by)
    assert (stages[1][0] == held_out).all() and (items != data.item).sum() > 100
    np.testing.assert_allclose(stages[1][1], before, atol=1e-5)


@pytest.mark.parametrize(
    ("user", "hours"), [("u007", ()), ("u007", (9, 9, 12)), (None, (1,)), (None, (0, 1, 1, 3, 3, 4))]
)
def test_a_score_is_what_the_documented_formulas_give_on_all_rows(around_context, user, hours):
    """The model was fitted with validation rows, so this also shows that the signals have counted those."""
    items = ["i03", "i11", "i03", "i25", "i11", "i30"]
    times = pd.to_datetime(START + HOUR * np.array(hours, int), unit="s").astype(str)
    history = [{"item": item, "time": time} for item, time in zip(items, times, strict=False)]
    assert_scores_follow_the_formulas(around_context, baskets(), user, history)


def test_the_formulas_hold_after_an_update_that_adds_rows_and_forgets_a_user(around_context):
    later = table_of([[1, 2], [[3, 4], 1]]).assign(time=lambda table: table["time"] + 5 * HOUR)
    model = copy(around_context).update(later, forget_user="u100", gate=False, threads=1)
    assert_scores_follow_the_formulas(model, pd.concat([baskets(), later]).query("user != 'u100'"), "u001")


def test_the_order_of_rows_within_an_instant_changes_nothing():
    data = neuralcf.read(baskets())
    shuffled = data.take(np.lexsort((np.random.default_rng(0).random(len(data)), data.time, data.user)))
    one, other = train(data), train(shuffled)
    np.testing.assert_allclose(*(features_of(model.fitted.algorithm) for model in (one, other)), atol=1e-5)
    pd.testing.assert_frame_equal(one.recommend(), other.recommend())


@pytest.mark.parametrize("at", [None, START + 2 * HOUR])
def test_a_score_depends_on_neither_the_filter_nor_the_batch(around_context, at, monkeypatch):
    monkeypatch.setattr(pipeline, "_BLOCK_SCORES", 1)
    model, users = around_context, [f"u{number:03}" for number in (9, 3, 77, 12, 40, 5, 140)]
    alone = pd.concat({user: scores(model, user, at=at) for user in users})
    pairs = alone.sample(60, replace=True, random_state=0).index.to_frame(False, ["user", "item"])
    for table in (
        model.recommend(users, at=at),
        model.recommend(users, at=at, seen="only"),
        model.recommend(users, at=at, only=["i03", "i30"], seen="include"),
        model.recommend(users, at=at, exclude=alone[users[0]].nlargest(12).index.tolist()),
        model.predict(pairs if at is None else pairs.assign(time=at)),
    ):
        expected = alone[pd.MultiIndex.from_frame(table[["user", "item"]])]
        np.testing.assert_allclose(table["score"], expected, atol=1e-4)


def test_an_item_known_by_its_title_alone_is_recommended_and_has_neighbours():
    words = {"x": "garden spade", "y": "wool scarf", "z": "jazz record"}
    titles = {item: f"{words[item[0]]} {item[2]}" for item in sorted(set(rows("timed")["item"]))}
    titles |= {"new": "soft wool scarf", "reissue": "old jazz record"}
    items = pd.DataFrame(titles.items(), columns=["item", "title"])
    model = train(rows("timed"), "auto", item_features=items, text_col="title")
    assert {item[0] for item in model.similar("new", k=5)["similar"]} == {"y"}
    for_scarves, for_jazz = (scores(model, user) for user in ("y1", "z1"))
    assert for_scarves["new"] > for_scarves["reissue"] and for_jazz["new"] < for_jazz["reissue"]
    assert "new" in model.recommend("y1", k=26)["item"].tolist()


def test_repeats_are_learned_where_users_come_back_to_a_favourite():
    rng = np.random.default_rng(0)
    table = table_of([[[user, rng.integers(ITEMS)] for _ in range(4)] for user in range(600)])
    model, favourites = train(table), [f"i{user % ITEMS:02}" for user in range(600)]
    assert (model.recommend(k=1, seen="include")["item"] == favourites).mean() > 0.95
    history = ["i07", "i30", "i07", "i11", "i07", "i02"]
    assert model.recommend(history=history, k=1, seen="include")["item"].tolist() == ["i07"]


@pytest.mark.parametrize("form", ["plain", "timed"])
def test_a_forgotten_user_leaves_nothing_in_the_signals(form):
    """The leaver alone links two groups of items."""
    table = rows(form)
    table = table.mask(
        (table["user"] == LEAVER).to_numpy()[:, None] & (table == table["item"].iloc[0]), "z-0"
    )
    model = train(table, "auto,neumf,cooccurrence,graph-filter")
    blend = copy(model).update(forget_user=LEAVER, threads=1).fitted.algorithm
    in_z = np.char.startswith(model.data.items.ids.astype(str), "z")
    assert model.fitted.algorithm.tables["cooccurrence"][in_z][:, ~in_z].nnz
    for name, links in blend.tables.items():
        assert not links[in_z][:, ~in_z].nnz, name
    assert LEAVER not in blend.data.users


def _set_members(*names):
    return lambda stored: stored.header.members["model"].settings.update(members=list(names))


def _change(name, how):
    return lambda stored: stored.states["model"].update({name: how(stored.states["model"][name])})


def _keep_weights(stored, columns, renamed=()):
    """Keep some of the ranker's features, in the given order."""
    state = stored.states["model"]
    names = [dict(renamed).get(name, name) for name in unpack("ranker.features", state)[columns]]
    state.update(
        pack("ranker.features", names) | {"ranker.weights": state["ranker.weights"][:, columns].copy()}
    )


DAMAGE = {
    "no network": lambda stored: stored.header.members.pop("neumf"),
    "no ease": lambda stored: stored.header.members.pop("ease"),
    "a scorer under another's name": lambda stored: setattr(stored.header.members["ease"], "scorer", "ials"),
    "a member's tensor is missing": lambda stored: stored.states["ease"].clear(),
    "no members": _set_members(),
    "members left open": _set_members("auto"),
    "the network is not first": _set_members("popular", "neumf", "cooccurrence", "ease"),
    "a member too few": _set_members("neumf", "cooccurrence", "ease"),
    "a member that needs times": _set_members("neumf", "popular", "cooccurrence", "ease", "repeats"),
    "a table of no member": _set_members("neumf", "popular", "ease"),
    "the other network": _set_members("context-ncf", "popular", "cooccurrence", "ease"),
    "no table": lambda stored: stored.states["model"].pop("cooccurrence.values"),
    "a link to no item": _change("cooccurrence.columns", lambda columns: columns + 24),
    "too few weights": _change("ranker.weights", lambda weights: weights[:, 1:].copy()),
    "a weight of no feature": lambda stored: _keep_weights(stored, slice(None), {"popularity": "fame"}),
    "a weight twice": lambda stored: _keep_weights(stored, [0, 1, 1]),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = train(log("plain"), "popular,cooccurrence,ease")
    model.save(path := tmp_path_factory.mktemp("blend") / "m.ncf")
    file.write(path, file.read(path))
    pd.testing.assert_frame_equal(neuralcf.load(path).recommend(), model.recommend())
    return path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_file_whose_members_do_not_fit_is_refused(saved, damage, tmp_path):
    DAMAGE[damage](stored := file.read(saved))
    file.write(tmp_path / "m.ncf", stored)
    with pytest.raises(NeuralCFError, match="not a valid model file"):
        neuralcf.load(tmp_path / "m.ncf")


def test_weights_are_read_by_name_in_any_order(chained, tmp_path):
    chained.save(path := tmp_path / "m.ncf")
    _keep_weights(stored := file.read(path), slice(None, None, -1))
    state = stored.states["model"]
    state.update(pack("ranker.sets", unpack("ranker.sets", state)[::-1]))
    state["ranker.weights"] = state["ranker.weights"][::-1].copy()
    file.write(tmp_path / "reversed.ncf", stored)
    pd.testing.assert_frame_equal(neuralcf.load(tmp_path / "reversed.ncf").recommend(), chained.recommend())


def test_a_feature_that_a_file_has_no_weights_for_counts_for_nothing(chained, tmp_path):
    chained.save(path := tmp_path / "m.ncf")
    lacking, zeroed = file.read(path), file.read(path)
    is_kept = unpack("ranker.features", lacking.states["model"]) != "after last"
    _keep_weights(lacking, is_kept)
    _change("ranker.weights", lambda weights: weights * is_kept)(zeroed)
    for name, stored in (("lacking", lacking), ("zeroed", zeroed)):
        file.write(tmp_path / name, stored)
    found, expected = (scores(neuralcf.load(tmp_path / name), "u001") for name in ("lacking", "zeroed"))
    pd.testing.assert_series_equal(found, expected)
    assert not np.allclose(found, scores(chained, "u001"), atol=0.01)


def test_a_log_of_one_item_is_refused():
    with pytest.raises(NeuralCFError, match="every user has every item"):
        train(table_of([[0], [0]]))


def odd_logs():
    table, rng = baskets(), np.random.default_rng(0)
    rated = table.assign(rating=np.where(table["user"] < "u020", 1, rng.integers(1, 6, len(table))))
    weighted = table.assign(plays=rng.choice([0, 1e-6, 1, 1e9], len(table)))
    years = 1700 + (table["time"] - START) // 30
    return {
        "two rows": (table_of([[0], [1]]), {}),
        "two rows with no times": (table_of([[0], [1]])[["user", "item"]], {}),
        "two items": (table_of([[user % 2, 0] for user in range(300)]), {"validate_by": "last"}),
        "one heavy user": (
            table.assign(user=["u"] * (len(table) - 1) + ["v"], item=range(len(table))),
            {"validate_by": "random"},
        ),
        "one instant": (table.assign(time=START), {"validate_by": "random"}),
        "users with no likes": (rated, {"min_rating": 3}),
        "weights": (weighted, {"weight_col": "plays"}),
        "weights with no times": (weighted.drop(columns="time"), {"weight_col": "plays"}),
        "centuries around 1970": (table.assign(time=[f"{year}-01-01" for year in years]), {}),
        "held out by row": (table, {"validate_by": "row"}),
    }


@pytest.mark.parametrize("name", odd_logs())
def test_an_odd_log_gives_finite_scores(name, tmp_path):
    table, options = odd_logs()[name]
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        train(table, **options).save(tmp_path / "m.ncf")
        model = neuralcf.load(tmp_path / "m.ncf")
        item = model.data.items.ids[0]
        for found in (model.recommend(seen="include"), model.recommend(history=[item], seen="include")):
            assert len(found) and np.isfinite(found["score"]).all()
        assert np.isfinite(model.explain(item=item, history=model.data.items.ids[-1:]).score)
