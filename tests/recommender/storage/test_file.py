"""The model file stands alone, and a damaged or hostile one is refused."""

import json
import pickle
import struct
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from logs import log_of, log_s
from safetensors import safe_open
from safetensors.numpy import save_file

import neuralcf
from neuralcf import NeuMF, NeuralCFError
from neuralcf.core.checksummed import checksum
from neuralcf.recommender.storage import file


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "s.ncf"
    NeuMF(epochs=1).fit(log_s()).save(path)
    return path


def rewritten(saved, path, change):
    """A copy with a right checksum, after `change(header, tensors)`."""
    with safe_open(saved, "numpy") as opened:
        header = json.loads(opened.metadata()["neuralcf"])
        tensors = {name: opened.get_tensor(name).copy() for name in set(opened.keys()) - {"checksum"}}
    change(header, tensors)
    text = json.dumps(header)
    save_file(tensors | {"checksum": np.array([checksum(text, tensors)])}, path, {"neuralcf": text})
    return path


def settings(header):
    return header["members"]["model"]["settings"]


def test_ids_and_events_survive(tmp_path):
    ids = ["007", "7", "7.0", "NA", "nan", "9007199254740993", "a/b", "café", "토", 'x "y"\nz']
    data = log_of([(name, name, time, 4.5, 2) for time, name in enumerate(ids)], ("time", "rating", "weight"))
    NeuMF(epochs=1).fit(data).save(tmp_path / "m")
    assert neuralcf.load(tmp_path / "m").data.to_frame().equals(data.to_frame())


def test_a_rewritten_copy_still_opens(saved, tmp_path):
    assert neuralcf.load(rewritten(saved, tmp_path / "m", lambda *_: None)).recommend("u2")[
        "item"
    ].tolist() == ["d"]


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_other_files_are_not_models_and_nothing_in_them_runs(saved, tmp_path):
    whole = saved.read_bytes()
    flipped = whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:]
    claim = json.dumps({"x": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}).encode()
    contents = [b"", whole[: len(whole) // 2], flipped, pickle.dumps(Bomb(str(tmp_path / "ran")))]
    for content in [
        *contents,
        struct.pack("<Q", 2**62),
        struct.pack("<Q", len(claim)) + claim,
        b"user,item\n",
    ]:
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(NeuralCFError, match="not a valid model"):
            neuralcf.load(tmp_path / "m")
    assert not (tmp_path / "ran").exists()


HOSTILE = {
    "huge factors": lambda h, t: settings(h).update(factors=10**12),
    "huge tower": lambda h, t: settings(h).update(layers=[10**8] * 9),
    "endless tower": lambda h, t: settings(h).update(layers=[2] * 10**5),
    "unknown setting": lambda h, t: settings(h).update(run="rm"),
    "impossible factors": lambda h, t: settings(h).update(factors=10**30),
    "unknown requested setting": lambda h, t: h["requested"].update(run="rm"),
    "unknown preset": lambda h, t: h.update(preset="nobody's"),
    "no member": lambda h, t: h["members"].clear(),
    "another scorer": lambda h, t: h["members"]["model"].update(scorer="os.system"),
    "a condition": lambda h, t: h["columns"].update(where="1 = 1"),
    "item out of range": lambda h, t: t["events.item"].fill(99),
    "negative user": lambda h, t: t.update({"events.user": np.full(len(t["events.user"]), -1, np.int32)}),
    "uneven events": lambda h, t: t.update({"events.user": t["events.user"][:3]}),
    "offsets past the end": lambda h, t: t["users.offsets"].put(1, 10**9),
    "repeated ids": lambda h, t: t["items.utf8"].fill(97),
    "broken text": lambda h, t: t["items.utf8"].put(0, 255),
    "missing tensor": lambda h, t: t.pop("members.model.h"),
    "wrong type": lambda h, t: t.update({"members.model.h": t["members.model.h"].astype(np.int32)}),
    "not finite": lambda h, t: t["members.model.users"].fill(np.nan),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_file_is_refused(case, saved, tmp_path):
    expected = "kind 'os.system', unknown here" if case == "another scorer" else "not a valid model"
    with pytest.raises(NeuralCFError, match=expected):
        neuralcf.load(rewritten(saved, tmp_path / "m", HOSTILE[case]))


@pytest.fixture(scope="module")
def described():
    log = pd.DataFrame({"user": [*"uuv"], "item": [*"aba"], "time": ["토20:00", "Sun 23:59", "Mon 0:00"]})
    return neuralcf.read(
        log.assign(sky=["Sun", None, "눈"], heat=[1.5, 2.5, None], nothing=None),
        context_col=["sky", "heat", "nothing"],
        item_features=pd.DataFrame({"item": [*"ac"], "title": [*"AC"], "genres": ["x|y", "y"]}),
        user_features=pd.DataFrame({"user": ["v"], "age": [31]}),
    )


def test_context_features_and_clocks_survive(described, tmp_path):
    neuralcf.ContextNCF(epochs=1).fit(described).save(tmp_path / "m")
    again = neuralcf.load(tmp_path / "m").data
    assert again.to_frame(features=True).equals(described.to_frame(features=True))
    assert again.item_features.to_frame().equals(described.item_features.to_frame())
    assert (again.schema, list(again.titles)) == (described.schema, ["A", "", "C"])
    assert list(again.week_hour) == [140, 167, 0]


HOSTILE_ATTRIBUTES = {
    "category out of range": lambda h, t: t["context.0.values"].fill(2),
    "category below unknown": lambda h, t: t["item_features.0.values"].fill(-2),
    "infinite number": lambda h, t: t["context.1.values"].fill(np.inf),
    "too few rows": lambda h, t: t.update({"user_features.0.values": t["user_features.0.values"][:1]}),
    "wrong type": lambda h, t: t.update({"context.0.values": t["context.1.values"]}),
    "unknown kind": lambda h, t: t["context.kinds.utf8"].fill(97),
    "missing labels": lambda h, t: t.pop("context.0.labels.utf8"),
    "missing table": lambda h, t: t.pop("context.names.offsets"),
    "clock past the week": lambda h, t: t["events.clock"].fill(10_080),
    "clock and time": lambda h, t: t.update({"events.time": np.zeros(3, dtype=np.int64)}),
    "no such zone": lambda h, t: h["columns"].update(timezone="../elsewhere"),
}


@pytest.mark.parametrize("case", HOSTILE_ATTRIBUTES)
def test_hostile_attributes_are_refused(case, described, tmp_path):
    neuralcf.Popular().fit(described).save(tmp_path / "good")
    with pytest.raises(NeuralCFError, match="not a valid model"):
        neuralcf.load(rewritten(tmp_path / "good", tmp_path / "m", HOSTILE_ATTRIBUTES[case]))


@pytest.fixture(scope="module")
def saved_with_all_inputs(described, tmp_path_factory):
    data = replace(described, clock=None, time=np.arange(3) * 10**9, rating=np.float32([1, 2, 5]))
    path = tmp_path_factory.mktemp("model") / "all.ncf"
    neuralcf.ContextNCF(task="ratings", epochs=1).fit(data).save(path)
    assert len(neuralcf.load(rewritten(path, path.with_name("copy"), lambda *_: None)).recommend("v")) == 2
    return path


def without(tensors, prefix):
    for name in [name for name in tensors if name.startswith(prefix)]:
        del tensors[name]


MISFITS = {
    "history without times": lambda h, t: t.pop("events.time"),
    "trend without half-lives": lambda h, t: settings(h).update(half_lives=None),
    "a half-life of 0": lambda h, t: settings(h).update(half_lives=[0, 1, 2]),
    "the other form": lambda h, t: settings(h).update(form="paper"),
    "no encoder": lambda h, t: without(t, "members.model.encoder.item_features"),
    "an encoder of nothing": lambda h, t: (
        without(t, "user_features."),
        settings(h).update(user_features=False),
        h["columns"].update(user_features={}),
    ),
    "too few tokens": lambda h, t: t.update({"members.model.situations": t["members.model.situations"][:-1]}),
    "too few taken items": lambda h, t: t.update({"members.model.taken": t["members.model.taken"][:-1]}),
    "no ratings": lambda h, t: t.pop("events.rating"),
    "too few biases": lambda h, t: t.update({"members.biases.items": t["members.biases.items"][:-1]}),
    "a scale upside down": lambda h, t: t["members.biases.scale"].put([2, 3], [5, 1]),
}


@pytest.mark.parametrize("case", MISFITS)
def test_inputs_and_ratings_that_do_not_fit_are_refused(case, saved_with_all_inputs, tmp_path):
    with pytest.raises(NeuralCFError, match="not a valid model"):
        neuralcf.load(rewritten(saved_with_all_inputs, tmp_path / "m", MISFITS[case]))


def test_a_newer_format_names_both_versions(saved, tmp_path):
    with pytest.raises(NeuralCFError, match=f"version 99.* version {file.FORMAT_VERSION}"):
        neuralcf.load(rewritten(saved, tmp_path / "m", lambda h, t: h.update(format_version=99)))


def test_a_missing_file_says_so(tmp_path):
    with pytest.raises(NeuralCFError, match="No such file"):
        neuralcf.load(tmp_path / "absent.ncf")


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_bytes(old := saved.read_bytes())
    model = neuralcf.load(saved)
    monkeypatch.setattr("neuralcf.core.checksummed.save_file", full_disk)
    with pytest.raises(NeuralCFError, match="No space"):
        model.save(tmp_path / "m")
    model.fitted.algorithm.network.tensors["h"][0] = np.inf
    with pytest.raises(NeuralCFError, match="not finite"):
        model.save(tmp_path / "m")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m", old)]
