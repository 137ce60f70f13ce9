"""A live server on the generated log, whose model and store last only as long as it does."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neuralcf.recommender.recommender import Recommender
from neuralcf.serving.demo_traffic import add_generated_traffic
from neuralcf.serving.server import Server, open_server


@contextmanager
def demo_server(model: Recommender[Any], port: int, threads: int | None) -> Iterator[Server]:
    """Yield a server on loopback whose page records a click on a listed item as an event."""
    with TemporaryDirectory(prefix="neuralcf-demo-") as folder:
        path, store = Path(folder) / "demo.ncf", Path(folder) / "events.db"
        model.save(path)
        add_generated_traffic(model, store)
        with open_server(
            path,
            "127.0.0.1",
            port,
            None,
            None,
            None,
            threads,
            from_shell=True,
            store=store,
            page_records=True,
        ) as server:
            yield server
