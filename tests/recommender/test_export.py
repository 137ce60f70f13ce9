"""ONNX files, run in ONNX Runtime."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from fitted import DEFAULTS, RATINGS, Case, able, each, fitted, later_rows, log
from models_by_name import abilities_of

import neuralcf
from neuralcf import NeuralCFError, NeuralCFWarning
from neuralcf.models.blend import exported
from neuralcf.recommender.export import export

EXPORTABLE = able("export", DEFAULTS)
TRACED = ("mlp", "neumf", "blend")
"""Tracing a tower takes a second, so each case of these covers several variants."""
CASES = [case for case in able("export", DEFAULTS + RATINGS) if case.name not in TRACED] + [
    Case("neumf", "rich", "epochs=2"),
    Case("blend", "plain", "epochs=2"),
    Case("mlp", "rated", "epochs=2 layers=8-4 activation=tanh dropout=0.5"),
    Case("mf", "plain", "epochs=2 biases=true"),
    Case("mf", "plain", "epochs=2 loss=softmax"),
    Case("ngcf", "plain", "epochs=1 widths=8-4 equations=code"),
]


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    return session, np.array(json.loads(metadata["users"])), np.array(json.loads(metadata["items"]))


def run(session, users, items):
    return session.run(["scores"], {"users": np.int64(users), "items": np.int64(items)})[0]


def ours(model, users, items):
    """Every pair's score, which lists would not give for the items that a user dislikes."""
    pairs = pd.MultiIndex.from_product([users, items], names=["user", "item"]).to_frame(index=False)
    return model.predict(pairs).iloc[:, -1].to_numpy().reshape(len(users), -1)


@each(CASES)
def test_onnx_runtime_gives_our_scores(case, tmp_path):
    model = fitted(case)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.export(path := tmp_path / "m.onnx")
    said = [warning.message for warning in caught if warning.category is NeuralCFWarning]
    assert not said
    onnx.checker.check_model(path, full_check=True)
    assert str(Path(neuralcf.__file__).parent).encode() not in path.read_bytes()
    session, users, items = opened(path)
    assert ("grump" in users) == (case.form == "rated")
    expected = ours(model, users, items)
    for rows, columns in ((range(len(users)), range(len(items))), ([7], [3]), ([9, 2, 9], [5, 0, 5, 23])):
        wanted, found = expected[np.ix_(rows, columns)], run(session, rows, columns)
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("form", "members"),
    [("plain", "neumf"), ("plain", "auto,cooccurrence,graph-filter"), ("rich", "auto,neumf,ials")],
)
def test_a_blend_matches_predict_whatever_its_weights(form, members, tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "_BLOCK_USERS", 20)
    model = neuralcf.train(log(form), "blend", settings={"members": members, "epochs": 1}, threads=1)
    ranker, rng = model.fitted.algorithm.pipeline.ranker, np.random.default_rng(0)
    ranker.weights[:] = rng.normal(0, 0.2, ranker.weights.shape)
    ranker.seen_weights[1:] = rng.normal(0, 0.2, len(ranker.features) - 1)  # the network has none
    model.export(path := tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    session, users, items = opened(path)
    expected = ours(model, users, items)
    for rows, columns in ((range(45), range(24)), ([9, 2, 9], [5, 0, 5]), ([], [1]), ([1], [])):
        wanted = expected[np.ix_(rows, columns)]
        np.testing.assert_allclose(run(session, rows, columns), wanted, atol=1e-4, rtol=0, strict=True)
    for user, item in ((-1, 0), (0, -1), (45, 0), (0, 24)):
        with pytest.raises(Exception, match="out of data bounds"):
            run(session, [user], [item])


def test_a_blend_around_context_ncf_is_refused_with_what_to_train(tmp_path):
    with pytest.raises(NeuralCFError, match=r"(?s)as context-ncf cannot.*members=auto,neumf"):
        fitted(Case("blend", "timed", "epochs=1")).export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_export_ability_is_true(tmp_path):
    assert {case.name for case in CASES} == {case.name for case in EXPORTABLE}
    for case in set(DEFAULTS) - set(EXPORTABLE):
        with pytest.raises(NeuralCFError, match=rf"(?s){case.name} cannot be exported.*neumf, gmf.*ials"):
            fitted(case).export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
    assert "export" in neuralcf.info("neumf")["abilities"]
    assert "export" not in abilities_of("context-ncf")


def test_ratings_are_clipped_and_ids_come_back_unchanged(tmp_path):
    odd = [("가/나", '<b>"x"</b>'), ("007", "a b")]
    model = fitted(Case("mf", "rated", "epochs=2")).update(later_rows("rated", odd))
    network = model.fitted.algorithm.network
    network.users, network.items = 30 * network.users, 30 * network.items
    model.export(tmp_path / "m.onnx")
    session, users, items = opened(tmp_path / "m.onnx")
    assert set(pd.DataFrame(odd).stack()) < {*users, *items}
    found = run(session, range(len(users)), range(len(items)))
    assert (found.min(), found.max()) == (1, 5)
    np.testing.assert_allclose(found, ours(model, users, items), atol=1e-4)


@pytest.mark.parametrize(("user", "item"), [(-1, 0), (0, -1), (45, 0), (0, 24)])
def test_a_number_outside_the_tables_is_an_error(user, item, tmp_path):
    fitted(Case("ials")).export(tmp_path / "m.onnx")
    with pytest.raises(Exception, match="out of data bounds"):
        run(opened(tmp_path / "m.onnx")[0], [user], [item])


def full_disk(path, content):
    path.write_text("half")
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ((export, "_MOST_BYTES", 10_000), "an ONNX file holds at most 2 GB"),
        ((export, "find_spec", lambda name: None), r'pip install "\.\[onnx\]"'),
        ((Path, "write_bytes", full_disk), "No space left"),
    ],
)
def test_a_failed_export_leaves_the_old_file(fault, expected, tmp_path, monkeypatch):
    (path := tmp_path / "m.onnx").write_text("old")
    monkeypatch.setattr(*fault)
    with pytest.raises(NeuralCFError, match=expected):
        fitted(Case("ials")).export(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
