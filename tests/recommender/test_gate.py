import copy
import pickle

import numpy as np
import pytest
from nights import days, shuffled

import neuralcf

SPOILED_EXPORTS = {
    "cut off": (lambda log: log[: len(log) * 2 // 3], "span"),
    "without its start": (lambda log: log[len(log) // 2 :], "span"),
    "shuffled": (shuffled, "agreement"),
    "new item ids": (lambda log: log.assign(item="SKU-" + log["item"]), "items"),
    "new user ids": (lambda log: log.assign(user=log["user"].str.upper()), "users"),
    "half the catalogue": (lambda log: log[log["item"].str[1:].astype(int) % 2 == 0], "items"),
    "no dates": (lambda log: log.drop(columns="time"), "span"),
}
SPOILED_DAYS = {
    "shuffled": (shuffled, "pairing"),
    "new item ids": (SPOILED_EXPORTS["new item ids"][0], "new rows' items"),
    "new user ids": (SPOILED_EXPORTS["new user ids"][0], "new rows' users"),
}


def fit(log, gate=None, **settings):
    return neuralcf.EASE(**settings).fit(neuralcf.read(log), validation=False, gate=gate)


def outcomes(verdict):
    return {check.name: check.passed for check in verdict.checks}


@pytest.fixture(scope="module")
def live():
    return fit(days(0, 40))


def test_an_ordinary_export_passes_every_check(live):
    assert set(outcomes(fit(days(0, 42), live).verdict).values()) == {True}


def test_ordinary_updates_pass_and_give_the_model_that_they_would_without_a_gate(live):
    gated, plain = copy.copy(live), copy.copy(live)
    for day in range(40, 45):
        assert outcomes(gated.update(days(day, day + 1), gate=True).verdict)["pairing"]
        plain.update(days(day, day + 1), gate=False)
    assert gated.info()["model_id"] == plain.info()["model_id"] != live.info()["model_id"]


@pytest.mark.parametrize("fault", SPOILED_EXPORTS)
def test_a_spoiled_export_is_rejected(live, fault):
    spoil, check = SPOILED_EXPORTS[fault]
    with pytest.raises(neuralcf.Rejected, match="failed the gate") as caught:
        fit(spoil(days(0, 42)), live)
    assert outcomes(caught.value.verdict)[check] is False
    assert caught.value.model.info()["model_id"] != live.info()["model_id"]


@pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
@pytest.mark.parametrize("fault", SPOILED_DAYS)
def test_a_spoiled_day_is_rejected_and_changes_nothing(live, fault):
    spoil, check = SPOILED_DAYS[fault]
    model = copy.copy(live)
    with pytest.raises(neuralcf.Rejected) as caught:
        model.update(spoil(days(40, 42)))
    assert outcomes(caught.value.verdict)[check] is False
    assert model.info()["model_id"] == live.info()["model_id"]
    assert pickle.loads(pickle.dumps(caught.value)).verdict == caught.value.verdict


@pytest.mark.filterwarnings("ignore::neuralcf.NeuralCFWarning")
@pytest.mark.parametrize("fault", SPOILED_DAYS)
def test_old_days_that_come_again_spoiled_are_rejected(live, fault):
    spoil, check = SPOILED_DAYS[fault]
    with pytest.raises(neuralcf.Rejected) as caught:
        copy.copy(live).update(spoil(days(30, 40)))
    assert outcomes(caught.value.verdict)[check] is False


def test_late_rows_of_new_users_may_fill_in_the_old_days(live):
    late = days(30, 40)[::7]
    late = late.assign(user="branch-" + late["user"], time=late["time"] + np.timedelta64(1, "ms"))
    assert copy.copy(live).update(late[:-1]).info()["update"]["new_events"] == len(late) - 1


def test_a_few_trial_rows_do_not_keep_out_the_real_log_that_starts_long_after():
    model = fit(days(0, 1)[:12])
    assert outcomes(model.update(days(40, 44)).verdict)["span"]


def test_the_nights_of_a_log_with_no_tastes_pass():
    log = shuffled(days(0, 50))
    model = neuralcf.ItemKNN().fit(neuralcf.read(log[:3000]), validation=False)
    for start in range(3000, 15_000, 2000):
        assert outcomes(model.update(log[start : start + 2000]).verdict)["pairing"] is not False


@pytest.mark.parametrize("rows", [1, 12, 40])
def test_small_nights_of_a_shop_with_many_newcomers_pass(rows):
    log = days(0, 20)
    is_newcomer = np.random.default_rng(2).random(len(log)) < 0.5
    log["user"] = log["user"].where(~is_newcomer, [f"new{row}" for row in range(len(log))])
    model = neuralcf.Popular().fit(neuralcf.read(log[:3000]), validation=False)
    for start in range(3000, 3000 + 30 * rows, rows):
        model.update(log[start : start + rows])
    assert len(model.data) == 3000 + 30 * rows


def test_a_worse_model_of_a_sound_log_fails_on_accuracy(live):
    with pytest.raises(neuralcf.Rejected) as caught:
        neuralcf.Popular().fit(neuralcf.read(days(0, 42)), validation=False, gate=live)
    assert [name for name, passed in outcomes(caught.value.verdict).items() if not passed] == ["accuracy"]


def test_the_candidate_is_scored_before_it_learns_the_later_rows(live):
    finding = fit(days(0, 45), live).verdict.checks[-1].finding
    assert "standard error of the difference is 0.0000" in finding  # without them, it is the live model again


def test_with_few_later_rows_it_says_that_structure_decides(live):
    accuracy = fit(days(0, 41)[:-295], live).verdict.checks[-1]
    assert accuracy.passed is None
    assert "can be scored on the new rows. The other checks decide" in accuracy.finding


def test_users_who_are_forgotten_on_purpose_do_not_count_as_lost(live):
    gone = [f"u{user}" for user in np.arange(100)]
    assert copy.copy(live).update(forget_user=gone, gate=True).info()["users"] == 200


def test_the_first_night_has_nothing_to_pass_against(tmp_path):
    assert fit(days(0, 5), tmp_path / "none.ncf").verdict is None
