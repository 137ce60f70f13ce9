"""A forgotten user stays forgotten, with their guest rows and the side files that held them."""

import pandas as pd
import pytest

import neuralcf

VISITS = [
    ("ann", "a", "s1", "2024-01-01 10:00"),
    ("ann", "b", "s1", "2024-01-01 10:05"),
    ("bob", "a", "s2", "2024-01-02 10:00"),
    ("", "b", "s3", "2024-01-02 11:00"),
    ("", "rare", "visit-of-ann", "2024-01-02 23:50"),
]
AFTER_LOGIN = ("ann", "a", "visit-of-ann", "2024-01-03 00:10")


def table(rows):
    return pd.DataFrame(rows, columns=["user", "item", "session", "time"])


def fit(rows):
    return neuralcf.Popular().fit(table(rows), validation=False)


def events(model):
    data = model.fitted.data
    return sorted(zip(data.users.ids[data.user], data.items.ids[data.item], data.time, strict=True))


@pytest.mark.parametrize("overlap", [0, 1, 5])
def test_a_guest_who_logs_in_is_learned_once_as_in_training(overlap):
    model = fit(VISITS).update(table([*VISITS[5 - overlap :], AFTER_LOGIN]))
    assert events(model) == events(fit([*VISITS, AFTER_LOGIN]))
    assert model.info()["update"]["new_events"] == 1
    assert model.update(table(VISITS)).info()["update"]["new_events"] == 0


def test_guest_rows_go_with_their_user_and_do_not_come_back(tmp_path):
    model = fit(VISITS).update(table([AFTER_LOGIN]), forget_user="ann")
    model.save(tmp_path / "m.ncf")
    assert not any(word in (tmp_path / "m.ncf").read_bytes() for word in (b"of-ann", b"rare"))
    model = neuralcf.load(tmp_path / "m.ncf").update(table(VISITS))
    assert events(model) == events(fit(VISITS[2:4]))
    assert "rare" not in model.data.items


def test_only_the_events_after_the_forgetting_are_learned():
    model = fit(VISITS).update(forget_user="bob")
    tomorrow = (pd.Timestamp.now() + pd.Timedelta(days=2)).strftime("%Y-%m-%d %H:%M")
    model.update(table([*VISITS, ("bob", "a", "s8", "2024-01-05 10:00"), ("bob", "b", "s9", tomorrow)]))
    assert [item for user, item, _ in events(model) if user == "bob"] == ["b"]
    assert "forgotten" not in model.info()


def test_with_no_dates_no_row_of_a_forgotten_user_is_learned_and_forgetting_twice_is_no_error():
    log = table(VISITS[:3])[["user", "item"]]
    model = neuralcf.Popular().fit(log, validation=False).update(forget_user="ann").update(log)
    assert model.update(forget_user="ann").data.users.ids.tolist() == ["bob"]


def test_saving_deletes_the_side_files_that_hold_the_user_and_no_others(tmp_path):
    fit(VISITS).save(tmp_path / "m.ncf")
    fit(VISITS).save(tmp_path / "m.ncf.partial")
    fit([*VISITS, ("cy", "a", "s7", "2024-01-03 09:00")]).save(tmp_path / "m.ncf.rejected")
    neuralcf.load(tmp_path / "m.ncf").update(forget_user="cy").save(tmp_path / "m.ncf")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.ncf", "m.ncf.partial"]


def test_guests_do_not_become_users_of_a_model_that_has_no_sessions():
    model = neuralcf.Popular().fit(table(VISITS[:3]).drop(columns="session"), validation=False)
    with pytest.warns(neuralcf.NeuralCFWarning) as caught:
        model.update(table(VISITS), session_col="session")
    assert any("Dropped 2 rows with no user" in str(warning.message) for warning in caught)
    assert model.data.users.ids.tolist() == ["ann", "bob"]
