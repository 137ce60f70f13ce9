"""Pins, boosts and offsets, alone and with the other list rules."""

import numpy as np
import pytest

import neuralcf
from neuralcf.io.datasets.generated import demo_log


@pytest.fixture(scope="module")
def data():
    log = demo_log()
    log = log[log["user"].str[1:].astype(int) <= 100]
    items = log[["item"]].drop_duplicates()
    items["shelf"] = [f"shelf {name}" for name in np.resize(list("abcdef"), len(items))]
    return neuralcf.read(log[["user", "item", "time"]], item_features=items)


@pytest.fixture(scope="module")
def knn(data):
    with pytest.warns(neuralcf.NeuralCFWarning, match="learns nothing"):
        return neuralcf.ItemKNN().fit(data, validation=False)


def items(model, user="u7", **request):
    return model.recommend(user, **request)["item"].tolist()


def gains(model, user, factor, **request):
    """Return the scores of shelf a's items before and after a boost."""
    asked = {"k": 1000, "filter": "shelf=shelf a", **request}
    plain = model.recommend(user, **asked).set_index("item")["score"]
    boosted = model.recommend(user, boost={"shelf=shelf a": factor}, **asked).set_index("item")["score"]
    return plain.to_numpy(), boosted[plain.index].to_numpy()


def test_pins_come_first_in_order_and_once(knn):
    plain = items(knn, k=40)
    pins = [plain[30], plain[1], plain[30]]
    assert items(knn, k=5, pin=pins) == [plain[30], plain[1], plain[0], plain[2], plain[3]]
    assert items(knn, k=1, pin=pins) == [plain[30]]
    assert items(knn, k=5, pin=pins, diversity=0.5)[:2] == pins[:2]


def test_a_pin_that_is_unknown_or_ruled_out_is_skipped_with_a_notice(knn):
    plain, seen = items(knn, k=40), items(knn, seen="only")[0]
    with pytest.warns(neuralcf.NeuralCFWarning) as caught:
        listed = items(knn, k=2, pin=["nothing", seen, plain[9], plain[20]], exclude=[plain[9]])
    assert listed == [plain[20], plain[0]]
    assert "'nothing'" in str(caught[0].message)
    assert f"'{seen}' and '{plain[9]}'" in str(caught[1].message).replace("', '", "' and '")


def test_pins_pass_a_cap_and_count_towards_it(knn):
    shelf = items(knn, k=1000, filter="shelf=shelf a")
    listed = items(knn, k=20, pin=shelf[-2:], max_per="shelf=1")
    assert listed[:2] == shelf[-2:] and len(listed) == 7 and not set(listed[2:]) & set(shelf)


@pytest.mark.parametrize(
    "rules", [{}, {"diversity": 0.6}, {"max_per": "shelf=12", "boost": "shelf=shelf b:3"}]
)
def test_pages_fit_together(knn, rules):
    pin = items(knn, k=40)[-1]
    pages = [knn.recommend("u7", k=10, offset=offset, pin=pin, **rules) for offset in range(0, 70, 10)]
    assert [rank for page in pages for rank in page["rank"]] == list(range(1, 71))
    assert len({item for page in pages for item in page["item"]}) == 70
    assert items(knn, k=4, offset=3, pin=pin, **rules) == pages[0]["item"].tolist()[3:7]
    assert items(knn, offset=10_000, **rules) == []


def test_a_boost_multiplies_the_odds_of_a_user_and_of_a_stranger(data):
    blend = neuralcf.train(data, settings={"epochs": 1, "factors": 8}, threads=1)
    live = neuralcf.Live(blend)
    live.record([{"user": "u8", "item": items(blend)[0]}])
    for model, user, request in ((blend, "u7", {}), (live, "u7", {}), (live, None, {"history": ()})):
        logits, boosted = gains(model, user, 2, **request)
        assert boosted - logits == pytest.approx(np.log(2), abs=1e-4)
    counts, boosted = gains(blend, None, 2, history=())
    assert boosted == pytest.approx(2 * counts)


def test_a_boost_does_not_depend_on_the_unit_of_other_scores(knn, monkeypatch):
    boosted = items(knn, k=30, boost="shelf=shelf a:3")
    assert boosted != items(knn, k=30) == items(knn, k=30, boost="shelf=shelf a:1")
    assert items(knn, ["u8", "u7"], k=30, boost="shelf=shelf a:3")[30:] == boosted
    assert items(knn, k=29, boost="shelf=shelf a:3", exclude=boosted[0]) == boosted[1:]
    scorer = type(knn.fitted.scorer)
    score = scorer.score
    monkeypatch.setattr(scorer, "score", lambda *arguments: 1024 * score(*arguments))
    assert items(knn, k=30, boost="shelf=shelf a:3") == boosted


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        *(
            ({"boost": f"shelf=shelf a{end}"}, "a factor above 0")
            for end in (":0", ":-2", ":nan", ":inf", "")
        ),
        ({"boost": "colour=red:2"}, "Unknown column 'colour' in boost"),
        ({"offset": -1}, "offset"),
        ({"avoid_shown": True}, "needs a store. Give store to"),
    ],
)
def test_a_bad_rule_is_refused(knn, request_, message):
    with pytest.raises(neuralcf.NeuralCFError, match=message):
        knn.recommend("u7", **request_)
