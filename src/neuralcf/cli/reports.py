"""Print a model's scores beside the baselines', in the form that several commands share.

In this module, `info` is what `Recommender.info` returns.
"""

from collections.abc import Mapping
from typing import Any

from neuralcf.cli.output import print_table, say
from neuralcf.core.errors import counted, warn

Metrics = Mapping[str, float]
_HELD_OUT_PHRASES = {
    "time": "the latest",
    "last": "each user's last",
    "random": "pairs drawn at random",
    "row": "drawn at random",
}


def print_metrics(columns: Mapping[str, Metrics]) -> None:
    """Print a table with these columns, and a row for each metric of the first one."""
    rows = [
        [metric, *(f"{figures[metric]:.4f}" if metric in figures else "" for figures in columns.values())]
        for metric in next(iter(columns.values()))
    ]
    print_table(["metric", *columns], rows, figures=True)


def size_of(info: Mapping[str, Any]) -> str:
    """Return the size of a model's log, such as `4 users, 9 items, 20 interactions`."""
    return ", ".join(counted(info[f"{noun}s"], noun) for noun in ("user", "item", "interaction"))


def trained(info: Mapping[str, Any]) -> str:
    """Return the sentence that says what was trained, on how much, and in what time."""
    return f"Trained {info['model']} on {size_of(info)} in {info['seconds']:.1f} s."


def print_validation(info: Mapping[str, Any]) -> None:
    """Print the model's and the baselines' scores on the validation rows, if any were held out."""
    report = info["validation"]
    if report is None:
        return
    sample = f", against a sample of {counted(report['candidates'], 'item')}" if report["candidates"] else ""
    best = f" Best epoch: {report['best_epoch']}." if report["best_epoch"] else ""
    say()
    rows = f"{counted(report['rows'], 'held-out row')} ({_HELD_OUT_PHRASES.get(report['by'], report['by'])})"
    say(f"Validation on {rows}, scored for {counted(report['users'], 'user')}{sample}.{best}")
    print_metrics({info["model"]: report["metrics"]} | report["baselines"])


def warn_of_losses(info: Mapping[str, Any]) -> None:
    """Warn of each baseline that beats the model on the validation rows."""
    from neuralcf.evaluation.metrics import is_better
    from neuralcf.models.registry import is_model

    report = info["validation"]
    if report is None:
        return
    metric = report["metric"]
    score = report["metrics"][metric]
    for name, figures in report["baselines"].items():
        if is_better(metric, figures[metric], score):
            warn(
                f"{info['model']} loses to {name} on the validation rows: {metric} {score:.4f} against "
                f"{figures[metric]:.4f}. Try other settings or more data"
                + (f", or use -m {name}." if is_model(name) else ".")
            )


def print_evaluation(result: Mapping[str, Any]) -> None:
    """Print an evaluation, given as `Evaluation.to_dict` returns it, with what it did not score."""
    from neuralcf.experiments.evaluate import protocol_of

    say(protocol_of(result))
    baselines = {name: figures for name, figures in result["baselines"].items() if name != result["model"]}
    errors = {"std. error": result["standard_errors"]} if result["standard_errors"] else {}
    print_metrics({result["model"]: result["metrics"]} | errors | baselines)
    if result["protocol"] == "sampled":
        say("Sampled figures run higher than those of full ranking, and cannot be compared with them.")
    if notes := _evaluation_notes(result):
        say()
        for note in notes:
            say(note)
    if result["unknown_users"]:
        say()
        how = "Included above" if result["protocol"] == "ratings" else "Scored apart"
        say(f"{how}: {counted(result['unknown_users'], 'unknown user')}, served by the fallback.")
        print_metrics({"fallback": result["unknown_user_metrics"]})


def _evaluation_notes(result: Mapping[str, Any]) -> list[str]:
    """Return a line on each kind of test row that was not scored in the usual way."""
    if result["protocol"] == "ratings":
        notes = [("Predicted from the user's mean alone: {} of unknown items.", "unknown_targets", "rating")]
    else:
        skipped = "not in" if result["seen"] == "only" else "already in"
        notes = [
            ("Counted as misses: {} outside the model's catalogue.", "unknown_targets", "target"),
            (f"Not targets: {{}} {skipped} training (see --seen).", "skipped_pairs", "test pair"),
            ("Not scored: {} with no target.", "users_without_targets", "user"),
        ]
    return [template.format(counted(result[key], noun)) for template, key, noun in notes if result[key]]
