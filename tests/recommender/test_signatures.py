"""`inspect.signature`, `help` and editors show a model's settings, and warnings point at the caller."""

import inspect
import pydoc
from pathlib import Path

import pytest
from logs import log_s
from model_stub import stub_text
from models_by_name import BUILT_IN, model_class

import neuralcf
from neuralcf.cli.train import train as train_command
from neuralcf.recommender.job import FitJob


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_signature_has_each_setting_with_its_default(name):
    kind = model_class(name)
    parameters = inspect.signature(kind).parameters.values()
    defaults = {given.name: given.default for given in parameters if given.kind is not given.VAR_KEYWORD}
    assert defaults == {"preset": None} | dict(kind().settings)


def test_help_gives_the_paper_the_settings_and_an_example():
    text = pydoc.render_doc(neuralcf.EASE, renderer=pydoc.plaintext)
    assert "l2: float | None = None" in text
    assert "Steck" in text and "l2: The ridge penalty." in text and "neuralcf.EASE().fit(" in text


@pytest.fixture(scope="module")
def stub():
    """The classes of the stub that a build writes for editors."""
    classes = {}
    exec(stub_text(Path(neuralcf.__file__).parents[1]), classes)
    return classes


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_stub_has_each_setting_with_its_type_default_and_help(stub, name):
    kind = model_class(name)
    stubbed = stub[kind.__name__]
    written = dict(inspect.signature(stubbed.__init__).parameters)
    real = dict(inspect.signature(kind).parameters)
    if name == "blend":
        assert written.pop("network_settings").kind is inspect.Parameter.VAR_KEYWORD
        assert real.pop("network_settings").kind is inspect.Parameter.VAR_KEYWORD
    assert written.keys() == {"self", *real}
    for setting, parameter in real.items():
        annotation = parameter.annotation
        assert written[setting].annotation == (str | annotation if "tuple" in str(annotation) else annotation)
        assert written[setting].default == parameter.default
        if field := kind.Settings.model_fields.get(setting):
            assert "".join(f"{setting}: {field.description}".split()) in "".join(stubbed.__doc__.split())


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
        lambda model: model.update(model.data.to_frame().assign(plays=2), weight_col="plays"),
        lambda model: neuralcf.read(model.data.to_frame().assign(user=["", *"aaaabbbbb"])),
    ],
)
def test_a_warning_points_at_the_callers_line(call):
    model = neuralcf.Popular().fit(log_s())
    with pytest.warns(neuralcf.NeuralCFWarning) as caught:
        call(model)
    assert (caught[0].filename, caught[0].lineno) == (__file__, call.__code__.co_firstlineno)


def defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


def test_every_way_to_fit_has_the_declared_options_with_their_defaults():
    declared = defaults(FitJob)
    assert defaults(neuralcf.Recommender.fit) == declared | {"gate": None}
    assert declared.items() <= defaults(neuralcf.train).items()
    flags = defaults(train_command)
    flags["validation"] = not flags["no_validation"]
    chosen_by_the_command = {"progress": False, "checkpoint": None}
    assert declared.items() <= (flags | chosen_by_the_command).items()
