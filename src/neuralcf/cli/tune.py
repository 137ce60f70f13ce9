"""The `neuralcf tune` command."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, print_table, say, tell
from neuralcf.cli.paths import check_model_path, check_output_path, paths_in
from neuralcf.cli.saving import training_alone
from neuralcf.core.errors import counted
from neuralcf.core.settings import as_typed

_MAX_ROWS = 40


@flags.reads_tables()
def tune(
    data: flags.Data,
    output: Annotated[
        Path, Option("-o", "--output", metavar="MODEL", help="The file to which the best model is written.")
    ],
    model: flags.ModelName = "auto",
    minutes: Annotated[
        float | None,
        Option(
            "--minutes",
            metavar="N",
            help="Stop the search after N minutes. Training the final model takes extra time.",
        ),
    ] = None,
    trials: Annotated[
        int | None,
        Option("--trials", metavar="N", help="The number of trials. Default: 30, or every point of a grid."),
    ] = None,
    task: flags.Task = None,
    preset: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="NAME",
            help="Start from a named group of settings, such as paper, and search the grid that its authors "
            "searched.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        flags.settings_option("Fix a setting at one value, which keeps it out of the search."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(
            "--vary",
            metavar="KEY=A,B,C",
            help="Search only these values of a setting. Repeat the flag for a grid.",
        ),
    ] = None,
    validate_by: Annotated[
        str | None, flags.split_option("--validate-by", "Which rows to hold out for scoring the trials.")
    ] = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    config: flags.Config = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Find a model's best settings, and train with them.

    Each trial trains the model with one combination of settings and scores it on validation rows. The first
    trial uses the defaults. For a blend, the trials train only its network, and the blend is then trained
    with the best settings.

    The trials are kept in MODEL.study.json. Run the same command again to resume, or raise --trials or
    --minutes to search further.
    """
    fixed = flags.key_values("-s", settings)
    grid = flags.sweeps(vary)
    study = Path(f"{output}.study.json")
    check_model_path(output, data, *paths_in(reading))
    check_output_path(study, data, *paths_in(reading))

    from neuralcf.experiments.tuning.tune import tune

    with training_alone(output):
        try:
            result = tune(
                data,
                model,
                minutes=minutes,
                trials=trials,
                task=task,
                preset=preset,
                settings=fixed,
                vary=grid,
                validate_by=validate_by,
                study=study,
                seed=seed,
                threads=threads,
                device=device,
                progress=True,
                **reading,
            )
        except KeyboardInterrupt:
            if study.exists():
                tell(f"The trials so far are in {study}. Run the same command again to resume.")
            raise
        result.model.save(output)
    summary = result.to_dict()
    if as_json:
        print_json(summary | {"output": output, "study": study})
    else:
        _print_trials(summary)
        say()
        _print_best(summary)
        say(f"{reports.trained(summary['training'])} Saved to {output}.")
        if result.tuned != result.model.name:
            reports.print_validation(summary["training"])
    reports.warn_of_losses(summary["training"])


def _print_trials(summary: Mapping[str, Any]) -> None:
    """Print every trial in order, or for a long study the first trial and the best ones."""
    from neuralcf.evaluation.metrics import is_better

    trials = shown = summary["trials"]
    if len(trials) > _MAX_ROWS:
        complete = [trial for trial in trials[1:] if trial["state"] == "complete"]
        complete.sort(key=lambda trial: trial["score"], reverse=is_better(summary["metric"], 1, 0))
        shown = [trials[0], *complete[: _MAX_ROWS // 2]]
    names = list(dict.fromkeys(name for trial in trials for name in trial["settings"]))
    notes = {1: "defaults", summary["best_trial"]: "best"}
    rows = [
        [
            str(trial["number"]),
            "" if trial["score"] is None else f"{trial['score']:.4f}",
            notes.get(trial["number"], "") if trial["state"] == "complete" else trial["state"],
            f"{trial['seconds']:.1f}",
            *(as_typed(trial["settings"].get(name, "")) for name in names),
        ]
        for trial in shown
    ]
    print_table(["trial", summary["metric"], "", "seconds", *names], rows, figures=True)
    if len(shown) < len(trials):
        say(f"Not shown: {counted(len(trials) - len(shown), 'other trial')}, which --json lists.")


def _print_best(summary: Mapping[str, Any]) -> None:
    """Print the best settings as flags for `neuralcf train`, and their gain over the defaults."""
    metric, score, default_score = summary["metric"], summary["score"], summary["default_score"]
    preset = summary["training"]["preset"]
    words = ["-m", summary["model"], *(["--preset", preset] if preset else [])]
    for name, value in summary["settings"].items():
        words += ["-s", f"{name}={as_typed(value)}"]
    say(f"Best settings: {shlex.join(words)}")
    if summary["tuned"] != summary["model"]:
        say(f"The trials scored {summary['tuned']} alone, the network of the {summary['model']}.")
    if summary["best_trial"] == 1:
        say(f"No trial beat the defaults, whose validation {metric} is {score:.4f}.")
        return
    if default_score is None:
        gain = "where the defaults failed"
    else:
        gain = f"against {default_score:.4f} for the defaults"
    if default_score:
        gain += f" ({score / default_score - 1:+.1%})"
    say(f"Validation {metric}: {score:.4f}, {gain}.")
    if validation := summary["training"]["validation"]:
        reports.note_few_users(validation["users"])
    say("This score is a little optimistic, because the same rows were used to choose the settings.")
    say("For an unbiased score, run 'neuralcf evaluate' on other rows.")
