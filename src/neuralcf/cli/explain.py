"""The command `neuralcf explain`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from neuralcf.recommender.explain import Explanation


@flags.takes_request
def explain(
    model: flags.ModelFile,
    item: Annotated[str, Option("--item", metavar="ID", help="The item whose score is to be explained.")],
    user: Annotated[
        str | None, Option("--user", metavar="ID", help="Explain the score for this user.")
    ] = None,
    k: Annotated[
        int, Option("-k", metavar="N", help="The maximum number of items to name, for and against.")
    ] = 5,
    details: Annotated[
        bool,
        Option("--details", help="Also show the signals, inputs and paths behind the causes."),
    ] = False,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **fields: Any,
) -> None:
    """Explain why an item has its score for a user.

    It shows what counts for and against the item, with the counts from the log behind each cause.
    """
    from neuralcf.recommender.load import load

    explanation = load(model).explain(user, item, k=k, threads=threads, **fields)
    if as_json:
        print_json(explanation.to_dict())
        return
    given = "this basket" if fields["basket"] else "this history"
    subject = f"user {explanation.user}" if explanation.user else given
    say(f"{_item_label(explanation.to_dict())} scores {explanation.score:.2f} for {subject}.")
    say(explanation.summary)
    _print_causes(explanation)
    if details:
        _print_details(explanation)


def _print_causes(explanation: "Explanation") -> None:
    """Print the causes as the page shows them: those for the item, and those against it."""
    if not (causes := explanation.causes):
        return
    for title, side in (("Counts for it", 1), ("Counts against it", -1)):
        rows = [
            [figure(one["lift"], causes), text] if not line else ["", f"  {text}"]
            for one in causes[::side]
            if side * one["lift"] > 0
            for line, text in enumerate(filter(None, [one["cause"], one["fact"]]))
        ]
        if rows:
            say()
            say(title)
            print_table(["", ""], rows)
    say()
    moves = "moves" if explanation.exact else "is estimated to move"
    say(f"Each figure is how much that cause {moves} the score.")


def figure(lift: float, causes: Sequence[Mapping[str, Any]]) -> str:
    """Return a cause's lift as the page rounds it, so that the largest of all has three digits."""
    decimals = 2 - math.floor(math.log10(max(abs(one["lift"]) for one in causes)))
    return f"{lift:+.{min(max(decimals, 0), 8)}f}"


def _print_details(explanation: "Explanation") -> None:
    """Print the parts from which the causes are joined."""
    say()
    if explanation.signals:
        rows = [[f"{lift:+.4f}", name] for name, lift in explanation.signals.items()]
        print_table(["lift", "signal"], rows)
        say("Exact. A lift is what that member of the blend gives this item beyond the average item.")
        say()
    print_table(
        ["lift", "because of"],
        [[f"{reason['lift']:+.4f}", _item_label(reason)] for reason in explanation.reasons],
    )
    say(f"{'Exact' if explanation.exact else 'An estimate'}. {explanation.method}")
    if explanation.inputs:
        say()
        print_table(
            ["lift", "input of the network" if explanation.signals else "input"],
            [[f"{lift:+.4f}", name] for name, lift in explanation.inputs.items()],
        )
        say("Exact. A lift is how much lower the score is with that input hidden.")
    if explanation.paths:
        say()
        rows = [
            [f"{path['weight']:.2e}", _item_label(path), path["user"] or "a guest"]
            for path in explanation.paths
        ]
        print_table(["weight", "from", "through user"], rows)
        say("These users took both items. A weight is the product of a path's edges, not a score.")


def _item_label(entry: Mapping[str, Any]) -> str:
    """Return an item's id, followed by its title if it has one."""
    return f"{entry['item']} ({entry['title']})" if entry["title"] else entry["item"]
