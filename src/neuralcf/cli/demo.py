"""The `neuralcf demo` command."""

import sys
from typing import Annotated

from typer import Option

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, print_table, say
from neuralcf.core.errors import NeuralCFError


def demo(
    model: flags.ModelName = "auto",
    serve: Annotated[
        bool,
        Option(
            "--serve",
            help="Start a live server with the trained model. On its page, a click changes the list.",
        ),
    ] = False,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", help="The port for --serve, or 0 for any free port. Default: 8000."),
    ] = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
) -> None:
    """Try neuralcf on a generated log.

    The demo trains a model, evaluates it and prints one user's recommendations. It needs no data and no
    network, and leaves no files behind.
    """
    from neuralcf.cli.rows import columns_of, print_rows
    from neuralcf.demonstration import demo

    if port is not None and not serve:
        raise NeuralCFError("--port would have no effect without --serve.")
    result = demo(model, seed=seed, threads=threads, device=device, progress=True)
    if serve:
        from neuralcf.serving.demo import demo_server

        with demo_server(result.model, 8000 if port is None else port, threads) as server:
            if as_json:
                print_json({"url": server.url, "page": server.page, "generated": True})
            else:
                say(
                    "This log is generated: invented viewers and films, with tastes and trends planted in it."
                )
                say(f"Open {server.url} and click a film in the list. Or send an event:")
                say(f"""  curl {server.url}/events -d '{{"events": [{{"user": "u1", "item": "f7"}}]}}'""")
            sys.stdout.flush()
            server.run()
        return
    if as_json:
        print_json(result.to_dict())
        return
    say("This log is generated: invented viewers and films, with tastes and trends planted in it.")
    say(reports.trained(result.model.info()))
    say("The latest tenth of the log was held out of training for this test.")
    say()
    reports.print_evaluation(result.evaluation.to_dict())
    say()
    say(f"User {result.user} last watched:")
    for title in result.history:
        say(f"  {title}")
    say()
    say("What to watch next:")
    print_rows([columns_of(result.recommendations)])
    if result.by_time:
        say()
        say(
            "In this log, horror and comedy are popular on weekend evenings. Here is the same user at two "
            "times (--at):"
        )
        columns = [table["title"] for table in result.by_time.values()]
        print_table(list(result.by_time), zip(*columns, strict=True))
    say()
    say("Now try a log of your own. It needs only a user column and an item column:")
    say("  neuralcf train purchases.csv -o shop.ncf")
    say("  neuralcf recommend shop.ncf --user 12347")
