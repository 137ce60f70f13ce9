"""The command `neuralcf serve`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json


def serve(
    model: flags.ModelFile,
    host: Annotated[
        str,
        Option(
            "--host", metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets other machines in, with a key."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="N", envvar="NEURALCF_PORT", help="The port; 0 takes any free one.")
    ] = 8000,
    store: Annotated[
        str | None,
        Option(
            "--store",
            metavar="PATH_OR_URL",
            envvar="NEURALCF_STORE",
            help="Take events and items, and keep them in this SQLite file or postgresql:// database.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        Option("--against", metavar="OTHER", help="Run a trial against a model file, or against trending."),
    ] = None,
    share: Annotated[
        float | None,
        Option("--share", metavar="X", help="The share of visitors that --against answers. Default: 0.5."),
    ] = None,
    interleave: Annotated[
        bool, Option("--interleave", help="Give everyone one list, for which the two models take turns.")
    ] = False,
    only_file: Annotated[
        Path | None,
        Option("--only-file", metavar="FILE", help="List these items alone, one id on each line."),
    ] = None,
    exclude_file: Annotated[
        Path | None, Option("--exclude-file", metavar="FILE", help="Never list these items.")
    ] = None,
    item_features: Annotated[
        Path | None,
        Option(
            "--item-features", metavar="FILE", help="An item table for filters, in place of the model's own."
        ),
    ] = None,
    image_col: Annotated[
        str | None,
        Option("--image-col", metavar="COLUMN", help="Show pictures, from this column of --item-features."),
    ] = None,
    key: Annotated[
        bool,
        Option(
            "--key/--no-key",
            help="Require a key off loopback. Give --no-key only on a network that you trust.",
        ),
    ] = True,
    page: Annotated[
        bool | None,
        Option(
            "--page/--no-page", help="Serve the page, and all that shows people's ids. Default: on loopback."
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option("--workers", metavar="N", help="Answer from N processes, each with the model."),
    ] = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
) -> None:
    """Answer HTTP requests from a model, with a page to explore it.

    When MODEL or a file of items is replaced, the server switches to it and drops no request. If
    NEURALCF_API_KEY is set, requests must carry that key. Off loopback, it must be set.
    """
    from neuralcf.serving.server import open_server

    with open_server(
        model,
        host,
        port,
        only_file,
        exclude_file,
        page,
        threads,
        item_features,
        workers,
        image_col,
        key,
        from_shell=True,
        store=store,
        against=against,
        share=share,
        interleave=interleave,
    ) as server:
        if as_json:
            print_json({"url": server.url, "page": server.page})
            sys.stdout.flush()
        server.run()
