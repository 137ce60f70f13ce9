"""The thin public classes, such as `neuralcf.NeuMF`. Each is made from its scorer when it is first used.

classes.pyi spells them out for editors. The build writes it, with tools/model_stub.py.
"""

from typing import Any

from neuralcf.models.registry import BUILT_IN, scorer_class
from neuralcf.recommender.recommender import recommender_class


def __getattr__(class_name: str) -> Any:
    for name, (_, public_class) in BUILT_IN.items():
        if public_class == class_name:
            return recommender_class(scorer_class(name))
    raise AttributeError(f"module {__name__!r} has no attribute {class_name!r}")
