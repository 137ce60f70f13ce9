"""What `auto` stands for in `train`, `tune` and `compare`."""

import pytest
from logs import clubs

import neuralcf
from neuralcf import NeuralCFError

QUICK = {"epochs": 1, "batch_size": 4096}
TIMED, BARE = clubs(), clubs().drop(columns="time")
each_log = pytest.mark.parametrize(
    ("log", "network"), [(TIMED, "context-ncf"), (BARE, "neumf")], ids=["timed", "bare"]
)


def train(log, model="auto", settings=None, **options):
    settings = QUICK | (settings or {})
    return neuralcf.train(log, model, settings=settings, validation=False, threads=1, **options)


@each_log
def test_auto_ranks_with_a_blend_whose_network_takes_the_settings(log, network):
    model = train(log, settings={"Factors": 6}, task="ranking")
    assert (model.name, model.settings.members[0]) == ("blend", network)
    assert model.settings.factors == model.fitted.scorer.network.settings.factors == 6
    alone = train(log, network, {"factors": 6}).info()["settings"]
    assert model.info()["settings"] == alone | {"members": list(model.settings.members)}


@each_log
@pytest.mark.parametrize(
    "options", [{"task": "Ratings"}, {"settings": {"Task": "ratings"}}, {"preset": "paper"}], ids=str
)
def test_ratings_and_presets_get_the_network_alone(log, network, options):
    assert train(log, **options).name == network


@pytest.mark.parametrize(
    ("log", "network", "settings"),
    [
        (TIMED, "context-ncf", {"pretrain": True}),
        (TIMED, "context-ncf", {"layers": "16-8"}),
        (TIMED, "context-ncf", {"trend": False, "half_lives": "1,2,3"}),
        (TIMED, "context-ncf", {"factors": 0}),
        (TIMED, "context-ncf", {"context": True}),
        (BARE, "neumf", {"history": "auto"}),
        (BARE, "neumf", {"alpha": 0.1}),
    ],
)
def test_a_bad_setting_gets_the_networks_own_message(log, network, settings):
    with pytest.raises(NeuralCFError) as alone:
        train(log, network, settings)
    with pytest.raises(NeuralCFError) as blended:
        train(log, "auto", settings)
    assert str(blended.value) == str(alone.value)


def test_members_may_name_the_other_network_but_need_a_blend():
    assert train(TIMED, settings={"members": "neumf,next", "layers": "16-8"}).settings.layers == (16, 8)
    with pytest.raises(NeuralCFError, match="members would have no effect"):
        train("absent.csv", settings={"members": "next"}, task="ratings")


def test_the_papers_form_of_the_network_can_rank_in_a_blend():
    model = train(TIMED, settings={"form": "paper"})
    assert len(model.recommend("u1", k=3)) == 3 and model.explain("u1", "i1-0").signals


def test_tuning_a_blend_scores_its_network_and_resumes_as_a_blend(tmp_path):
    options = {"data": clubs(180).drop(columns="rating"), "vary": {"factors": [4]}, "threads": 1}
    alone = neuralcf.tune(model="context-ncf", settings=QUICK, **options)
    options |= {"settings": QUICK | {"members": "next"}, "study": tmp_path / "study"}
    first, resumed = neuralcf.tune(**options), neuralcf.tune(**options)
    assert [trial["score"] for trial in first.trials] == [trial["score"] for trial in alone.trials]
    assert resumed.trials == first.trials
    assert (resumed.model.name, resumed.tuned) == ("blend", "context-ncf")
    assert resumed.model.settings.members == ("context-ncf", "next")
    with pytest.raises(NeuralCFError, match="Cannot vary members"):
        neuralcf.tune(TIMED, vary={"members": ["next", "trend"]})


def test_compare_gives_the_blend_only_its_own_networks_settings():
    result = neuralcf.compare(TIMED, ["auto", "neumf"], settings=QUICK | {"fusion": "additive"}, threads=1)
    settings = {row["label"]: row["settings"] for row in result.models}
    assert not result.failed and settings["neumf"]["fusion"] == "additive"
    assert settings["blend"]["epochs"] == 1 and "fusion" not in settings["blend"]


def test_compare_varies_members_and_takes_the_network_for_ratings():
    varied = neuralcf.compare(TIMED, "auto", settings=QUICK, vary={"members": "next,trend+age"}, threads=1)
    assert {"blend members=next", "blend members=trend+age"} < set(varied.table.index)
    rated = neuralcf.compare(TIMED, "auto", settings=QUICK, task="ratings", threads=1)
    assert set(rated.table.index) == {"biases", "context-ncf"}
