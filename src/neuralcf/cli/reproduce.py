"""The `neuralcf reproduce` command."""

from typing import Annotated, Any

from typer import Argument, Option

from neuralcf.cli import flags
from neuralcf.cli.compare import print_comparison
from neuralcf.cli.output import print_json, print_table, say, tell
from neuralcf.cli.paths import check_output_path, paths_in


@flags.reads_tables()
def reproduce(
    paper: Annotated[
        str,
        Argument(
            metavar="ncf|ngcf",
            help="The paper: Neural Collaborative Filtering (ncf) or Neural Graph Collaborative Filtering "
            "(ngcf).",
        ),
    ],
    studies: Annotated[
        list[str] | None,
        Option(
            "--study",
            metavar="NAME",
            help="A study to run, from the lists above. Repeatable. Default: all of the paper's studies.",
        ),
    ] = None,
    data: Annotated[
        str | None,
        Option(
            "--data",
            metavar="DATA",
            help="Run on this file or named data set instead of each study's own data.",
        ),
    ] = None,
    preset: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="paper",
            help="Train with the paper's own settings instead of our faster ones.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, flags.settings_option("Change a setting that the studies do not vary themselves.")
    ] = None,
    report: flags.Report = None,
    no_cache: flags.NoCache = False,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Repeat a paper's experiments, beside its results.

    Each study is one table or figure of the paper. Finished runs are cached, so you can stop the command and
    start it again. The studies are:

    \b
    ncf:  factors, pretraining, epochs, negatives, depth, activations, loss, embeddings, interactions
    ngcf: main, sparsity, depth, layer-types, combinations, dropout, epochs, embeddings
    """
    fixed = flags.key_values("-s", settings)
    if report is not None:
        check_output_path(report, data, *paths_in(reading), flag="--report")

    from neuralcf.experiments.papers.reproduce import reproduce, study_tables

    result = reproduce(
        paper,
        studies,
        data=data,
        preset=preset,
        settings=fixed,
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
        return
    for note in result.notes:
        say(note)
    for name, comparison in result.studies.items():
        say()
        say(f"{name}, on {comparison.data['name']}: {result.questions[name]}")
        say(result.findings[name])
        print_comparison(comparison)
        for table in study_tables(result.paper, name, comparison):
            say()
            print_table(*table, figures=True)
