"""The TOML file that repeats a model's training."""

import json
from typing import Any

from neuralcf.core.errors import counted
from neuralcf.core.settings import as_typed
from neuralcf.data.schema import Schema
from neuralcf.recommender.recommender import Recommender


def training_config(model: Recommender[Any]) -> str:
    """Return the flags of `train` that made a model, as `--config` takes them."""
    fitted = model.fitted
    report, lineage = fitted.report, fitted.report.lineage
    lines = [
        f"# The training of the model {fitted.model_id}, for: neuralcf train --config THIS_FILE -o MODEL"
    ]
    if report.update:
        lines.append(
            f"# It has had {counted(report.update.number, 'update')} since, which this does not repeat."
        )
    values: dict[str, Any] = {"model": model.name, "preset": model.preset, "seed": report.seed}
    if lineage is not None and lineage.fit_options:
        values = {"data": lineage.training.source} | values | lineage.training.options
        values |= {
            "no_validation": not lineage.fit_options["validation"] or None,
            "validate_by": lineage.fit_options["validate_by"],
        }
    else:
        lines.append("# The model file does not record --where, the minimum counts or the feature tables.")
        values |= _columns(fitted.data.schema)
        values |= {"validate_by": report.validation.by} if report.validation else {"no_validation": True}
    values["all_likes"] = fitted.data.schema.all_likes or None
    values["keep_id"] = list(fitted.data.schema.kept_ids) or None
    if not values.get("data"):
        lines.append("# The model file does not record its log's source, so give DATA as well.")
    lines += [
        f"{name.replace('_', '-')} = {_toml(value)}" for name, value in values.items() if value is not None
    ]
    if settings := model.requested.given_values():
        lines += ["", "[settings]"]
        lines += [
            f"{name} = {_toml(value if isinstance(value, int | float | str) else as_typed(value))}"
            for name, value in settings.items()
        ]
    return "\n".join(lines) + "\n"


def _columns(schema: Schema) -> dict[str, Any]:
    """Return the reading options that a file of format 1 still shows."""
    options = {
        name: value
        for name, value in schema
        if name.endswith("_col") or name in ("time_format", "min_rating")
    }
    return options | {
        "context_col": list(schema.context) or None,
        "timezone": schema.timezone if schema.time_col else None,
    }


def _toml(value: Any) -> str:
    """Return a number, a truth value, a text or a list of texts as TOML, which writes them as JSON does."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
