"""A file of format 1 is migrated, and a new fit of it starts from what its user had asked for."""

import json

import pytest
from fitted import log
from logs import clubs, of_table, scattered
from promises import RELEASED
from safetensors import safe_open

import neuralcf
from neuralcf.recommender.storage import file
from neuralcf.recommender.storage.requested import infer_requested

FORMAT_1 = sorted((RELEASED / "format-1").glob("*.ncf"))
each_file = pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
RERANKERS_RECIPE = {"negatives", "learning_rate", "layer_learning_rate", "weight_decay"}
CHANGED_DEFAULTS = {"cmn": RERANKERS_RECIPE, "convncf": RERANKERS_RECIPE, "lrml": {"weight_decay"}}
CHANGED_DEFAULTS |= {"ngcf.plain": {"depth"}, "ngcf.rated": {"depth"}}  # The paper's preset names a depth.


@each_file
def test_a_migrated_file_is_what_this_release_would_write(path, tmp_path):
    migrated = file.read(path)
    neuralcf.load(path).save(tmp_path / "m")
    saved = file.read(tmp_path / "m")
    assert saved.header == migrated.header.model_copy(update={"model_id": saved.header.model_id})
    assert {role: set(state) for role, state in saved.states.items()} == {
        role: set(state) for role, state in migrated.states.items()
    }
    with safe_open(tmp_path / "m", "numpy") as opened:
        assert json.loads(opened.metadata()["neuralcf"])["format_version"] == file.FORMAT_VERSION


@each_file
def test_the_settings_that_were_given_are_found(path):
    """Those files were recorded with no setting but these. A default that has since changed is kept too."""
    model, recorded = neuralcf.load(path), {"factors", "hidden", "epochs", "task"}
    changed = CHANGED_DEFAULTS.get(path.stem) or CHANGED_DEFAULTS.get(model.name, set())
    assert model.requested.given - recorded == changed


def test_a_new_fit_keeps_what_was_given_and_derives_the_rest():
    wide = of_table(scattered(20, 3000, share=0.01))
    again = neuralcf.load(RELEASED / "format-1/neumf.plain.ncf").fit(wide, validation=False)
    assert again.settings == neuralcf.NeuMF(factors=4, epochs=2).fit(wide, validation=False).settings
    untimed = neuralcf.load(RELEASED / "format-1/context-ncf.rich.ncf").fit(log("plain"), validation=False)
    assert (untimed.settings.trend, untimed.settings.hidden) == (False, 5)


@pytest.mark.parametrize(
    ("name", "given"),
    [("ease", {}), ("ease", {"l2": 77}), ("trending", {}), ("trending", {"half_life": 1.23})],
)
def test_a_value_that_validation_chose_does_not_count_as_given(name, given):
    model = neuralcf.train(clubs(300), name, settings=given, threads=1)
    assert model.info()["validation"] is not None
    assert infer_requested(model.scorer_class, model.fitted, None).given == set(given)
