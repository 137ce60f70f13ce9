import time

import numpy as np
import pytest
from logs import clubs, log_of

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning, Recommender, compare
from neuralcf.core import errors
from neuralcf.evaluation.significance import holm_correction
from neuralcf.experiments.comparison import cache, runner
from neuralcf.experiments.comparison.protocol import read_split
from neuralcf.models.item_based.ease import EASEScorer

QUICK = {"epochs": 1, "batch_size": 4096}


@pytest.fixture(scope="module")
def data():
    return neuralcf.read(clubs(), all_likes=True)


@pytest.fixture
def fits(monkeypatch):
    """The name of each model that is fitted, with how its validation rows are held out."""
    seen, fit = [], Recommender.fit

    def noted(model, *args, **options):
        seen.append((model.name, options.get("validate_by")))
        return fit(model, *args, **options)

    monkeypatch.setattr(Recommender, "fit", noted)
    return seen


def rows(result):
    return {row["label"]: row for row in result.models}


def test_a_comparison_in_which_every_model_fails_is_an_error(data, monkeypatch):
    def refuse(*_):
        raise NeuralCFError("Too many items.")

    monkeypatch.setattr(EASEScorer, "solve", refuse)
    with pytest.warns(NeuralCFWarning), pytest.raises(NeuralCFError, match=r"No model finished.*Too many"):
        compare(data, ["ease"], cache=False)


def test_a_kept_run_holds_no_users_id_and_is_reused_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("NEURALCF_CACHE", str(tmp_path))
    log = log_of([(f"person{user}", f"i{(user + n * n) % 30}") for user in range(40) for n in range(10)])
    first, again = compare(log, ["itemknn"]), compare(log, ["itemknn"])
    kept = [values.tobytes() for path in tmp_path.glob("*.npz") for values in dict(np.load(path)).values()]
    assert kept and not any(b"person" in content for content in kept)
    for fresh, reused in zip(first.runs, again.runs, strict=True):
        assert reused.reused and reused.result.record.lists == fresh.result.record.lists
        assert reused.result.per_user.equals(fresh.result.per_user)


def test_the_figures_are_those_of_evaluate_on_the_same_split(data, fits):
    result = compare(data, ["ease", "trending"], by="random", test_size=0.3, k=[5, 30], seed=3)
    assert fits == [("popular", "random"), ("ease", "random"), ("trending", "random")]
    train, test = neuralcf.split(data, "random", 0.3, seed=3)
    alone = neuralcf.evaluate(neuralcf.EASE().fit(train, validate_by="random", seed=3), test, [5, 30])
    best, *others = result.models
    assert best["metrics"] == pytest.approx(alone.metrics)
    low, high = best["intervals"]["ndcg@5"]
    assert (high - low) / 2 == pytest.approx(2 * alone.standard_errors["ndcg@5"], rel=0.01)
    assert result.verdict.startswith("ease wins on ndcg@5")
    tests = [row["against_best"] for row in others]
    assert [t["p"] for t in tests] == holm_correction([t["p_uncorrected"] for t in tests])
    assert all(t["interval"][0] < t["difference"] < t["interval"][1] < 0 for t in tests)
    assert result.table.loc["ease", "parameters"] == 45**2

    sizes, means = [g["users"] for g in result.groups], [g["metrics"]["ndcg@5"] for g in best["by_activity"]]
    assert len(sizes) == 4
    assert np.average(means, weights=sizes) == pytest.approx(alone.metrics["ndcg@5"])


def test_the_same_model_twice_is_a_tie(data):
    result = compare(data, ["ease", "EASE"])
    gap = rows(result)["ease (2)"]["against_best"]
    assert (gap["p"], gap["interval"], result.tied) == (1, (0, 0), ["ease (2)"])
    assert result.verdict.startswith("ease and ease (2) cannot be told apart")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"by": "time"}, "raise test_size."),
        ({"by": "random"}, "raise test_size, or repeat with another seed."),
        ({"by": "last"}, "hold out more rows with by='random' and test_size=0.2."),
        ({"test": log_of([("u0", "i1-0")])}, "give test rows for more users."),
    ],
)
def test_the_advice_on_a_tie_names_only_options_that_have_an_effect(data, options, remedy):
    assert compare(data, ["ease", "ease"], **options).advice.endswith(f"For more evidence, {remedy}")


def test_a_model_that_only_ranks_is_left_out_of_a_comparison_of_ratings(data):
    with pytest.warns(NeuralCFWarning, match="ease cannot predict ratings"):
        result = compare(data, ["ease", "mf"], task="ratings", settings=QUICK)
    assert set(rows(result)) == {"mf", "biases"} and list(result.left_out) == ["ease"]


def test_a_models_start_up_is_charged_to_none_of_its_runs_and_says_nothing(data, monkeypatch, caplog):
    solve, started = EASEScorer.solve, []

    def slow_at_first(*arguments):
        if not started:
            started.append(True)
            errors.log.info("Starting.")
            monkeypatch.setattr(time, "perf_counter", lambda clock=time.perf_counter: clock() + 1000)
        return solve(*arguments)

    monkeypatch.setattr(EASEScorer, "solve", slow_at_first)
    monkeypatch.setattr(runner, "_rehearsed", set())
    with caplog.at_level("INFO", "neuralcf"):
        result = compare(data, "ease", vary={"l2": [1, 2]})
    assert started and result.table["train_seconds"].max() < 1000 and "Starting." not in caplog.text


def test_settings_and_sweeps_go_to_the_models_that_have_them(data):
    vary = {"factors": [2, 4], "l2": "0.1,1"}
    found = rows(compare(data, ["ials", "ease", "itemknn"], settings={"epochs": 2}, vary=vary))
    grid = [f"ials factors={factors} l2={l2}" for factors in (2, 4) for l2 in (0.1, 1)]
    assert set(found) == {"popular", "itemknn", "ease l2=0.1", "ease l2=1", *grid}
    assert found[grid[2]]["settings"].items() >= {"factors": 4, "l2": 0.1, "epochs": 2}.items()


def test_a_preset_goes_to_the_models_that_have_it(data):
    result = compare(data, ["ease", "fism"], preset="paper", settings=QUICK)
    assert rows(result)["ease"]["settings"]["l2"] == 1320
    assert result.notes == ["No paper preset exists for fism, so our defaults apply."]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": ["eas"]}, "Did you mean 'ease'"),
        ({"settings": {"factors": 8}}, "None of popular, ease has it"),
        ({"settings": {"l2": -1}}, "ease: Bad setting l2=-1"),
        ({"vary": {"depth": [1]}}, "Unknown setting 'depth'"),
        ({"vary": {"seed": [1, 2]}}, "Give seed as"),
        ({"vary": {"l2": [1, "many"]}}, "Bad setting l2=many"),
        ({"vary": {"l2": "1,1"}}, "distinct values"),
        ({"vary": {"l2": []}}, "distinct values"),
        ({"vary": {"l2": [1]}, "settings": {"l2": 2}}, "both set"),
        ({"preset": "papre"}, "Did you mean 'paper'"),
        ({"task": "ratings"}, "ease cannot predict ratings"),
        ({"test": "test.csv", "by": "time"}, "not both"),
        ({"test_size": 2}, "test.size must be"),
        ({"k": 0}, "k must be"),
        ({"min_rating": 9}, "like"),
        ({"sampled": "absent.negative"}, "absent.negative"),
        ({"report": "absent/report.html"}, "folder does not exist"),
        ({"report": "report.pdf"}, "ending in .html"),
    ],
)
def test_bad_input_is_refused_before_any_training(data, fits, options, expected):
    with pytest.raises(NeuralCFError, match=expected):
        compare(data, **{"model": ["ease"]} | options)
    assert not fits


def test_a_useless_test_part_stops_at_the_baseline(data, fits):
    same_pairs_later = clubs().assign(time=lambda log: log["time"] + 10**8)
    with pytest.raises(NeuralCFError, match="Nothing to score"):
        compare(data, "ease", test=same_pairs_later)
    assert len(fits) == 1


@pytest.mark.parametrize(("error", "reason"), [(MemoryError(), "Out of memory"), (KeyError("x"), "KeyError")])
def test_one_failure_loses_no_other_model_and_is_tried_again(data, fits, monkeypatch, error, reason):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch, pytest.warns(NeuralCFWarning, match="ease failed"):
        patch.setattr(EASEScorer, "solve", fail)
        result = compare(data, ["ease", "itemknn"])
    assert set(rows(result)) == {"popular", "itemknn"} and reason in result.failed["ease"]
    fits.clear()
    assert not compare(data, ["ease", "itemknn"]).failed
    assert fits == [("ease", "time")]


def test_ctrl_c_stops_everything_and_keeps_what_finished(data, monkeypatch, run_cache):
    def stop(*_):
        raise RuntimeError("interrupted") from KeyboardInterrupt()

    monkeypatch.setattr(EASEScorer, "solve", stop)
    with pytest.raises(RuntimeError):
        compare(data, ["itemknn", "ease", "trending"])
    assert len(list(run_cache.iterdir())) == 2


def test_a_rerun_trains_nothing_and_gives_the_same_figures(data, fits):
    first = compare(data, "ials", settings={"epochs": 2}).to_dict()
    fits.clear()
    again = compare(data, "ials", settings={"epochs": "2"}).to_dict()
    assert not fits
    assert again == first | {"models": [row | {"reused": True} for row in first["models"]]}


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"test_size": 0.2}, {"seen": "include"}, {"sampled": 5}, {"min_rating": 2}, {"k": 7}],
)
def test_another_protocol_is_another_run(data, change):
    compare(data, "popular")
    assert not compare(data, "popular", **change).models[0]["reused"]


def test_other_rows_settings_negatives_or_source_are_another_run(data, monkeypatch, tmp_path):
    def reused(table=data, **options):
        return rows(compare(table, "ease", **options))["ease"]["reused"]

    assert not reused() and reused(clubs(), all_likes=True)
    assert not reused(clubs().replace({"item": {"i0-0": "i0-1"}}), all_likes=True)
    assert not reused(settings={"l2": 3})
    test = log_of([("u0", "i1-0")])
    for negative in ("i1-1", "i1-2"):
        (tmp_path / "n").write_text(f"(u0,i1-0) {negative}")
        assert not reused(test=test, sampled=tmp_path / "n")
    monkeypatch.setattr(cache, "_source_digest", lambda: "edited")
    assert not reused()


def test_a_derived_value_given_outright_is_the_same_run(data, fits):
    result = compare(data, "bpr", settings=QUICK, vary={"factors": "auto,32,16"})
    assert [rows(result)[f"bpr factors={n}"]["reused"] for n in ("auto", 32, 16)] == [False, True, False]


def test_the_cache_can_be_skipped_damaged_or_unwritable(data, fits, run_cache, monkeypatch):
    compare(data, "popular", cache=False)
    assert not run_cache.exists()
    compare(data, "popular")
    compare(data, "popular", cache=False)
    (file,) = run_cache.iterdir()
    for damaged in (file.read_bytes()[:-50], b"", b"text"):
        file.write_bytes(damaged)
        compare(data, "popular")
    assert len(fits) == 6
    monkeypatch.setenv("NEURALCF_CACHE", str(file / "below"))
    with pytest.warns(NeuralCFWarning, match="NEURALCF_CACHE"):
        assert compare(data, "ease").best == "ease"


@pytest.mark.parametrize("by", ["time", "last", "random"])
def test_validation_follows_the_split_that_a_given_test_part_shows(data, by):
    assert read_split(*neuralcf.split(data, by), None, None, 0, 1, {}).by == by


def test_ratings_are_compared_by_their_error_beside_the_biases(data):
    result = compare(data, "mf", task="ratings", settings=QUICK)
    train, test = neuralcf.split(data)
    alone = neuralcf.evaluate(neuralcf.MF(task="ratings", **QUICK).fit(train), test)
    assert rows(result)["biases"]["metrics"] == pytest.approx(alone.baselines["biases"])
    best, other = (row["metrics"]["rmse"] for row in result.models)
    assert best < other
    assert result.models[1]["against_best"]["difference"] == pytest.approx(other - best)
    assert np.mean(result.models[0]["intervals"]["rmse"]) == pytest.approx(best)


def test_a_shortlist_is_labelled_and_not_widened(data):
    settings = QUICK | {"shortlist": 12, "pretrain": False, "factors": 4}
    result = compare(data, "convncf", settings=settings)
    assert rows(result)["convncf"]["shortlist"] == 12
    assert "shortlist of 12" in result.notes[0]
    assert "ndcg@10" in (curve := rows(result)["convncf"]["by_k"]) and "ndcg@15" not in curve


def test_the_source_that_the_cache_key_skips_exists():
    assert all((cache._PACKAGE / folder).is_dir() for folder in cache._UNHASHED_SOURCE)
