"""The HTML report. Its submodules need the `report` extra, so they are imported only to write one."""

from importlib.util import find_spec
from pathlib import Path

from neuralcf.core.errors import NeuralCFError, missing_extra
from neuralcf.core.files import check_writable
from neuralcf.core.spelling import option


def check_report(path: str | Path | None) -> None:
    """Refuse a report that could not be written, before any time is spent on training."""
    if path is None:
        return
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise NeuralCFError(
            f"The report is a web page, so give {option('report')} a name ending in .html, not {path}."
        )
    check_writable(path)
    if not all(map(find_spec, ("jinja2", "matplotlib"))):
        raise missing_extra("report", "Writing a report")
