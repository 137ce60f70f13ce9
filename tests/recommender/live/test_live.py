"""`neuralcf.Live`, on a small news site whose articles are read for a few hours each."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fitted import DEFAULTS, RATINGS, able, each, fitted, scores

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.data.query import Query
from neuralcf.evaluation.replay import Replay, asked_rows
from neuralcf.live import state as live_state
from neuralcf.live.state import LiveState
from neuralcf.pipeline.ranker import FRESH_COUNTS, WEIGHT_SETS
from neuralcf.ranking.item_filter import ItemFilter
from neuralcf.ranking.lists import best_items
from neuralcf.recommender.live import memory
from neuralcf.recommender.live.model import LiveModel

START, HOUR = 1_700_000_000, 3600
TOPICS = ["football match goal", "election vote minister", "recipe oven pasta"]


def news(rows=6000):
    """An article comes out every two hours. A reader mostly picks a recent one of their own topic."""
    rng = np.random.default_rng(0)
    time, user = np.sort(rng.integers(400 * HOUR, size=rows)), rng.integers(240, size=rows)
    item = np.maximum(time // (2 * HOUR) - rng.geometric(0.35, rows) + 1, 0)
    item = np.where(rng.random(rows) < 0.7, np.maximum(item - (item - user) % 3, 0), item)
    return pd.DataFrame(
        {"user": [f"u{n}" for n in user], "item": [f"a{n}" for n in item], "time": START + time}
    )


@pytest.fixture(scope="module")
def site():
    """A model of the first rows, and the rows after them."""
    table = news()
    past, later = table[:5400], table[5400:]
    titles = {item: f"{TOPICS[int(item[1:]) % 3]} {item}" for item in past["item"]}
    items = pd.DataFrame(
        {"item": list(titles), "title": list(titles.values()), "words": np.arange(len(titles)) + 0.5}
    )
    return neuralcf.train(past, settings={"epochs": 2}, item_features=items, threads=1), later


def listed(live, *user, **asked):
    return live.recommend(*user, threads=1, **asked)["item"].tolist()


def clicks(item, users, time):
    return [{"user": user, "item": item, "time": time} for user in users]


def end_of(model):
    return int(model.data.time.max()) // 10**6


def assert_same_lists(one, other, users=("u1", "u2", "u3", "u50", "stranger")):
    with warnings.catch_warnings(action="ignore", category=neuralcf.NeuralCFWarning):
        pd.testing.assert_frame_equal(one.recommend(users, k=8), other.recommend(users, k=8), atol=1e-3)


def test_with_no_events_it_answers_as_its_model_does(site):
    assert_same_lists(neuralcf.Live(site[0]), site[0])


@pytest.mark.parametrize("years", [0, 3])
def test_an_unknown_item_is_listed_from_its_events_and_has_neighbours_and_reasons(site, years):
    model = site[0]
    live, now, last = (
        neuralcf.Live(model),
        end_of(model) + 60 + years * 8760 * HOUR,
        model.data.to_frame()["item"].iloc[-1],
    )
    readers = [f"new{n}" for n in range(12)]
    live.record(clicks(last, readers, now) + clicks("scoop", readers[1:], now + 60))
    assert "scoop" in listed(live, "new0", k=3)
    assert "scoop" in listed(live, "u1")
    assert last in listed(live, history=()), "the log's last trends outlast a long silence"
    assert live.similar("scoop", k=1)["similar"].tolist() == [last]
    why = live.explain("new0", "scoop")
    assert why.reasons[0]["item"] == last
    assert why.score == pytest.approx(scores(live, "new0")["scoop"], abs=1e-3)
    assert "scoop" not in model.data.items


def test_a_new_item_with_no_neighbours_gets_what_is_trending_and_a_notice(site):
    live, now = neuralcf.Live(site[0]), end_of(site[0]) + 60
    live.record(clicks("alone", ["new"], now) + clicks("a150", [f"fan{n}" for n in range(200)], now))
    live.put_items([{"item": "untitled", "words": 7}])
    for item in ("alone", "untitled"):
        with pytest.warns(neuralcf.NeuralCFWarning, match=f"shares visitors or words with '{item}'"):
            assert live.similar(item, k=3)["similar"][0] == "a150"


def test_the_weights_for_fresh_counts_favour_the_latest_articles_and_fade_in_three_days(site):
    model = site[0]
    pipeline, end = model.fitted.algorithm.pipeline, int(model.data.time.max())
    weights = pipeline.ranker.weights.copy()
    weights[WEIGHT_SETS.index(FRESH_COUNTS)] = 0
    stale = replace(pipeline, ranker=replace(pipeline.ranker, weights=weights))
    is_recent = model.fitted.data.first_likes > end - 12 * HOUR * 10**6

    def gains(hours):
        query = Query(np.arange(50, dtype=np.int32), time=np.full(50, end + hours * HOUR * 10**6))
        return pipeline(query, None) - stale(query, None)

    assert gains(1)[:, is_recent].mean() > gains(1)[:, ~is_recent].mean() + 0.5
    assert 0 < np.abs(gains(48)).mean() < np.abs(gains(1)).mean()
    assert not gains(73).any() and not gains(-1).any()


def test_the_order_and_the_batches_of_the_events_change_nothing(site):
    model, later = site
    later = later.assign(time=later["time"] + 50 * HOUR * (np.arange(len(later)) // 200))  # two long silences
    whole, shuffled = neuralcf.Live(model), neuralcf.Live(model)
    whole.record(later)
    for part in np.array_split(np.random.default_rng(0).permutation(len(later)), 15):
        shuffled.record(later.iloc[part])
        shuffled.recommend(["u1", "u2"], threads=1)  # so that what it caches must be brought up to date
    assert_same_lists(whole, shuffled)


def test_an_event_far_in_the_future_makes_no_later_event_recount_the_others(site, monkeypatch):
    model, later = site
    stray = clicks("a1", ["time traveller"], end_of(model) + 80 * 8760 * HOUR)
    live, whole, sizes = neuralcf.Live(model), neuralcf.Live(model), []
    live.record(stray)
    live.record(later[:-20])
    listed(live, "u1")
    add = live_state._DecayedCounts.add
    with monkeypatch.context() as patch:
        patch.setattr(
            live_state._DecayedCounts, "add", lambda *given: (sizes.append(len(given[1])), add(*given))
        )
        for row in range(len(later) - 20, len(later)):
            live.record(later[row : row + 1])
            listed(live, "u1")
    assert 0 < max(sizes) <= 2
    whole.record(later.to_dict("records") + stray)
    assert_same_lists(live, whole)


def replayed_lists(model, later, most=30):
    """Each asked request's user, time and list."""
    replay = Replay(model.fitted.data, neuralcf.read(later))
    state, targets = LiveState(model.fitted.learned), replay.targets()
    state.grow(len(replay.data.items))
    live, found = LiveModel.of(model.fitted, state, replay.data.catalog), {}
    asked = np.flatnonzero(targets.counts)[:: len(later) // most]
    assert set(asked) <= set(asked_rows(targets, len(later), np.random.default_rng(0)))
    for number, query, is_listed in replay.moments(state, targets, asked):
        allowed = ItemFilter.of(live.data, candidates=np.flatnonzero(is_listed))
        items, values = best_items(live.scores, query, 5, allowed, threads=1)
        row = asked[number]
        found[targets.ids[row], int(targets.query.time[row]) // 10**6] = (
            live.data.items.ids[items[0]],
            values[0],
        )
    return found


def test_a_replay_gives_the_lists_of_a_live_model_that_was_handed_the_same_events(site):
    model, later = site
    live, done = neuralcf.Live(model), 0
    for (user, time), (items, values) in list(replayed_lists(model, later).items())[1:]:
        stop = np.searchsorted(later["time"], time)
        live.record(later[done:stop])
        done, table = stop, live.recommend(user, k=5, at=time, threads=1)
        assert table["item"].tolist() == items.tolist()
        np.testing.assert_allclose(table["score"], values, atol=1e-3)


def test_no_event_at_or_after_a_requests_instant_changes_its_list(site):
    model, later = site
    before = replayed_lists(model, later)
    _, time = list(before)[12]
    is_future = later["time"] >= time
    changed = later.assign(item=later["item"].mask(is_future, [f"other{n % 9}" for n in range(len(later))]))
    after = replayed_lists(model, changed)
    for key in list(before)[:13]:
        assert after[key][0].tolist() == before[key][0].tolist()
        np.testing.assert_allclose(after[key][1], before[key][1], atol=1e-4)


def test_a_past_time_cuts_the_history_and_not_the_counts(site):
    live, now = neuralcf.Live(site[0]), end_of(site[0]) + HOUR
    live.record(clicks("scoop", [f"new{n}" for n in range(30)], now))
    assert "scoop" not in listed(live, "new0")
    with pytest.warns(neuralcf.NeuralCFWarning, match="unknown user"):
        assert listed(live, "new0", at=now - 1)[0] == "scoop"


def test_one_visitor_counts_once_however_often_they_click(site):
    live, now = neuralcf.Live(site[0]), end_of(site[0])
    live.record([{"user": "robot", "item": "spam", "time": now + n / 100} for n in range(5000)])
    live.record(clicks("scoop", "abc", now + 50))
    found = listed(live, history=(), k=500)
    assert found.index("scoop") < found.index("spam")


def test_a_put_item_is_listed_by_its_text_and_can_be_filtered_and_removed(site):
    live = neuralcf.Live(site[0])
    live.put_items([{"item": "cup", "title": "football cup goal", "words": 9000, "desk": "sport"}])
    live.put_items(pd.DataFrame({"item": ["poll"], "title": ["election vote today"], "words": [9000]}))
    assert listed(live, "u0", filter="words>5000") == ["cup", "poll"]
    assert listed(live, "u1", filter="words>5000") == ["poll", "cup"]
    assert listed(live, "u1", filter="desk=sport") == ["cup"]
    assert "cup" in listed(live, "u0")
    assert all("football" in title for title in live.similar("cup", k=3)["title"])
    live.remove_items("cup")
    assert "cup" not in listed(live, "u0", k=1000)
    live.put_items([{"item": "cup"}])
    assert "cup" in listed(live, "u0")


def test_a_guests_events_become_the_users(site):
    live, now = neuralcf.Live(site[0]), end_of(site[0]) + 60
    live.record([{"session": "s", "item": "a1", "time": now}, {"session": "t", "item": "a3", "time": now}])
    assert listed(live, session="s", seen="only") == ["a1"]
    live.record([{"session": "s", "user": "ann", "item": "a2", "time": now + 1}])
    assert (
        sorted(listed(live, "ann", seen="only"))
        == sorted(listed(live, session="s", seen="only"))
        == ["a1", "a2"]
    )


def test_a_forgotten_user_is_as_one_who_never_came(site):
    model, later = site
    live, without = neuralcf.Live(model), neuralcf.Live(model)
    live.record(later)
    assert listed(live, "u9", seen="only")
    live.forget_user("u9")
    without.record(later[later["user"] != "u9"])
    assert_same_lists(live, without)
    with pytest.warns(neuralcf.NeuralCFWarning, match="unknown user"):
        assert not listed(live, "u9", seen="only")


def test_a_dislike_takes_an_item_out_and_a_retry_counts_once(site):
    live = neuralcf.Live(site[0])
    live.record(site[1])
    best = listed(live, "u1")[0]
    event = {"user": "u1", "item": best, "event": "dislike", "id": 7}
    assert live.record([event, event]) == {"accepted": 1, "duplicates": 1}
    assert live.record([event]) == {"accepted": 0, "duplicates": 1}
    assert best not in listed(live, "u1", k=1000, seen="include")


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"user": "u"}, "item in event 1"),
        ({"user": "NULL", "item": "a1"}, "user in event 1"),
        ({"user": "u", "item": "a1", "time": "soon"}, "time in event 1.*ISO 8601"),
        ({"user": "u", "item": "a1", "time": [1]}, "time in event 1"),
        ({"user": "u", "item": "a1", "rating": 5}, "rating in event 1.*no ratings"),
        ({"user": "u", "item": ["a1"]}, "item in event 1"),
        ({"user": "u", "item": "a1", "colour": "red"}, "event 1.*colour"),
        ("a1", "event 1.*mapping"),
    ],
)
def test_a_bad_event_is_named_and_nothing_of_its_batch_is_recorded(site, event, message):
    live = neuralcf.Live(site[0])
    with pytest.raises(NeuralCFError, match=message):
        live.record([{"user": "u1", "item": "scoop"}, event])
    assert_same_lists(live, site[0])


def test_memory_is_bounded(site, monkeypatch):
    model, later = site
    monkeypatch.setattr(live_state, "MOST_EVENTS", 100)
    live, latest = neuralcf.Live(model), neuralcf.Live(model)
    live.record(later)
    latest.record(later[-100:])
    user = later["user"].iloc[0]
    assert set(listed(live, user, seen="only", k=500)) == set(listed(latest, user, seen="only", k=500))
    monkeypatch.setattr(memory, "MOST_NEW_ITEMS", 50)
    with pytest.raises(NeuralCFError, match="takes 50 items"):
        live.record([{"user": "u", "item": n} for n in range(51)])


def test_a_file_of_events_is_read_as_a_table_is(site, tmp_path):
    model, later = site
    later.to_csv(tmp_path / "today.csv", index=False)
    one, other = neuralcf.Live(model), neuralcf.Live(model)
    one.record(later)
    other.record(tmp_path / "today.csv")
    assert_same_lists(one, other)


@each([case for case in able("history", DEFAULTS) if case.name != "blend"] + RATINGS[:1])
def test_every_model_reads_a_users_recorded_events_as_their_history(case):
    model = fitted(case)
    live, events = (
        neuralcf.Live(model),
        [{"item": "z-1", "time": 1_700_990_000}, {"item": "z-2", "time": 1_700_990_060}],
    )
    live.record([event | {"user": "y1"} for event in [*events, {"item": "unknown", "time": 1_700_990_000}]])
    np.testing.assert_allclose(scores(live, "y1"), scores(model, "y1", history=events), atol=1e-4)


@each([case for case in DEFAULTS if case.name in ("popular", "trending", "blend")])
def test_counts_follow_the_events_whatever_the_log_has(case):
    live = neuralcf.Live(fitted(case))
    live.record([{"user": f"new{n}", "item": "hit"} for n in range(60)])
    assert "hit" in listed(live, history=(), k=1)
    assert "hit" in listed(live, basket=["x-1"], k=30)
