import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from logs import log_of, log_s
from models_by_name import BUILT_IN, model_class

import neuralcf
from neuralcf import NeuralCFError
from neuralcf.evaluation.validation import RankingValidation
from neuralcf.experiments.tuning import objective, search
from neuralcf.experiments.tuning.sampler import Sampler
from neuralcf.experiments.tuning.space import SearchSpace
from neuralcf.models.item_based.ease import EASEScorer
from neuralcf.models.ncf.mf import MFScorer

QUICK = {"epochs": 2, "factors": 8, "batch_size": 4096}


def tastes(seed=0):
    """120 users in four groups, each with 12 of their group's 20 items, rated by the group's taste."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"i{user % 4 * 15 + item}", rng.integers(10**6), 1 + (item + user % 2) % 5)
        for user in range(120)
        for item in rng.choice(20, 12, replace=False)
    ]
    return log_of(rows, ("time", "rating"))


DATA = tastes()


def tune(model, data=DATA, **options):
    return neuralcf.tune(data, model, threads=1, **options)


def space_of(name, preset=None, **fixed):
    return SearchSpace(model_class(name)(preset=preset, **fixed), DATA, fixed, {})


def column(result, key):
    return [trial[key] for trial in result.trials]


def spy(monkeypatch, owner, name, before):
    """Calls `before` with the arguments of each call of a method."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: (before(*args), real(*args))[1])


def test_the_best_trial_wins_and_learns_every_row(monkeypatch):
    monkeypatch.setattr(neuralcf.IALS.Settings, "defaults", {"factors": 1})
    result = tune("ials", settings={"epochs": 3}, vary={"factors": [2, 16, 3]})
    assert result.score == max(column(result, "score")) > result.default_score
    assert (result.best_trial, result.settings["factors"], result.model.settings.factors) == (3, 16, 16)
    assert len(result.model.data) == len(DATA)


def test_the_first_trial_is_what_train_does_and_the_rest_skip_its_finish(monkeypatch):
    trained = neuralcf.train(DATA, "mf", settings=QUICK, seed=3, threads=1).info()
    finished = []
    spy(monkeypatch, MFScorer, "refit", lambda *args: finished.append(1))
    result = tune("mf", settings=QUICK, trials=3, seed=3)
    assert result.default_score == trained["validation"]["metrics"]["ndcg@10"]
    assert finished == [1]


@pytest.mark.parametrize("name", ["ease", "itemknn"])
def test_the_first_trial_has_what_a_models_own_search_would_choose(name):
    trained, result = neuralcf.train(DATA, name, threads=1), tune(name, trials=1)
    assert trained.settings != space_of(name).defaults
    assert result.model.settings == trained.settings
    assert result.default_score == trained.info()["validation"]["metrics"]["ndcg@10"]


def test_a_study_that_another_search_is_using_is_refused(tmp_path, monkeypatch):
    study, run_trial = tmp_path / "study.json", objective.Objective.run

    def run_beside_another(*arguments):
        monkeypatch.setattr(objective.Objective, "run", run_trial)
        with ThreadPoolExecutor() as other, pytest.raises(NeuralCFError, match="Another search is using"):
            other.submit(tune, "ease", trials=1, study=study).result()
        run_trial(*arguments)

    monkeypatch.setattr(objective.Objective, "run", run_beside_another)
    assert len(tune("ease", trials=2, study=study).trials) == 2


def test_trials_share_one_sample_of_users(monkeypatch):
    """`train` would score more users for a model with more negatives."""
    monkeypatch.setattr("neuralcf.evaluation.validation._FEWEST_USERS", 5)
    monkeypatch.setattr(MFScorer, "scores_per_sample", 2)
    samples, running, run_trial = set(), [], objective.Objective.run

    def marked(*arguments):
        running.append(1)
        run_trial(*arguments)
        running.pop()

    def note(validation, *_):
        if running:
            samples.add(tuple(validation.targets.query.users))

    monkeypatch.setattr(objective.Objective, "run", marked)
    spy(monkeypatch, RankingValidation, "_evaluate", note)
    tune("mf", settings=QUICK | {"negatives": "auto"}, vary={"l2": [0.01]})
    tune("mf", settings=QUICK, vary={"negatives": [1, 16]})
    assert len(samples) == 1
    assert len(samples.pop()) < 60


def test_after_a_solved_models_own_search_a_trial_is_one_solve(monkeypatch):
    solves = []
    spy(monkeypatch, EASEScorer, "solve", lambda scorer, *_: solves.append(scorer.settings.l2))
    neuralcf.train(DATA, "ease", threads=1)
    own_search = solves[:-1]  # the last solve is on all rows
    solves.clear()
    result = tune("ease", trials=4)
    trials = [row["l2"] for row in column(result, "settings")]
    assert solves == own_search + trials + [result.settings["l2"]] * 2


def test_for_ratings_lower_is_better():
    result = tune("mf", task="ratings", settings=QUICK, trials=4)
    assert (result.metric, result.settings["task"]) == ("rmse", "ratings")
    assert result.score == min(column(result, "score")) < max(column(result, "score"))
    assert set(result.trials[1]["settings"]) == {"learning_rate", "weight_decay"}


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("popular", "blend")])
def test_the_declared_ranges_give_settings_that_the_model_accepts(name):
    space, rng = space_of(name), np.random.default_rng(0)
    for _ in range(8):
        point = {
            axis.key: rng.integers(len(axis.choices)) if axis.choices else rng.choice([axis.low, axis.high])
            for axis in space.axes
        }
        values = space.settings_at(point)
        assert values
        space.model_class(**space.fixed | values)


@pytest.mark.parametrize("name", [name for name in BUILT_IN if model_class(name).Settings.grids])
def test_a_papers_grid_is_valid_to_its_far_corner(name):
    space = space_of(name, "paper")
    assert [axis.key for axis in space.axes] == [axis.key for axis in space._preset_axes()]
    corner = space.settings_at({axis.key: len(axis.choices) - 1 for axis in space.axes})
    assert space.model_class(preset=space.preset, **space.fixed | corner).preset == "paper"


def test_the_tower_of_the_ncf_grid_ends_in_its_factors():
    space = space_of("neumf", "paper", batch_size=256)
    found = [space.settings_at(point) for point in space.grid_points()]
    assert len(found) == 16
    assert {(values["factors"], values["layers"][-1]) for values in found} == {
        (f, f) for f in (8, 16, 32, 64)
    }


def test_a_range_follows_the_default_that_the_other_settings_lead_to():
    space = space_of("lightgcn")
    pooled = space.point_of({}) | {"negatives": 2.0, "learning_rate": 2.0}
    assert space.settings_at(pooled)["negatives"] == pytest.approx(512, abs=5)
    assert space.settings_at(pooled)["learning_rate"] == pytest.approx(2 * space.defaults.learning_rate)
    pairwise = space.settings_at(pooled | {"loss": 2})
    assert (pairwise["loss"], pairwise["negatives"]) == ("bpr", 16)
    assert "temperature" in space.settings_at(pooled).keys() - pairwise.keys()


def test_the_sampler_closes_in_on_the_optimum():
    sampler, places = Sampler(space_of("ease"), 0, higher_is_better=False), []
    for number in range(1, 26):
        point = next(sampler.suggest())
        places.append(abs(np.log(point["l2"] / 8)))
        sampler.add_trial(
            search.Trial(number=number, point=point, settings={}, state="complete", score=places[-1])
        )
    assert np.median(places[15:]) < 0.7


def test_refused_repeated_and_idle_combinations_cost_no_trial(caplog):
    caplog.set_level(logging.INFO, "neuralcf")
    vary = {"loss": "log,softmax", "shared_negatives": "false,true", "temperature": "0.1,0.2"}
    result = tune("mf", settings=QUICK, vary=vary)
    assert column(result, "state").count("failed") == 0
    assert [row["loss"] for row in column(result, "settings")] == ["log"] + ["softmax"] * 4
    assert caplog.text.count("shared_negatives needs loss=softmax") == 1


def test_a_small_space_ends_when_it_is_used_up():
    result = tune("itemrank", settings={"neighbours": 10}, trials=9)
    own_choice = neuralcf.train(DATA, "itemrank", settings={"neighbours": 10}, threads=1).settings.damping
    assert sorted(row["damping"] for row in column(result, "settings")) == sorted(
        {own_choice, 0.2, 0.5, 0.85}
    )


def test_a_trial_fails_alone(monkeypatch):
    def short_of_memory(scorer, *_):
        if scorer.settings.factors == 9:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    spy(monkeypatch, MFScorer, "fit", short_of_memory)
    result = tune("mf", settings={"epochs": 1, "batch_size": 4096}, vary={"factors": [10**10, 9, 8]})
    assert column(result, "state") == ["complete", "failed", "failed", "complete"]
    assert "GB of memory" in result.trials[1]["error"]
    result = tune("mf", settings=QUICK | {"optimizer": "sgd"}, vary={"learning_rate": [1e30]})
    assert "finite" in result.trials[1]["error"]
    with pytest.raises(NeuralCFError, match=r"No trial gave a score.*GB of memory"):
        tune("mf", settings={"factors": 10**10}, trials=2)


def test_a_hopeless_trial_is_pruned():
    rates = [0.05, 0.06, 0.07, 1e-7]
    result = tune("mf", settings=QUICK | {"epochs": 6}, vary={"learning_rate": rates})
    assert column(result, "state") == ["complete"] * 4 + ["pruned"]
    assert len(result.trials[-1]["curve"]) == 3


@pytest.mark.parametrize(("model", "settings"), [("mf", QUICK), ("ials", {"factors": 4, "epochs": 3})])
def test_time_stops_a_running_trial_but_not_the_first(model, settings, monkeypatch, tmp_path):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (objective, search):
        monkeypatch.setattr(module, "time", clock)
    spy(monkeypatch, objective.Objective, "_fit_and_score", lambda *_: setattr(clock, "now", clock.now + 40))
    options = {"settings": settings, "study": tmp_path / "study"}
    assert column(tune(model, minutes=0.5, **options), "state") == ["complete"]
    stopped = tune(model, minutes=1, **options)
    assert column(stopped, "state") == ["complete", "stopped"]
    again = tune(model, trials=2, **options)
    assert column(again, "state") == ["complete", "complete"]
    assert column(again, "settings") == column(stopped, "settings")


def test_an_interrupted_study_goes_on_as_if_it_had_not_been(monkeypatch, tmp_path):
    whole, calls = tune("ease", trials=9), []

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 8:
            raise KeyboardInterrupt

    spy(monkeypatch, objective.Objective, "_fit_and_score", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tune("ease", trials=9, study=tmp_path / "study")
    resumed = tune("ease", trials=9, study=tmp_path / "study")
    assert len(calls) == 10
    assert all(column(resumed, key) == column(whole, key) for key in ("settings", "score"))


def test_a_trial_in_which_the_process_dies_is_tried_once_more(monkeypatch, tmp_path):
    path, left = tmp_path / "study", []
    spy(monkeypatch, objective.Objective, "_fit_and_score", lambda *_: left.append(path.read_text()))
    states = []
    for _ in range(3):
        states.append(column(tune("ease", trials=2, study=path), "state")[-1])
        path.write_text(left[-1])  # as a kill in the last trial leaves it
    assert states == ["complete", "complete", "failed"]
    assert [trial["state"] for trial in json.loads(left[-1])["trials"]] == ["complete", "running"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": tastes(1)}, "data"),
        ({"model": "ease", "settings": {}}, "model"),
        ({"settings": {"shrink": 6}}, "fixed settings"),
        ({"vary": {"neighbours": [3, 4]}}, "grid"),
        ({"seed": 1}, "seed"),
        ({"validate_by": "random"}, "way of validating"),
    ],
)
def test_a_study_of_something_else_is_refused_and_kept(change, cause, tmp_path):
    options = {"model": "itemknn", "settings": {"shrink": 5}, "trials": 1, "study": tmp_path / "study"}
    tune(**options)
    before = options["study"].read_bytes()
    with pytest.raises(NeuralCFError, match=f"the {cause}.* changed. Delete it"):
        tune(**options | change)
    assert options["study"].read_bytes() == before


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("popular", {}, "no setting to search"),
        ("ease", {"settings": {"l2": 5}}, "every setting that could be searched is fixed by settings"),
        ("ease", {"preset": "paper"}, "has no grid"),
        ("ease", {"trials": 2, "minutes": 1}, "not both"),
        ("ease", {"trials": 0}, "at least 1"),
        ("ease", {"minutes": float("nan")}, "above 0"),
        ("ease", {"data": log_s()}, "100 usable validation rows"),
        ("ease", {"vary": {"l2": [5, -1]}}, "Bad setting l2=-1"),
        ("ease", {"vary": {"l2": "5, 5"}}, "distinct values"),
        ("ease", {"vary": {"l2": [5]}, "settings": {"l2": 6}}, "it is fixed by settings"),
        ("mf", {"vary": {"lr": [0.1]}}, "Did you mean 'learning_rate'"),
        ("mf", {"vary": {"rho": [2, 3]}}, "no effect"),
        ("mf", {"vary": {"stop_on": ["hr@5"]}}, "scored in the same way"),
    ],
)
def test_a_bad_request_is_refused_before_any_trial(model, options, message, monkeypatch):
    monkeypatch.setattr(objective.Objective, "run", lambda *_: pytest.fail("a trial ran"))
    with pytest.raises(NeuralCFError, match=message):
        tune(model, **options)


def test_without_optuna_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(NeuralCFError, match=r"\.\[tune\]"):
        tune("ease")
