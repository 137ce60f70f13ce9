"""`inspect.signature`, `help` and editors show a model's settings, and warnings point at the caller."""

import inspect
import pydoc

import pytest
from logs import log_s
from models_by_name import BUILT_IN, model_class
from stub import STUB, stub_text

import neuralcf


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_signature_has_each_setting_with_its_default(name):
    kind = model_class(name)
    defaults = {name: given.default for name, given in inspect.signature(kind).parameters.items()}
    assert defaults == {"preset": None} | dict(kind().settings)


def test_help_gives_the_paper_the_settings_and_an_example():
    text = pydoc.render_doc(neuralcf.EASE, renderer=pydoc.plaintext)
    assert "l2: float | None = None" in text
    assert "Steck" in text and "l2: The ridge penalty." in text and "neuralcf.EASE().fit(" in text


def test_the_stub_for_editors_is_current():
    """If this fails, run python tests/promises.py."""
    assert STUB.read_text() == stub_text()


def test_a_subclass_shows_its_own_signature():
    class Narrow(neuralcf.GMF):
        def __init__(self, width=4):
            super().__init__(factors=width)

    assert list(inspect.signature(Narrow).parameters) == ["width"]
    assert Narrow().settings.factors == 4


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.recommend("nobody"),
        lambda model: model.recommend("u1", only=["ghost"]),
        lambda model: model.update(forget_user="nobody"),
        lambda model: neuralcf.read(model.data.to_frame().assign(user=["", *"aaaabbbbb"])),
    ],
)
def test_a_warning_points_at_the_callers_line(call):
    model = neuralcf.Popular().fit(log_s())
    with pytest.warns(neuralcf.NeuralCFWarning) as caught:
        call(model)
    assert (caught[0].filename, caught[0].lineno) == (__file__, call.__code__.co_firstlineno)
