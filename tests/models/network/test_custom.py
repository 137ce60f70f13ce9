"""A network or a loss of the user's own is what gets trained, validated, ranked and saved."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

import neuralcf
from neuralcf import NeuralCFError, nn
from neuralcf.io.datasets.generated import demo_log
from neuralcf.training.losses import LossInputs, function_loss

QUICK = {"epochs": 3, "batch_size": 512}


class Biased(nn.NeuMF):
    """It has each kind of state: a table, a vector by item, a scalar, running means, and dropout."""

    def __init__(self, users, items, **options):
        super().__init__(users, items, **options)
        self.item_bias = torch.nn.Parameter(torch.zeros(items))
        self.gain = torch.nn.Parameter(torch.tensor(1.0))
        self.tower.insert(1, torch.nn.BatchNorm1d(self.tower[0].out_features))
        self.tower.append(torch.nn.Dropout(0.1))

    def forward(self, users, items):
        return self.gain * super().forward(users, items) + self.item_bias[items]


class Dot(torch.nn.Module):
    def __init__(self, users, items):
        super().__init__()
        self.p, self.q = torch.nn.Embedding(users, 8), torch.nn.Embedding(items, 8, sparse=True)
        torch.nn.init.normal_(self.p.weight, std=0.01)
        torch.nn.init.normal_(self.q.weight, std=0.01)

    def forward(self, users, items):
        return (self.p(users) * self.q(items)).sum(dim=1, keepdim=True)


class Doubled(nn.NGCF):
    def forward(self, users, items):
        return 2 * super().forward(users, items)


class Broken(nn.NeuMF):
    def forward(self, users, items):
        raise ZeroDivisionError


def pairwise(positive, negative):
    return softplus(negative - positive)


@pytest.fixture(scope="module")
def log():
    rows = demo_log()
    return rows[rows["user"].str.len() <= 3].reset_index(drop=True)


@pytest.fixture(scope="module")
def model(log):
    return neuralcf.NeuMF(network=Biased, loss=pairwise, factors=8, **QUICK).fit(log, validate_by="random")


def module_scores(model, lists):
    users, items = model.data.users.indices(lists["user"]), model.data.items.indices(lists["item"])
    return model.to_module()(torch.tensor(users), torch.tensor(items)).detach().flatten()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("NeuMF", {"network": Biased}),
        ("NeuMF", {"network": Dot, "sampler": "hard", "loss": "bpr", "l2": 1e-4, "optimizer": "row-adam"}),
        ("GMF", {"network": Dot, "loss": "softmax", "sampler": "popular", "logq": True}),
        ("NGCF", {"network": Doubled, "depth": 1}),
        ("LightGCN", {"network": nn.LightGCN, "loss": nn.bpr_loss}),
    ],
    ids=lambda value: value if isinstance(value, str) else value["network"].__name__,
)
def test_the_module_learns_and_its_forward_gives_the_lists(name, settings, log):
    model = getattr(neuralcf, name)(epochs=8, batch_size=512, **settings).fit(log, validate_by="random")
    validation = model.info()["validation"]
    assert validation["metrics"]["ndcg@10"] > validation["baselines"]["popular"]["ndcg@10"]
    lists = model.recommend(["u1", "u2"])
    assert type(model.to_module()) is settings["network"]
    np.testing.assert_allclose(module_scores(model, lists), lists["score"], atol=1e-4)


def test_an_error_in_forward_reaches_the_user(log):
    with pytest.raises(ZeroDivisionError):
        neuralcf.NeuMF(network=Broken).fit(log)


def test_a_seed_repeats_a_fit_and_leaves_the_global_generator_alone(model, log):
    state = torch.get_rng_state()
    again = neuralcf.NeuMF(network=Biased, loss=pairwise, factors=8, **QUICK).fit(log, validate_by="random")
    assert again.info()["model_id"] == model.info()["model_id"]
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (pairwise, "bpr"),
        (nn.bpr_loss, "bpr"),
        (lambda p, n: softplus(n - p), "bpr"),
        (lambda scores: softplus(scores[:, 1:] - scores[:, :1]), "bpr"),
        (binary_cross_entropy_with_logits, "log"),
        (torch.nn.BCEWithLogitsLoss(), "log"),
    ],
)
def test_a_function_trains_as_the_loss_that_it_spells_out(function, name, log):
    def losses(loss):
        pairs = 3 if loss == "log" else 1  # a named pointwise loss counts the negatives in its batch
        model = neuralcf.NeuMF(loss=loss, epochs=2, negatives=2, batch_size=500 * pairs)
        return [epoch["loss"] for epoch in model.fit(log, validation=False).info()["epochs"]]

    assert losses(function) == pytest.approx(losses(name), rel=1e-3)


@pytest.mark.parametrize("name", ["MF", "NGCF", "ContextNCF", "FISM"])
def test_other_networks_take_a_function(name, log):
    def loss(scores, labels):
        return scores.sum() * 0 + 7

    model = getattr(neuralcf, name)(loss=loss, epochs=1).fit(log, validation=False)
    assert model.info()["epochs"][0]["loss"] == pytest.approx(7)


def test_a_rows_weight_scales_its_gradient():
    scores = torch.zeros(2, 2, requires_grad=True)
    function_loss(nn.bpr_loss)(scores, LossInputs(torch.tensor([1.0, 3.0]))).mean().backward()
    assert scores.grad[:, 1].tolist() == [0.25, 0.75]


def test_a_network_predicts_ratings(log):
    rated = log.assign(
        rating=1 + 4 * (log["user"].str[1:].astype(int) + log["item"].str[1:].astype(int) > 90)
    )
    model = neuralcf.NeuMF(network=Dot, task="ratings", epochs=10).fit(rated, validate_by="random")
    validation = model.info()["validation"]
    assert validation["metrics"]["rmse"] < validation["baselines"]["biases"]["rmse"]


def test_a_file_names_no_code_and_loads_with_the_class(model, log, tmp_path):
    model.save(path := tmp_path / "m.ncf")
    assert b"Biased" not in path.read_bytes() and b"pairwise" not in path.read_bytes()
    with pytest.raises(NeuralCFError, match=r"give the class as network=\.\.\. to neuralcf.load"):
        neuralcf.load(path)
    with pytest.raises(NeuralCFError, match="NeuMF is not the network that this model was trained with"):
        neuralcf.load(path, network=nn.NeuMF)
    loaded = neuralcf.load(path, network=Biased)
    for again in (loaded, pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(again.recommend(), model.recommend())
    new = pd.DataFrame({"user": "new", "item": ["f1", "f2", "newer"], "time": log["time"].max()})
    with pytest.raises(NeuralCFError, match=r"give the function as loss=\.\.\."):
        loaded.update(new)
    updated = neuralcf.load(path, network=Biased, loss=pairwise).update(new, gate=False)
    lists = updated.recommend("new")
    np.testing.assert_allclose(module_scores(updated, lists), lists["score"], atol=1e-4)


def test_a_model_with_only_a_loss_of_its_own_loads_from_the_file_alone(log, tmp_path):
    model = neuralcf.GMF(loss=pairwise, epochs=1).fit(log, validation=False)
    model.save(path := tmp_path / "m.ncf")
    pd.testing.assert_frame_equal(neuralcf.load(path).recommend("u1"), model.recommend("u1"))
    with pytest.raises(NeuralCFError, match="not trained with a network of your own"):
        neuralcf.load(path, network=Dot)


def test_forgetting_a_user_leaves_the_others_their_own_rows(model):
    forgotten = pickle.loads(pickle.dumps(model)).update(forget_user=model.data.users.ids[0])
    last = model.data.users.ids[-1]
    pd.testing.assert_frame_equal(forgotten.recommend(last), model.recommend(last))


def test_a_history_is_scored_as_the_users_who_are_like_it(model, log):
    history = log.loc[log["user"] == "u1", "item"].tolist()
    cold, own = model.recommend(history=history, k=30), model.recommend("u1", k=30)
    assert cold["source"].eq("history").all()
    assert len(set(cold["item"]) & set(own["item"])) > 15
    pd.testing.assert_series_equal(model.recommend("u1", history=history[:1], k=30)["score"], own["score"])
    assert model.explain("u1", own["item"][0]).to_dict()
    assert len(model.similar(item="f1", k=3)) == 3


def test_compare_tells_networks_apart_and_keeps_none_on_disk(log, run_cache):
    vary = {"network": [None, Dot, nn.GMF]}
    result = neuralcf.compare(log, "gmf", by="random", vary=vary, settings=QUICK)
    scores = {row["label"]: row["metrics"]["ndcg@10"] for row in result.to_dict()["models"]}
    assert scores.keys() == {"popular", "gmf network=auto", "gmf network=Dot", "gmf network=GMF"}
    assert len(set(scores.values())) == 4
    assert len(list(run_cache.iterdir())) == 2


def test_tune_searches_only_what_the_network_takes(log):
    result = neuralcf.tune(log, "neumf", trials=3, settings={"network": Dot, "loss": pairwise, "epochs": 1})
    assert [trial["state"] for trial in result.trials] == ["complete"] * 3
    assert not {"factors", "layers", "dropout"} & result.trials[-1]["settings"].keys()
    assert type(result.model.to_module()) is Dot


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: neuralcf.NeuMF(network=Dot(2, 2)), "give the class and not an instance"),
        (lambda log: neuralcf.NeuMF(network="os.system"), "Bad setting network"),
        (lambda log: neuralcf.NeuMF(network=Dot, factors=4), "constructor of Dot does not take it"),
        (
            lambda log: neuralcf.NeuMF(network=Biased, pretrain=True),
            "does not apply to a network of your own",
        ),
        (lambda log: neuralcf.NGCF(network=Doubled, sampler="mixgcf"), "scores each pair"),
        (lambda log: neuralcf.NeuMF(network=torch.nn.Bilinear).fit(log), "cannot be made as Bilinear"),
        (lambda log: neuralcf.NeuMF(loss=lambda a, b, c: a).fit(log), r"must take \(scores, labels\)"),
        (lambda log: neuralcf.NeuMF(loss=lambda y_ui, y_uj: y_ui).fit(log), "names decide which it is given"),
        (lambda log: neuralcf.NeuMF(loss=lambda scores: 1.0).fit(log), "must return a tensor"),
        (lambda log: neuralcf.NeuMF(loss="custom").fit(log), "needs a loss of your own"),
        (lambda log: neuralcf.NeuMF(loss=pairwise).fit(log, workers=2), "in one process"),
        (lambda log: neuralcf.NeuMF(network=Dot).fit(log, checkpoint="x"), "resume=True"),
        (lambda log: neuralcf.Blend(loss=pairwise), "Give it to a single model"),
        (
            lambda log: neuralcf.tune(log, "neumf", vary={"loss": ["log", pairwise]}),
            "cannot record code. Use compare",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(call, message, log):
    with pytest.raises(NeuralCFError, match=message):
        call(log)
