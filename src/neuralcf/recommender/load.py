"""Open a saved model, and describe models."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, overload

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.spelling import option
from neuralcf.models.abilities import describe
from neuralcf.models.overview import overview
from neuralcf.models.registry import scorer_class
from neuralcf.recommender.recommender import Recommender, recommender_class
from neuralcf.recommender.storage import file
from neuralcf.recommender.storage.members import refusing_misfits, stored_scorer_class, with_code


def load(
    path: str | Path, *, network: Callable[..., Any] | None = None, loss: Callable[..., Any] | None = None
) -> Recommender[Any]:
    """Open a saved model.

    The file is all that a built-in model needs. It holds no code, so loading it runs none.

    Args:
        path: A file that `Recommender.save` or `neuralcf train` wrote, in this or any earlier release.
        network: For a model that was trained with a network of your own, the same class.
        loss: For a model that was trained with a loss of your own, the same function. Only training needs it.

    Returns:
        The trained model, a `Recommender`.

    Example:
        >>> neuralcf.load("shop.ncf").recommend("12347")
    """
    code = {name: value for name, value in (("network", network), ("loss", loss)) if value is not None}
    stored = with_code(file.read(path), code)
    model = recommender_class(stored_scorer_class(path, stored))()
    with refusing_misfits(path):
        model.restore(stored, path)
    return model


@overload
def info(subject: str | Path | None = None, *, as_config: Literal[False] = False) -> dict[str, Any]: ...
@overload
def info(subject: str | Path, *, as_config: Literal[True]) -> str: ...
def info(subject: str | Path | None = None, *, as_config: bool = False) -> dict[str, Any] | str:
    """Describe the available models, one model's settings, or a saved model.

    Args:
        subject: None to list the models, a model's name to list its settings, or the path of a saved model.
        as_config: Whether to return the TOML text with which `neuralcf train --config` repeats a saved
            model's training.

    Returns:
        The dict that `neuralcf info --json` prints, or with `as_config` the TOML text.

    Example:
        >>> neuralcf.info("ease")["abilities"]
        ['personalised', 'history']
    """
    if as_config:
        from neuralcf.recommender.recipe import training_config

        if subject is None:
            raise NeuralCFError(f"{option('as_config', True)} needs a saved model.")
        return training_config(load(subject))
    if subject is None:
        return overview()
    if Path(subject).is_file() or Path(subject).suffix or len(Path(subject).parts) > 1:
        return load(subject).info()
    if str(subject).strip().lower() == "auto":
        log.info("The model auto is blend. For ratings or with a preset, it is the blend's network alone.")
        subject = "blend"
    scorer = scorer_class(str(subject))
    settings = [
        {
            "name": name,
            "default": scorer.Settings.default(name),
            "choices": next((part["enum"] for part in spec.get("anyOf", [spec]) if "enum" in part), None),
            "help": spec.get("description", ""),
        }
        for name, spec in scorer.Settings.model_json_schema()["properties"].items()
    ]
    description = describe(scorer) | {"settings": settings, "presets": scorer.Settings.presets}
    if scorer.name == "blend":
        from neuralcf.models.blend.members import NETWORKS

        description["networks"] = {name: list(scorer_class(name).Settings.model_fields) for name in NETWORKS}
    return description
