import base64
import sys
from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import pytest
from logs import clubs, log_of

import neuralcf
from neuralcf import NeuralCFError, Recommender, compare
from neuralcf.experiments.comparison.projection import project
from neuralcf.experiments.comparison.report.captions import curve_notes
from neuralcf.experiments.comparison.report.plots import Plots, data_url, new_figure
from neuralcf.experiments.comparison.report.samples import sample_users

ODD = r'<script>alert("$\bad$")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_report_from_kept_runs_stands_alone_and_keeps_ids_as_text(tmp_path, monkeypatch):
    table = clubs(180).drop(columns="rating")
    table = table.assign(user=ODD + table["user"], title=ODD + table["item"])
    options = {"title_col": "title", "settings": {"epochs": 2, "l2": 0.1}, "vary": {"factors": [2, 4]}}
    compare(table, "ials", **options)
    monkeypatch.delattr(Recommender, "fit")
    monkeypatch.delitem(sys.modules, "matplotlib.pyplot", raising=False)  # the tutorial's test loads it
    monkeypatch.delitem(vars(mpl), "pyplot", raising=False)
    before = list(dict.items(mpl.rcParams))  # its own methods would load pyplot
    result = compare(table, "ials", report=tmp_path / "r.html", **options)

    page = Page(tmp_path / "r.html")
    assert result.verdict in page.text and f"{ODD}i" in page.text
    assert "User A" in page.text and f"{ODD}u" not in page.text
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    images = {a["alt"]: a["src"] for tag, a in page.tags if tag == "img"}
    assert all(source.startswith("data:image/") for source in images.values())
    for plot in (
        "training time",
        "against factors",
        "against k",
        "group",
        "validation",
        "loss",
        "embeddings",
    ):
        assert any(plot in alt for alt in images), plot
    assert list(dict.items(mpl.rcParams)) == before and "matplotlib.pyplot" not in sys.modules


@pytest.mark.parametrize(
    ("metric", "kept", "expected"),
    [
        ("rmse", 1, None),
        ("rmse", 3, "For m, epoch 3 was kept (0.9200) although epoch 1 scored better (0.9000)."),
        ("ndcg@10", 2, None),
        ("ndcg@10", 0, "There is no ring for m"),
    ],
)
def test_a_ring_that_is_not_on_the_best_epoch_is_explained(metric, kept, expected):
    epochs = [{"stage": "train", "epoch": n, "validation": v} for n, v in enumerate([0.9, 0.93, 0.92], 1)]
    validation = {"metric": metric, "best_epoch": kept, "users": 500}
    notes = curve_notes([{"label": "m", "model": "mf", "epochs": epochs, "validation": validation}])
    assert notes[0].startswith(expected) if expected else not notes


def test_one_of_a_thing_is_not_a_plural(tmp_path):
    result = compare(clubs(), "ease", test=log_of([("u0", "i1-0")]), report=tmp_path / "r.html")
    assert "test row1" in Page(tmp_path / "r.html").text
    (axes,) = Plots(result, only_sweeps=False).activity()[0].axes
    assert axes.get_xticklabels()[0].get_text().endswith("\n1 user")


def test_text_in_a_plot_is_not_a_formula():
    figure, axes = new_figure(1)
    axes.set_xticks([0], [r"$\bad$"])
    assert rb"$\bad$" in base64.b64decode(data_url(figure).partition(",")[2])


def test_sample_lists_are_the_models_own_beside_the_latest_history():
    train, test = neuralcf.split(neuralcf.read(clubs(), all_likes=True), "random", 0.3)
    model, past, later = neuralcf.EASE().fit(train), train.to_frame(), test.to_frame()
    found = sample_users(compare(train, "ease", test=test))
    assert len(found) == 4
    for sample in found:
        assert sample.history == past[past.user == sample.user].sort_values("time").item.tolist()[::-1]
        taken = set(later[later.user == sample.user].item)
        assert sample.lists["ease"] == [(item, item in taken) for item in model.recommend(sample.user).item]


def test_the_map_puts_a_user_among_the_items_of_their_club():
    data = neuralcf.read(clubs(), all_likes=True)
    found = project(neuralcf.IALS(factors=3, epochs=3).fit(data), data.users.indices(["u0", "u1", "u2"]), 0)
    users = np.array([points[0] for points in found.marked])
    for club, (_, *items) in enumerate(found.marked):
        assert np.linalg.norm(users - np.mean(items, axis=0), axis=1).argmin() == club
    assert found.closeness > 0.9
    assert project(neuralcf.EASE().fit(data), np.arange(1), 0) is None


@pytest.mark.parametrize("name", ["neumf", "lightgcn", "context-ncf"])
def test_networks_give_their_embeddings(name):
    model = neuralcf.train(clubs(), name, settings={"epochs": 1, "batch_size": 4096}, validation=False)
    users, items = model.fitted.algorithm.embeddings("user")[:5], model.fitted.algorithm.embeddings("item")
    assert (users.shape, len(items)) == ((5, items.shape[1]), 45)
    assert users.std(axis=0).all() and items.std(axis=0).all()


def test_a_missing_extra_is_named_before_any_reading(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(NeuralCFError, match=r"\.\[report\]"):
        compare("absent.csv", report=tmp_path / "r.html")
