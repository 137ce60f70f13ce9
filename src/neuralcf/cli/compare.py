"""The `neuralcf compare` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from neuralcf.cli import flags
from neuralcf.cli.output import print_json, print_table, say, tell
from neuralcf.cli.paths import check_output_path, paths_in
from neuralcf.core.spelling import embedded

if TYPE_CHECKING:
    from neuralcf.experiments.comparison.result import Comparison


@flags.reads_tables()
def compare(
    data: flags.Data,
    models: Annotated[
        list[str] | None,
        Option(
            "-m",
            "--model",
            metavar="NAME",
            help="A model to compare. Repeatable. Default: the models that suit the data and are expected "
            "to train within 400 seconds in all.",
        ),
    ] = None,
    test: Annotated[
        str | None,
        Option(
            "--test",
            metavar="FILE",
            help="A file of test rows. Default: a named data set's own test part, or else a split of DATA.",
        ),
    ] = None,
    by: Annotated[str | None, flags.split_option("--by", "How to split DATA.")] = None,
    test_size: Annotated[
        float | None,
        Option("--test-size", metavar="X", help="The share of DATA to hold out for testing. Default: 0.1."),
    ] = None,
    k: Annotated[
        list[int] | None,
        Option(
            "-k",
            metavar="N",
            help="The list length for the metrics, as in NDCG@10. Repeatable, and the first one decides the "
            "winner. Default: 10.",
        ),
    ] = None,
    seen: flags.Seen = "exclude",
    sampled: flags.Sampled = None,
    replay: flags.Replay = False,
    task: flags.Task = None,
    preset: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="NAME",
            help="Start from a named group of settings, such as paper, in each model that has it.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, flags.settings_option("Change a setting in each model that has it.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(
            "--vary",
            metavar="KEY=A,B,C",
            help="Train once for each of these values of a setting. Repeat the flag for a grid.",
        ),
    ] = None,
    report: flags.Report = None,
    no_cache: flags.NoCache = False,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    config: flags.Config = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Train several models on a log, and find which is best.

    Every model gets the same training and test rows, and its difference from the best model is tested for
    significance. Finished runs are cached, so a second comparison trains only what is missing.
    """
    fixed = flags.key_values("-s", settings)
    sweeps = flags.sweeps(vary)
    if report is not None:
        check_output_path(report, data, test, sampled, *paths_in(reading), flag="--report")

    from neuralcf.experiments.comparison.compare import compare

    result = compare(
        data,
        models,
        test=test,
        by=by,
        test_size=test_size,
        k=k or 10,
        seen=seen,
        sampled=flags.count_or_file(sampled),
        replay=replay,
        task=task,
        preset=preset,
        settings=fixed,
        vary=sweeps,
        report=report,
        cache=not no_cache,
        seed=seed,
        threads=threads,
        device=device,
        progress=True,
        **reading,
    )
    if report is not None:
        tell(f"Wrote {report}.")
    if as_json:
        print_json(result.to_dict())
    else:
        print_comparison(result)


def print_comparison(result: "Comparison") -> None:
    """Print the protocol, the main table, the remarks, any failures, and last the verdict with its advice."""
    from neuralcf.experiments.comparison.tables import main_table, protocol_line, remarks

    say(protocol_line(result))
    print_table(*main_table(result), figures=True)
    if lines := remarks(result):
        say()
        for line in lines:
            say(line)
    say()
    for label, reason in result.failed.items():
        say(f"{label} failed. {embedded(reason)}")
    say(f"{result.verdict} {embedded(result.advice)}".strip())
