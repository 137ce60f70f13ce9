"""What a user is told about a setting that is misnamed, malformed or idle."""

import re

import pytest
from messages import refused_in_shell

from neuralcf import MLP, NGCF, NeuMF, NeuralCFError, Popular


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (NeuMF, {"colour": 1}, "neuralcf.info(NAME) lists"),
        (NeuMF, {"lr": 0.1}, "Did you mean 'learning_rate'"),
        (NeuMF, {"seed": 1}, "give fit(seed=...)"),
        (NeuMF, {"depth": 2}, "Did you mean 'layers'"),
        (MLP, {"factors": 8}, "Did you mean 'layers'"),
        (NGCF, {"layers": 2}, "Did you mean 'depth'"),
        (NGCF, {"dropout": 0.1}, "Did you mean 'message_dropout'"),
        (Popular, {"epochs": 3}, "has no settings"),
        (Popular, {"preset": "paper"}, "has no presets"),
        (NeuMF, {"layers": "63-32"}, "layers=63-32: "),
        (NeuMF, {"layers": "64-wide"}, "layers=64-wide: input should be a valid integer."),
        (NeuMF, {"stop_on": "auc"}, "such as recall@20"),
        (MLP, {"layers": "16", "activation": "tanh"}, "no hidden layer"),
        (NeuMF, {"layers": "16", "dropout": 0.2}, "no hidden layer"),
        (NGCF, {"depth": 0, "layer_type": "gcmc"}, "depth is 0"),
        (NGCF, {"depth": 0, "equations": "code"}, "depth is 0"),
    ],
)
def test_a_refusal_is_short_and_names_the_remedy(model, settings, message):
    with pytest.raises(NeuralCFError, match=re.escape(message)) as caught:
        model(**settings)
    assert len(str(caught.value)) < 160


@pytest.mark.parametrize(
    ("name", "message"), [("colour", "'neuralcf info NAME' lists"), ("seed", "give --seed")]
)
def test_on_the_command_line_the_remedy_is_a_command_or_a_flag(name, message):
    with refused_in_shell(re.escape(message)):
        NeuMF(**{name: 1})


def test_auto_undoes_a_preset_for_any_setting():
    assert (
        NGCF(preset="paper", **dict.fromkeys(NGCF.Settings.model_fields, "Auto")).settings == NGCF().settings
    )
