"""The command `neuralcf evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json
from neuralcf.cli.reports import print_evaluation


@flags.reads_tables()
def evaluate(
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL|LISTS", help="A saved model, or a table with the columns user, item and rank."
        ),
    ],
    test: Annotated[
        str,
        Argument(metavar="TEST", help="Rows that the model has not seen, or a named set with a test part."),
    ],
    k: Annotated[
        list[int] | None, Option("-k", metavar="N", help="The length of a list (default: 10). Repeatable.")
    ] = None,
    against: Annotated[
        Path | None,
        Option("--against", metavar="MODEL", help="Give the paired difference from this other model."),
    ] = None,
    ask: Annotated[
        str,
        Option(
            "--ask",
            metavar="user|basket|next",
            help="What to predict: a user's later items, the rest of a session, or its next event.",
        ),
    ] = "user",
    seen: flags.Seen = "exclude",
    sampled: flags.Sampled = None,
    replay: flags.Replay = False,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    config: flags.Config = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Score a model on held-out rows, beside the baselines.

    TEST is read with the column names that the model was trained with, unless others are given.
    """
    negatives = flags.count_or_file(sampled)
    from neuralcf.experiments.evaluate import evaluate
    from neuralcf.io.lists import holds_table
    from neuralcf.recommender.load import load

    loaded = model if holds_table(model) else load(model)
    result = evaluate(
        loaded,
        test,
        k or 10,
        against=against,
        ask=ask,
        seen=seen,
        sampled=negatives,
        replay=replay,
        seed=seed,
        threads=threads,
        device=device,
        **reading,
    )
    if as_json:
        print_json(result.to_dict())
    else:
        print_evaluation(result.to_dict())
