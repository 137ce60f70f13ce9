"""The HTML report. Only its modules need the `report` extra."""

from importlib.util import find_spec
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, missing_extra
from neuralcf.core.files import check_writable


def check_report(path: str | Path | None) -> None:
    """Refuse now what would fail once the training is done."""
    if path is None:
        return
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise NeuralCFError(f"The report is a web page, so give --report a name ending in .html, not {path}.")
    check_writable(path)
    if not all(map(find_spec, ("jinja2", "matplotlib"))):
        raise missing_extra("report", "Writing a report")
