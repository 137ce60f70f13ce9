"""The public class and the abilities of each built-in model, by its name."""

from neuralcf.models.abilities import abilities
from neuralcf.models.registry import BUILT_IN, scorer_class
from neuralcf.recommender.recommender import recommender_class

__all__ = ["BUILT_IN", "NEED_TIMES", "abilities_of", "model_class"]

NEED_TIMES = ("trending", "sasrec")


def model_class(name):
    return recommender_class(scorer_class(name))


def abilities_of(name):
    return abilities(scorer_class(name))
