"""The published form of context-aware NCF, against its worked example."""

import numpy as np
import pandas as pd
import pytest
import torch
from logs import log_of
from networks import module_of, refresh

import neuralcf
from neuralcf import ContextNCF, NeuralCFError, NeuralCFWarning
from neuralcf.data.query import Query
from neuralcf.models.context.context_ncf import paper_factors

LOG = pd.DataFrame({"user": "u", "item": [*"ab"], "time": ["Sat 20:00", "Mon 10:00"], "rating": [5, 1]})
SATURDAY_AT_20 = 5 * 24 + 20


def example(log=LOG, **settings):
    """The worked example's p, q and h. Its MLP is not given, so this one has m = .07 weekday + .02 hour."""
    model = ContextNCF(preset="paper", factors=3, epochs=1, **settings).fit(log)
    network = module_of(model)
    with torch.no_grad():
        for part in network.parameters():
            part.zero_()
        network.users[0], network.items[0] = torch.tensor([[0.8, 0.3, 0.6], [0.7, 0.4, 0.5]])
        network.h.copy_(torch.tensor([1.2, 0.8, 1.0]))
        network.mlp_weights[0][0, 6:] = torch.tensor([0.07, 0.02])
        network.mlp_weights[1][0, 0] = network.mlp_weights[2][0, 0] = 1
    refresh(model)
    return model


def sides(network, week_hours):
    query = Query(np.zeros(len(week_hours), int), week_hour=np.array(week_hours))
    items = network.encode_items(torch.zeros(len(query), 1, dtype=torch.long))
    return network.encode_query(query).detach(), items.detach()


def rating(model, at):
    return model.recommend("u", seen="include", only="a", at=at)["score"].item()


def test_the_worked_example():
    model = example()
    network = module_of(model)
    assert [tuple(weight.shape) for weight in network.mlp_weights] == [(8, 8), (4, 8), (1, 4)]
    query_vectors, item = sides(network, [SATURDAY_AT_20])
    assert query_vectors[0].tolist() == pytest.approx([0.8, 0.3, 0.6, 6, 20])
    assert [value.item() for value in network.branches(query_vectors, item)] == pytest.approx([1.068, 0.82])
    assert network.score_pairs(query_vectors, item).item() == pytest.approx(0.944)
    assert round(rating(model, "Sat 20:00"), 2) == 4.78
    assert model.predict(LOG)["predicted_rating"][0] == pytest.approx(4.776)


def test_alpha_is_the_products_share_and_y_is_mapped_to_any_scale():
    model = example(LOG.assign(rating=[10, -10]), alpha=0.25)
    assert rating(model, "Sat 20:00") == pytest.approx(-10 + 20 * (0.25 * 1.068 + 0.75 * 0.82))


def test_changing_c_never_changes_g():
    network = module_of(ContextNCF(preset="paper", epochs=3).fit(LOG))
    g, m = network.branches(*sides(network, range(168)))
    torch.testing.assert_close(g, g[:1].expand_as(g), rtol=1e-5, atol=1e-9)
    assert len(m.unique()) > 100


def test_an_unknown_or_switched_off_part_of_c_is_the_logs_mean():
    def expected(weekday, hour):
        return pytest.approx(1 + 4 * (1.068 + 0.07 * weekday + 0.02 * hour) / 2)

    assert rating(example(), None) == expected(3.5, 15)
    assert rating(example(weekday=False), "Sat 20:00") == expected(3.5, 20)
    assert rating(example(hour=False), "Sat 20:00") == expected(6, 15)


def test_weekday_and_hour_are_those_of_the_logs_time_zone():
    log = LOG.assign(time=["2024-03-09 20:00", "2024-03-11 10:00"])
    model = example(neuralcf.read(log, timezone="Asia/Seoul"))
    for at in ("2024-03-09 20:00", "2024-03-09T11:00:00Z", 1709982000):
        assert rating(model, at) == pytest.approx(4.776)


def test_a_planted_weekend_effect_beats_the_form_without_context():
    rng = np.random.default_rng(0)
    user, item, day, hour = rng.integers([10, 10, 7, 24], size=(800, 4)).T
    time = 1_704_067_200 + 86_400 * day + 3_600 * hour  # from a Monday
    log = pd.DataFrame({"user": user, "item": item, "time": time, "rating": 2 + 2 * (day >= 5) + item % 2})

    def rmse(used):
        settings = {"epochs": 60, "learning_rate": 0.01, "weekday": used, "hour": used}
        model = ContextNCF(preset="paper", **settings).fit(log[:640], validation=False)
        return neuralcf.evaluate(model, log[640:]).metrics["rmse"]

    assert rmse(True) < 0.7 * rmse(False)


@pytest.mark.parametrize(
    ("users", "items", "factors"), [(943, 1682, 16), (6040, 3706, 32), (138_493, 26_744, 64)]
)
def test_the_size_rule_gives_the_published_widths(users, items, factors):
    assert paper_factors(users, items) == factors


def test_the_preset_predicts_ratings_at_the_width_of_the_size_rule():
    large = log_of([(f"u{n}", f"i{n}", n % 5) for n in range(2500)], ("rating",))
    for log, factors, layers in ((LOG, 16, (34, 34, 17)), (large, 32, (66, 66, 33))):
        settings = ContextNCF(preset="paper", epochs=1).fit(log, validation=False).settings
        assert (settings.task, settings.factors, settings.layers) == ("ratings", factors, layers)


def test_what_the_paper_form_cannot_use_is_refused_or_named():
    with pytest.raises(NeuralCFError, match="is 8 wide, not 10"):
        ContextNCF(preset="paper", factors=3, layers="10-4")
    with pytest.raises(NeuralCFError, match="history would have no effect"):
        ContextNCF(preset="paper", history=True)
    with pytest.warns(NeuralCFWarning, match="learns nothing from context"):
        model = example(neuralcf.read(LOG.assign(sky="sun"), context_col="sky"))
    with pytest.warns(NeuralCFWarning, match="option context changes nothing"):
        model.recommend("u", context={"sky": "sun"})
