from neuralcf.models.abilities import describe
from neuralcf.models.overview import overview
from neuralcf.models.registry import model_names, scorer_class


def test_the_overview_says_what_the_scorers_do():
    assert overview()["models"] == [describe(scorer_class(name)) for name in model_names()]
