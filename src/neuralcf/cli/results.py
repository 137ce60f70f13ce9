"""The command `neuralcf results`."""

from typing import Annotated, Any

from typer import Argument, Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json, print_table, say
from neuralcf.cli.paths import check_output_path
from neuralcf.core.errors import counted

_DAYS_PRINTED = 14


def results(
    store: Annotated[
        str,
        Argument(
            metavar="STORE",
            envvar="NEURALCF_STORE",
            help="The SQLite file or database URL that was given to 'neuralcf serve --store'.",
        ),
    ],
    event: Annotated[
        str | None,
        Option(
            "--event",
            metavar="TYPE",
            help="Decide a trial by this type of event, such as purchase. Default: any click.",
        ),
    ] = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Show a server's click rates and trial results.

    A trial compares two models on real visitors ('neuralcf serve --against'). Its confidence interval stays
    valid however often you run this command.
    """
    from neuralcf.serving.results import results

    if report is not None:
        check_output_path(report, store, flag="--report")
    found = results(store, event=event, report=report)
    if as_json:
        print_json(found)
        return
    if found["lists"]:
        _print_days(found)
        say()
        say(f"In all: {counted(found['lists'], 'list')}, of which {found['click_rate']:.1%} had a click.")
    else:
        say("No list has been served yet. A server with this store records each answer of POST /recommend.")
    if (trial := found["experiment"]) is None:
        say("There is no trial. To start one, add --against trending to neuralcf serve.")
    else:
        say(trial["verdict"])
    for trial in found["earlier_experiments"]:
        say(f"Earlier, from {trial['first_day']} to {trial['last_day']}: {trial['verdict']}")
    if report is not None:
        say(f"Wrote {report}.")


def _print_days(found: dict[str, Any]) -> None:
    days, types = sorted({row["day"] for row in found["days"]}), found["event_types"]
    if len(days) > _DAYS_PRINTED:
        say(f"These are the last {_DAYS_PRINTED} of {len(days)} days. --json and --report have them all.")
    latest = found["experiment"] and found["experiment"]["id"]
    print_table(
        [
            "day (UTC)",
            "placement",
            "arm",
            "lists",
            "visitors",
            "click rate",
            *types,
            "fell back",
            "catalogue",
        ],
        (
            [
                row["day"],
                row["placement"] or "-",
                row["arm"]
                + ("" if row["trial"] == latest else " (earlier)" if row["trial"] else " (no trial)"),
                f"{row['lists']:,}",
                f"{row['visitors']:,}",
                *(f"{rate:.1%}" for rate in (row["click_rate"], *row["event_rates"].values())),
                f"{row['fallbacks']:,}",
                f"{row['coverage']:.1%}",
            ]
            for row in found["days"]
            if row["day"] >= days[-_DAYS_PRINTED:][0]
        ),
        figures=True,
    )
