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
            "--host",
            metavar="ADDRESS",
            help="The address to listen on. 0.0.0.0 accepts other machines, and then needs an API key.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        Option(
            "--port",
            metavar="N",
            envvar="NEURALCF_PORT",
            help="The port to listen on, or 0 for any free port.",
        ),
    ] = 8000,
    store: Annotated[
        str | None,
        Option(
            "--store",
            metavar="PATH_OR_URL",
            envvar="NEURALCF_STORE",
            help="Accept events and new items over HTTP, so that the next list reflects them. They are kept "
            "in this SQLite file or postgresql:// database.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        Option(
            "--against",
            metavar="OTHER",
            help="Run an A/B test of MODEL against another model file, or against 'trending'. It needs "
            "--store.",
        ),
    ] = None,
    share: Annotated[
        float | None,
        Option(
            "--share",
            metavar="X",
            help="The share of visitors who get their lists from the --against model. Default: 0.5.",
        ),
    ] = None,
    interleave: Annotated[
        bool,
        Option(
            "--interleave",
            help="Instead of splitting the visitors, fill every list from MODEL and the --against model in "
            "turn.",
        ),
    ] = False,
    only_file: Annotated[
        Path | None,
        Option(
            "--only-file",
            metavar="FILE",
            help="List only the items in this file, such as those in stock. It has one id on each line.",
        ),
    ] = None,
    exclude_file: Annotated[
        Path | None,
        Option(
            "--exclude-file",
            metavar="FILE",
            help="Never list the items in this file, which has one id on each line.",
        ),
    ] = None,
    item_features: Annotated[
        Path | None,
        Option(
            "--item-features",
            metavar="FILE",
            help="An item table with current values, such as prices. Filters read it instead of the model's "
            "own table.",
        ),
    ] = None,
    image_col: Annotated[
        str | None,
        Option(
            "--image-col",
            metavar="COLUMN",
            help="The column of --item-features that holds the URL of each item's picture, for the page.",
        ),
    ] = None,
    key: Annotated[
        bool,
        Option(
            "--key/--no-key",
            help="Require an API key when other machines can connect. Give --no-key only on a network that "
            "you trust.",
        ),
    ] = True,
    page: Annotated[
        bool | None,
        Option(
            "--page/--no-page",
            help="Serve the web page, and the routes that reveal users' ids. Default: only when --host is a "
            "loopback address.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            "--workers",
            metavar="N",
            help="Answer requests from N processes. On Linux they share one copy of the model's arrays.",
        ),
    ] = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
) -> None:
    """Serve a model over HTTP, with a web page.

    When MODEL or a file of items is replaced, the server switches to the new file without dropping a request.
    If the environment variable NEURALCF_API_KEY is set, every request must carry that key. It must be set
    when other machines can connect.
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
