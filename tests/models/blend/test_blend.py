"""Whole blends, trained on small logs with a planted pattern."""

import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fitted import LEAVER, log, rows, scores

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.core.run import Run
from neuralcf.data.query import Histories, Query
from neuralcf.models.blend import fusion, scorer
from neuralcf.models.blend.members import fit_signals
from neuralcf.models.blend.weights import BlendWeights
from neuralcf.recommender.storage import file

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


def signals_of(members):
    block = members.signals(Query(np.arange(len(members.signals.data.users))))
    return [block.priors, block.affinities, block.scales, block.histories.repeats]


def assert_same(ones, others):
    for one, other in zip(ones, others, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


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


def test_the_weights_move_with_the_evidence(chained):
    def lift_of_next(model):
        blend = model.fitted.algorithm
        moves = blend.weights.by_gate - BlendWeights.defaults(blend.fusion.columns).by_gate
        return moves[:, [column.name.startswith("after") for column in blend.fusion.columns]]

    assert lift_of_next(chained).sum() > 0
    assert not lift_of_next(train(chains(30))).any()


def test_short_histories_of_cold_users_are_among_the_examples(monkeypatch):
    fit, seen = BlendWeights.fitted_to_unseen, []
    monkeypatch.setattr(BlendWeights, "fitted_to_unseen", lambda *given: seen.append(given[1]) or fit(*given))
    blend = train(baskets()).fitted.algorithm
    query = Query(np.array([-1]), history=Histories.of([np.array([3])], ITEMS))
    of_one_item = blend.fusion.gates(query, blend.fusion.signals(query))
    assert (seen[-1].gates == of_one_item).all(axis=1).sum() > 10


@pytest.mark.parametrize(("columns", "by"), [(["user", "item", "time"], "time"), (["user", "item"], "last")])
def test_no_held_out_row_informs_a_member_when_the_weights_are_fitted(columns, by, monkeypatch):
    """The network may stop early by those rows, which with one epoch it cannot."""
    stages, fit_weights = [], scorer.fit_weights

    def spy(members, validation, broad):
        logits = [network(Query(np.arange(200))) for network in members.networks.values()]
        stages.append((validation.held_out, [*logits, *signals_of(members)]))
        return fit_weights(members, validation, broad)

    monkeypatch.setattr(scorer, "fit_weights", spy)
    data = neuralcf.read(baskets().drop_duplicates(["user", "item"])[columns])
    members = "auto,ials,graph-filter,cooccurrence"
    train(data, members, validate_by=by)
    held_out, before = stages[0]
    items = data.item.copy()
    unseen = ~data.seen[data.user[held_out]].toarray().astype(bool)
    items[held_out] = (unseen * np.random.default_rng(0).random(unseen.shape)).argmax(axis=1)
    train(replace(data, item=items), members, validate_by=by)
    assert (stages[1][0] == held_out).all() and (items != data.item).sum() > 100
    assert_same(stages[1][1], before)


def test_in_the_end_every_member_has_learned_the_held_out_rows(chained):
    blend = chained.fitted.algorithm
    afresh = replace(blend.fusion, signals=fit_signals(blend.settings.members, chained.data, Run()))
    assert_same(signals_of(blend.fusion), signals_of(afresh))


def test_the_order_of_rows_within_an_instant_changes_nothing():
    data = neuralcf.read(baskets())
    shuffled = data.take(np.lexsort((np.random.default_rng(0).random(len(data)), data.time, data.user)))
    one, other = train(data), train(shuffled)
    first, second = one.fitted.algorithm, other.fitted.algorithm
    assert_same(signals_of(first.fusion), signals_of(second.fusion))
    assert_same(first.weights.to_tensors().values(), second.weights.to_tensors().values())
    pd.testing.assert_frame_equal(one.recommend(), other.recommend())


@pytest.mark.parametrize("at", [None, START + 2 * HOUR])
def test_a_score_depends_on_neither_the_filter_nor_the_batch(around_context, at, monkeypatch):
    monkeypatch.setattr(fusion, "_BLOCK_NUMBERS", 1)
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
    assert model.fitted.algorithm.fusion.signals.tables["cooccurrence"][in_z][:, ~in_z].nnz
    for name, links in blend.fusion.signals.tables.items():
        assert not links[in_z][:, ~in_z].nnz, name
    afresh = replace(blend.fusion, signals=fit_signals(blend.settings.members, blend.data, Run()))
    assert LEAVER not in blend.data.users
    assert_same(signals_of(blend.fusion), signals_of(afresh))


def _set_members(*names):
    return lambda stored: stored.header.members["model"].settings.update(members=list(names))


def _change(name, how):
    return lambda stored: stored.states["model"].update({name: how(stored.states["model"][name])})


DAMAGE = {
    "no network": lambda stored: stored.header.members.pop("neumf"),
    "no ease": lambda stored: stored.header.members.pop("ease"),
    "a scorer under another's name": lambda stored: setattr(stored.header.members["ease"], "scorer", "ials"),
    "a member's tensor is missing": lambda stored: stored.states["ease"].clear(),
    "no members": _set_members(),
    "members left open": _set_members("auto"),
    "members out of order": _set_members("neumf", "ease", "cooccurrence", "popular"),
    "a member too few": _set_members("neumf", "cooccurrence", "ease"),
    "a member that needs times": _set_members("neumf", "popular", "cooccurrence", "ease", "repeats"),
    "a table of no member": _set_members("neumf", "popular", "ease"),
    "the other network": _set_members("context-ncf", "popular", "cooccurrence", "ease"),
    "no table": lambda stored: stored.states["model"].pop("cooccurrence.values"),
    "a link to no item": _change("cooccurrence.columns", lambda columns: columns + 24),
    "too few weights": _change("weights", lambda weights: weights[:, 1:].copy()),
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
