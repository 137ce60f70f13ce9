"""`neuralcf.results`, and the page that it can write. That page is drawn by the server's own scripts."""

import html
import json
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.files import atomic_write, check_writable
from neuralcf.core.spelling import option
from neuralcf.store import open_store


def results(
    store: str | Path, *, event: str | None = None, report: str | Path | None = None
) -> dict[str, Any]:
    """Report the click rates of a server's lists, and which model of a trial is ahead.

    Args:
        store: The SQLite file or the postgresql:// URL that a server was given.
        event: Decide a trial by this type of event, such as "purchase". By default, any click decides.
        report: Also write one page, with charts, to this .html file.

    Returns:
        The dict that `neuralcf results --json` prints. `lists` is the number of lists served, and `days` has
        a row for each day, placement and arm. `experiment` is the latest trial, or None. A trial's `winner`
        is "model", "against" or None, and its `verdict` is a sentence.

    Example:
        >>> neuralcf.results("events.db")["experiment"]["verdict"]
    """
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise NeuralCFError(f"Give {option('report')} a name ending in .html, not {report}.")
        check_writable(report)
    with closing(open_store(store, create=False)) as opened:
        from neuralcf.trials.summary import summary  # it needs the extra, which has now been checked

        document = summary(opened, event)
    if report is not None:
        with atomic_write(report) as path:
            path.write_text(_report(document), encoding="utf-8")
    return document


def without_paths(document: dict[str, Any]) -> dict[str, Any]:
    """Return results for others to see, in which an opponent is named without its folder."""

    def named(trial: dict[str, Any] | None) -> dict[str, Any] | None:
        return trial and trial | {"against": PurePath(trial["against"]).name}

    earlier = list(map(named, document["earlier_experiments"]))
    return document | {"experiment": named(document["experiment"]), "earlier_experiments": earlier}


def _report(document: dict[str, Any]) -> str:
    def source(name: str) -> str:
        return (files("neuralcf.serving") / "page" / name).read_text(encoding="utf-8")

    trial = document["experiment"]
    return Template(source("report.html")).substitute(
        styles=source("page.css") + source("uplot/uPlot.min.css"),
        charts=f"/* {source('uplot/LICENSE')} */\n{source('uplot/uPlot.iife.min.js')}",
        dom=b64encode(source("dom.js").encode()).decode(),
        view=source("results-view.js"),
        results=json.dumps(without_paths(document)).replace("<", "\\u003c"),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        summary=html.escape(f"{document['lists']:,} lists were served. {trial['verdict'] if trial else ''}"),
    )
