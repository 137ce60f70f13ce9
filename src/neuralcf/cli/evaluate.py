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
            metavar="MODEL|LISTS",
            help="A model file, or a table of lists from another system with the columns user, item and "
            "rank.",
        ),
    ],
    test: Annotated[
        str,
        Argument(
            metavar="TEST",
            help="A log of events that the model was not trained on, or a named data set that has a test "
            "part.",
        ),
    ],
    k: Annotated[
        list[int] | None,
        Option(
            "-k", metavar="N", help="The list length for the metrics, as in NDCG@10. Repeatable. Default: 10."
        ),
    ] = None,
    against: Annotated[
        Path | None,
        Option(
            "--against",
            metavar="MODEL",
            help="Also score this other model on the same users, and test the difference between the two.",
        ),
    ] = None,
    ask: Annotated[
        str,
        Option(
            "--ask",
            metavar="user|basket|next",
            help="What to predict: each user's later items (user), the rest of a session from a part of it "
            "(basket), or a session's next event (next).",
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
    """Measure a model's accuracy on test rows.

    Each item that a user liked in TEST is a target, and the metrics measure how high the targets are in that
    user's list. Simple baselines, such as the most popular items, are scored beside it. TEST is read with the
    column names that the model was trained with, unless you give others.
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
