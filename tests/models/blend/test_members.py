"""Which members a blend has, and which settings it refuses."""

import pytest
from fitted import log, rows

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.core.settings import RequestedSettings
from neuralcf.models.blend.scorer import BlendScorer
from neuralcf.models.blend.signals import neighbours
from neuralcf.recommender.fit import resolve_scorer


def members_of(data, **settings):
    data = log(data) if isinstance(data, str) else data
    requested = RequestedSettings.parse(BlendScorer.Settings, settings)
    return resolve_scorer(BlendScorer, requested, data).settings.members


@pytest.fixture(scope="module")
def ordered():
    table = rows("plain")
    return neuralcf.read(
        table.assign(position=table.groupby("user").cumcount()), time_col="position", time_format="order"
    )


@pytest.mark.parametrize(
    "given",
    [
        "ease,graph-filter",
        " Graph_Filter + EASE ",
        "ease graph-filter ease",
        "['ease', 'graph-filter']",
        ["graph-filter", "neumf", "ease"],
    ],
)
def test_members_can_be_written_in_several_ways(given):
    assert members_of("plain", members=given) == ("neumf", "ease", "graph-filter")


@pytest.mark.parametrize(
    "given", ["auto,graph-filter", "+graph-filter", " +graph-filter", ("graph-filter", "auto")]
)
def test_a_member_can_be_added_to_the_defaults(given):
    assert set(members_of("plain", members=given)) == {*members_of("plain"), "graph-filter"}


def test_the_defaults_follow_the_log(ordered):
    plain, timed, by_order = members_of("plain"), members_of("timed", members="auto"), members_of(ordered)
    assert (plain[0], timed[0], by_order[0]) == ("neumf", "context-ncf", "context-ncf")
    assert {"trend", "next", "repeats"} <= set(timed) - set(plain)
    assert "next" in by_order and not {"trend", "age"} & set(by_order)
    assert "text" not in (*plain, *timed)
    assert members_of("timed", members="auto,neumf") == ("neumf", *timed[1:])


def test_a_large_catalogue_gets_no_dense_member(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_EASE_ITEMS", 10)
    assert "graph-filter" in members_of("plain")
    assert "ease" not in (*members_of("plain"), *members_of("timed"))
    monkeypatch.setattr(neighbours, "MOST_GRAPH_FILTER_PAIRS", 10)
    assert "graph-filter" not in members_of("plain")


@pytest.mark.parametrize("name", ["trend", "repeats"])
def test_turning_an_input_of_the_network_off_drops_the_signal_too(name):
    model = neuralcf.train(log("timed"), "blend", settings={name: "false", "epochs": 1}, threads=1)
    assert set(members_of("timed")) - set(model.settings.members) == {name}
    assert getattr(model.fitted.algorithm.network.settings, name) is False
    assert name not in {signal.name for signal in model.fitted.algorithm.pipeline.signals}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"members": "eas"}, "(?s)member 'eas'.*ease"),
        ({"members": "auto,blend"}, "member of itself"),
        ({"members": 3}, "members"),
        ({"members": "next"}, "next needs times.*time_col"),
        ({"members": "text"}, "text needs titles.*item_features"),
        ({"task": "ratings"}, "only ranks"),
        ({"factors": 0}, "factors"),
        ({"colour": "red"}, "Unknown setting 'colour'"),
    ],
)
def test_what_cannot_be_blended_is_refused(settings, expected):
    with pytest.raises(NeuralCFError, match=expected):
        members_of("plain", **settings)


def test_trend_needs_dates_and_not_just_an_order(ordered):
    with pytest.raises(NeuralCFError, match="trend needs dates"):
        members_of(ordered, members="trend")
