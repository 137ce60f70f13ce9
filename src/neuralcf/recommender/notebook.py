"""A model as a notebook shows it: its size, its validation scores and its settings."""

from neuralcf.core import html
from neuralcf.core.errors import counted
from neuralcf.core.settings import Settings, as_typed
from neuralcf.recommender.fitted import FittedModel


def model_html(title: str, settings: Settings, model: FittedModel | None) -> str:
    """Return the HTML of a model, which may be untrained."""
    unused = settings.unused()
    rows = [(name, as_typed(value)) for name, value in settings if name not in unused]
    of_settings = html.folded("Settings", html.table(["setting", "value"], rows)) if rows else ""
    if model is None:
        return html.paragraph(f"{title}, not yet trained.") + of_settings
    sizes = model.data.sizes
    shown = html.paragraph(
        f"{title} with {counted(model.algorithm.parameter_count, 'parameter')}, trained on "
        f"{counted(len(model.data), 'event')} of {counted(sizes['users'], 'user')} and "
        f"{counted(sizes['items'], 'item')}."
    )
    if validation := model.report.validation:
        when = ", before its updates" if model.report.update else ""
        epoch = "" if validation.best_epoch is None else f" The best epoch was {validation.best_epoch}."
        shown += html.paragraph(f"Validation on {counted(validation.rows, 'held-out row')}{when}.{epoch}")
        scores = [(model.name, validation.metrics), *validation.baselines.items()]
        cells = [(name, *map(values.get, validation.metrics)) for name, values in scores]
        shown += html.table(["model", *validation.metrics], cells)
    return shown + of_settings
