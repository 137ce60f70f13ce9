"""The command `neuralcf explain`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json, print_table, say


@flags.takes_request
def explain(
    model: flags.ModelFile,
    item: Annotated[str, Option("--item", metavar="ID", help="The item whose score is to be explained.")],
    user: Annotated[str | None, Option("--user", metavar="ID", help="For this user.")] = None,
    k: Annotated[int, Option("-k", metavar="N", help="The most reasons and paths.")] = 5,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **fields: Any,
) -> None:
    """Show which of a user's items, and which signals, lifted an item's score."""
    from neuralcf.recommender.load import load

    explanation = load(model).explain(user, item, k=k, threads=threads, **fields)
    if as_json:
        print_json(explanation.to_dict())
        return
    given = "this basket" if fields["basket"] else "this history"
    subject = f"user {explanation.user}" if explanation.user else given
    say(explanation.summary)
    say(f"{_item_label(explanation.to_dict())} scores {explanation.score:.4f} for {subject}.")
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
