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
            help="Repeatable. Default: those that suit the data, within 400 s.",
        ),
    ] = None,
    test: Annotated[
        str | None,
        Option("--test", metavar="FILE", help="The test rows (default: a named set's own, or else a split)."),
    ] = None,
    by: Annotated[
        str | None,
        Option(
            "--by",
            metavar="time|last|random|row",
            help="How to split DATA (default: time if there are times, else random).",
        ),
    ] = None,
    test_size: Annotated[
        float | None, Option("--test-size", metavar="X", help="The share to hold out (default: 0.1).")
    ] = None,
    k: Annotated[
        list[int] | None,
        Option("-k", metavar="N", help="The length of a list (default: 10). Repeatable; the first decides."),
    ] = None,
    seen: flags.Seen = "exclude",
    sampled: flags.Sampled = None,
    replay: flags.Replay = False,
    task: flags.Task = None,
    preset: Annotated[
        str | None, Option("--preset", metavar="NAME", help="A fixed recipe, for the models that have it.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "-s", "--set", metavar="KEY=VALUE", help="A setting, for the models that have it. Repeatable."
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option("--vary", metavar="KEY=A,B,C", help="Try each value of a setting. Repeat it for a grid."),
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
    """Find which model is best for a log.

    Every model gets the same split, and each is tested against the best. Finished runs are kept, so after
    Ctrl-C or with one more model, only what is missing is trained.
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
