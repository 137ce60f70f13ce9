"""The command `neuralcf inspect`."""

from collections.abc import Mapping
from typing import Any

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, print_table, say
from neuralcf.core.errors import counted, warn

_SAMPLE_LENGTH = 30


@flags.reads_tables()
def inspect(
    data: flags.Data, threads: flags.Threads = None, as_json: flags.Json = False, **reading: Any
) -> None:
    """Show how a log would be read, without training.

    It prints each column's role, the time span, any warnings, and the numbers of users, items, events and
    interactions. An interaction is a distinct pair of a user and an item that they liked. Run it on a new
    export to check that the right columns were found.
    """
    from neuralcf.io.inspection import inspect

    found = inspect(data, threads=threads, **reading)
    if as_json:
        print_json(found)
    else:
        _print_inspection(found)
    for warning in found["warnings"]:
        warn(warning)


def _print_inspection(found: Mapping[str, Any]) -> None:
    rows = [
        [
            column["name"],
            column["role"] or "not used",
            " | ".join(cell[:_SAMPLE_LENGTH] for cell in column["sample"]),
        ]
        for column in found["columns"]
    ]
    print_table(["column", "role", "sample"], rows)
    say()
    facts = {"size": f"{reports.size_of(found)}, {counted(found['events'], 'event')}", "span": "no times"}
    if span := found["span"]:
        days = "" if span["days"] is None else f" ({span['days']:,.1f} days)"
        facts["span"] = f"{span['first']} to {span['last']}{days}"
    for side in ("user", "item"):
        spread = found[f"events_per_{side}"]
        facts[f"events per {side}"] = (
            f"{spread['least']:,} to {spread['most']:,}; median {spread['median']:,g}"
        )
    if found["event_types"]:
        facts["types of event"] = ", ".join(
            f"{name} ({count:,})" for name, count in found["event_types"].items()
        )
    print_table(["", ""], facts.items())
