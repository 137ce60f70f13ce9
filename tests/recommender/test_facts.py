"""Every count in a reason equals one that pandas makes from the log's rows."""

import re
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fitted import Case, fitted, rows, scores

import neuralcf
from neuralcf import NeuralCFWarning
from neuralcf.pipeline import attribution
from neuralcf.recommender.counts import Counts

ZONE = "America/New_York"
TITLES = {
    f"{kind}-{colour}": f"{colour} {kind} with handle".title()
    for kind in ("teapot", "basket", "lantern")
    for colour in ("green", "yellow", "purple", "silver", "white", "black", "brown", "orange")
}


@cache
def shop_rows():
    """Most of a year of a shop. Each user mostly keeps to one kind of item, and some items are rare."""
    rng, items, events = np.random.default_rng(0), np.array(list(TITLES)).reshape(3, 8), []
    chances = 1 / np.arange(1, 9) ** 1.5
    for user in range(90):
        for minute in rng.integers(280 * 24 * 60, size=12):
            item = rng.choice(items[(user + (rng.random() < 0.1)) % 3], p=chances / chances.sum())
            events.append((f"u{user}", item, minute, "view"))
            if rng.random() < 0.5:
                basket = [item, rng.choice(items[user % 3])] if rng.random() < 0.6 else [item]
                events += [(f"u{user}", one, minute + 1, "purchase") for one in basket]
                events += [(f"u{user}", item, minute + 600, "return")] * (rng.random() < 0.1)
    table = pd.DataFrame(events, columns=["user", "item", "time", "event"])
    table = table[(table["item"] != "teapot-purple") | (table["time"] > 250 * 24 * 60)]  # it came out late
    return table.assign(time=pd.Timestamp("2024-01-01", tz=ZONE) + pd.to_timedelta(table["time"], "min"))


@cache
def shop(name):
    titles = pd.DataFrame({"item": list(TITLES), "title": list(TITLES.values())})
    log = neuralcf.read(shop_rows(), item_features=titles, timezone=ZONE, threads=1)
    settings = {"epochs": 2, "factors": 8} if name == "blend" else {}
    return neuralcf.train(log, name, settings=settings, validation=False, threads=1)


def judged_shop(table):
    """Mark the purchases that stand: of a user's purchases and returns of an item, the last decides."""
    deciding = table[table["event"] != "view"].sort_values("time").groupby(["user", "item"])["event"].last()
    last = deciding.reindex(pd.MultiIndex.from_frame(table[["user", "item"]])).to_numpy()
    return table.assign(
        liked=(table["event"] == "purchase") & (last == "purchase"), disliked=last == "return"
    )


class Checker:
    """Checks each clause of an explanation that has a number or a quotation, and counts them by kind."""

    def __init__(self, table, liked, any_event="interacted with", people="people|person", days=7, end=None):
        self.table, self.liked, self.any_event = table, liked, any_event
        self.days, self.end, self.kinds = days, end, Counter()
        count = rf"(?:(\d+) (?:{people})|nobody)"
        share = rf"(?:(\d+) of )?the (\d+) (?:{people}) who ([a-z ]+?)"
        self.patterns = {
            "together": rf"{share} that item also \3 this one",
            "approval": rf"{share} it {liked} it",
            "apart": rf"nobody has {liked} both items",
            "total": rf"{count} ha(?:ve|s) ({liked}|{any_event}) it",
            "recent": r"(?:and (\d+)|but nobody) did so in the (\d+) days to (\d+ \w+ \d{4})",
            "age": rf"it was first ({liked}|{any_event}) on (\d+ \w+ \d{{4}})",
            "repeats": r"this user has ([a-z ]+?) it(?: on (\d+) occasions)?\.",
            "words": r'both titles have the words? ((?:"\w+"(?:, | and (?="))?)+)',
            "ratings": r"its (\d+) ratings average ([\d.]+\d)",
        }

    def __call__(self, why, titles=TITLES):
        self.why, self.titles = why, titles
        cited = [one["item"] for one in why.causes if one["item"]]
        texts = [(why.summary, cited[0] if cited else None)]
        for text, self.other in texts + [(one["fact"] or "", one["item"]) for one in why.causes]:
            rest = text.lower()
            for kind, pattern in self.patterns.items():
                for match in re.finditer(pattern, rest):
                    getattr(self, f"check_{kind}")(*match.groups())
                    self.kinds[kind] += 1
                rest = re.sub(pattern, "", rest)
            assert not re.search(r'(?<![a-z]-)\d|"|\b(many|few|popular|nobody)\b', rest), text
        own = self.table[self.table["user"] == why.user]
        assert not set(own["item"][own["disliked"]]) & {*cited, *(one["item"] for one in why.reasons)}

    def events(self, item, verb=None):
        assert verb in (None, self.liked, self.any_event)
        table = self.table[self.table["item"] == item]
        return table if verb == self.any_event else table[table["liked"]]

    def users(self, item, verb=None):
        return set(self.events(item, verb)["user"])

    def check_together(self, part, whole, verb):
        others = self.users(self.other, verb)
        assert (int(part or 1), int(whole)) == (len(others & self.users(self.why.item, verb)), len(others))

    def check_approval(self, part, whole, verb):
        assert (int(part or 1), int(whole)) == tuple(len(self.users(self.why.item, v)) for v in (None, verb))

    def check_apart(self):
        assert not self.users(self.other) & self.users(self.why.item)

    def check_total(self, count, verb):
        assert int(count or 0) == len(self.users(self.why.item, verb))
        self.verb_of_total = verb

    def check_recent(self, count, days, last):
        end, events = self.end or self.table["time"].max(), self.events(self.why.item, self.verb_of_total)
        assert (int(days), pd.Timestamp(last).date()) == (self.days, end.date())
        first = end.date() - pd.Timedelta(days=self.days - 1)
        is_recent = (events["time"].dt.date >= first) & (events["time"] <= end)
        assert int(count or 0) == events["user"][is_recent].nunique()

    def check_age(self, verb, day):
        assert pd.Timestamp(day).date() == self.events(self.why.item, verb)["time"].min().date()

    def check_repeats(self, verb, count):
        events = self.events(self.why.item, verb)
        assert int(count or 1) == events["time"][events["user"] == self.why.user].nunique()

    def check_words(self, quoted):
        for item in (self.other, self.why.item):
            assert set(re.findall(r'"(\w+)"', quoted)) <= set(self.titles[item].lower().split())

    def check_ratings(self, count, mean):
        ratings = self.events(self.why.item, self.any_event)["rating"]
        assert (int(count), mean) == (len(ratings), f"{ratings.mean():.1f}")


def returner():
    table = judged_shop(shop_rows())
    return table["user"][table["disliked"]].iloc[0]


def test_a_blends_facts_are_true_for_users_histories_and_carts():
    check = Checker(judged_shop(shop_rows()), "bought")
    cart = {"basket": ["teapot-green", "lantern-black"]}
    for asked in ({"user": returner()}, {"history": ["basket-brown"]}, cart, {"user": "u4", **cart}):
        for item in list(TITLES)[::2]:
            if item not in asked.get("history", ()):
                check(shop("blend").explain(item=item, k=3, threads=1, **asked))
    assert set(check.kinds) >= {"together", "approval", "total", "recent", "age", "repeats", "words"}


def test_a_blends_causes_add_up_to_its_lead_over_the_average_item():
    model, history = shop("blend"), ["teapot-green", "teapot-white"]
    why, listed = model.explain(item="teapot-yellow", history=history), scores(model, history=history)
    lifts = [one["lift"] for one in why.causes]
    omitted = 0.02 * max(map(abs, lifts)) * 3
    assert sum(lifts) == pytest.approx(why.score - listed.drop(history).mean(), abs=omitted)


def test_the_popularity_that_a_network_has_learned_counts_as_popularity():
    topics = np.array(["popularity", "model", "history"])
    others = np.array([[0, 1, 2, 3], [5, 7, 9, 11], [1, 0, 0, 1]], np.float32)
    parts = attribution._following_popularity(others[1], np.array([-1.5, 4, 0]), others, topics)
    assert parts == pytest.approx({"popularity": -3})


def test_in_a_large_catalogue_a_sample_stands_for_the_average_item(monkeypatch):
    asked = {"item": "teapot-yellow", "history": ["teapot-green"], "threads": 1}
    whole, listed = shop("blend").explain(**asked), scores(shop("blend"), history=asked["history"])
    monkeypatch.setattr(attribution, "_MOST_COMPARED", 12)
    why, sample = shop("blend").explain(**asked), shop("blend").data.items.ids[::2]
    average = listed[sample].drop("teapot-green", errors="ignore").mean()
    assert sum(why.signals.values()) == pytest.approx(why.score - average, abs=1e-3)
    assert why.reasons[0]["lift"] == pytest.approx(whole.reasons[0]["lift"], abs=1e-3)


def test_a_single_models_facts_are_true():
    check = Checker(judged_shop(shop_rows()), "bought")
    for item in list(TITLES)[1::3]:
        check(shop("ease").explain(returner(), item))
        check(shop("ease").explain(item=item, basket=["basket-orange"]))
    assert set(check.kinds) >= {"together", "apart"}


@pytest.mark.parametrize("name", ["blend", "ease", "popular"])
def test_a_stranger_gets_the_counts_of_the_item(name):
    check, model = Checker(judged_shop(shop_rows()), "bought"), shop(name)
    for item in ("teapot-green", "teapot-orange"):
        check(why := model.explain(item=item, history=[]))
        assert why.summary.startswith("The score is not personal") and not why.reasons
        assert why.score == why.causes[0]["lift"] == pytest.approx(scores(model, history=[])[item])
    assert check.kinds == {"total": 4, "recent": 4}


def test_an_unknown_user_is_explained_as_a_stranger_with_a_warning():
    with pytest.warns(NeuralCFWarning, match="'zed'"):
        why = shop("ease").explain("zed", "teapot-green")
    assert why.causes == shop("ease").explain(item="teapot-green", history=[]).causes


def test_the_recent_days_end_at_the_time_of_the_request():
    check = Checker(judged_shop(shop_rows()), "bought", end=pd.Timestamp("2024-03-12 17:59:59", tz=ZONE))
    for item in ("teapot-green", "basket-green", "lantern-green"):
        check(shop("blend").explain(item=item, history=["teapot-white"], at="2024-03-12 18:00"))
    assert check.kinds["recent"]


@pytest.mark.parametrize(
    "case", [Case("mf", "rated", "epochs=2"), Case("blend", "rich", "epochs=5")], ids=str
)
def test_facts_about_ratings_are_true(case):
    table = rows(case.form).assign(time=lambda table: pd.to_datetime(table["time"], unit="s"))
    table = table.assign(liked=table["rating"] >= 4, disliked=table["rating"] <= 2)
    check = Checker(table, "liked", "rated", days=2)
    for item in ("x-0", "y-3", "z-5"):
        check(fitted(case).explain("y1", item, k=10))
        check(fitted(case).explain(item=item, history=[]))
    assert check.kinds["together"] and check.kinds["ratings" if case.name == "mf" else "total"]


@pytest.mark.parametrize("name", ["blend", "ease"])
def test_a_live_model_counts_recorded_events_with_the_log(name):
    live, log = neuralcf.Live(shop(name)), judged_shop(shop_rows())
    buyers = log["user"][log["liked"] & (log["item"] == "teapot-green")].unique()
    events = [(buyers[0], "teapot-green", "return"), (buyers[1], "teapot-green", "purchase")]
    events += [(f"new{n}", item, "purchase") for n in range(4) for item in ("teapot-green", "kettle")]
    events += [("new0", "kettle", "return"), ("new1", "teapot-white", "purchase"), ("u5", "kettle", "view")]
    later = pd.DataFrame(events, columns=["user", "item", "event"])
    later["time"] = log["time"].max() + pd.to_timedelta(1 + np.arange(len(later)), "h")
    live.put_items([{"item": "kettle", "title": "Green Kettle"}])
    live.record(later)
    guest = {"session": "s", "item": "teapot-green", "event": "purchase", "time": later["time"].min()}
    live.record([guest, guest | {"user": buyers[1]}])  # the guest turns out to be a buyer who is counted
    live.forget_user([buyers[2], "new3"])

    table = pd.concat([shop_rows(), later], ignore_index=True)
    check = Checker(
        judged_shop(table[~table["user"].isin([buyers[2], "new3"])]), "bought", people="visitors?"
    )
    for item in ("teapot-green", "teapot-white", *["kettle"] * (name == "blend")):
        for asked in ({"user": "new1"}, {"user": "new0"}, {"basket": ["teapot-green"]}, {"history": []}):
            check(live.explain(item=item, **asked), TITLES | {"kettle": "Green Kettle"})
    assert set(check.kinds) >= {"together", "total", "recent"}


def test_an_item_with_no_likes_is_described_by_the_events_that_it_has():
    live, log = neuralcf.Live(shop("blend")), shop_rows()
    live.put_items([{"item": "kettle", "title": "Green Kettle"}])
    facts = {one["cause"]: one["fact"] for one in live.explain("u1", "kettle").causes}
    assert facts["Its age"] == "Nobody has bought it."
    views = pd.DataFrame({"user": ["u2", "u3"], "item": "kettle", "event": "view", "time": log["time"].max()})
    live.record(views)
    check = Checker(judged_shop(pd.concat([log, views], ignore_index=True)), "bought")
    check(why := live.explain("u1", "kettle"), TITLES | {"kettle": "Green Kettle"})
    assert any("2 people have interacted with it, and 2 did" in (one["fact"] or "") for one in why.causes)


def test_a_recorded_type_that_the_log_lacks_changes_the_verb():
    log = pd.DataFrame({"user": [*"uuvv"], "item": [*"abac"], "quantity": 2})
    live = neuralcf.Live(neuralcf.train(log, "itemknn", validation=False))
    assert "2 people have bought it" in live.explain(item="a", history=[]).summary
    live.record([{"user": "w", "item": "a", "event": "like"}])
    assert "3 people have bought or liked it" in live.explain(item="a", history=[]).summary


def test_the_log_is_indexed_once_for_all_of_a_models_reasons(monkeypatch):
    shop("ease").explain("u1", "teapot-green")
    monkeypatch.setattr(Counts, "_rows_by_item", None)
    monkeypatch.setattr("neuralcf.recommender.counts.verbs_of", None)
    assert any(one["fact"] for one in shop("ease").explain("u2", "lantern-white").causes)
