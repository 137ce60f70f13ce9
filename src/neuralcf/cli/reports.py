"""A model's scores beside the baselines', as the commands print them."""

from collections.abc import Mapping
from typing import Any

from neuralcf.cli.output import print_table, say
from neuralcf.core.errors import counted, warn

Figures = Mapping[str, float]
_HELD_OUT = {
    "time": "the latest",
    "last": "each user's last",
    "random": "pairs drawn at random",
    "row": "drawn at random",
}


def print_metrics(columns: Mapping[str, Figures]) -> None:
    """A row for each metric of the first column."""
    rows = [
        [metric, *(f"{figures[metric]:.4f}" if metric in figures else "" for figures in columns.values())]
        for metric in next(iter(columns.values()))
    ]
    print_table(["metric", *columns], rows, figures=True)


def size_of(info: Mapping[str, Any]) -> str:
    return ", ".join(counted(info[f"{noun}s"], noun) for noun in ("user", "item", "interaction"))


def trained(info: Mapping[str, Any]) -> str:
    return f"Trained {info['model']} on {size_of(info)} in {info['seconds']:.1f} s."


def print_validation(info: Mapping[str, Any]) -> None:
    """`info` is what `Recommender.info` returns."""
    if (report := info["validation"]) is None:
        return
    sample = f", against a sample of {counted(n, 'item')}" if (n := report["candidates"]) else ""
    best = f" Best epoch: {epoch}." if (epoch := report["best_epoch"]) else ""
    say()
    rows = f"{counted(report['rows'], 'held-out row')} ({_HELD_OUT.get(report['by'], report['by'])})"
    say(f"Validation on {rows}, scored for {counted(report['users'], 'user')}{sample}.{best}")
    print_metrics({info["model"]: report["metrics"]} | report["baselines"])


def warn_of_losses(info: Mapping[str, Any]) -> None:
    from neuralcf.evaluation.metrics import is_better
    from neuralcf.models.registry import ENTRIES

    if (report := info["validation"]) is None:
        return
    metric = report["metric"]
    own = report["metrics"][metric]
    for name, figures in report["baselines"].items():
        if is_better(metric, figures[metric], own):
            warn(
                f"{info['model']} loses to {name} on the validation rows: {metric} {own:.4f} against "
                f"{figures[metric]:.4f}. Try other settings or more data"
                + (f", or use -m {name}." if name in ENTRIES else ".")
            )


def print_evaluation(result: Mapping[str, Any]) -> None:
    """`result` is what `Evaluation.to_dict` returns."""
    from neuralcf.experiments.evaluate import protocol_of

    noun = "rating" if result["protocol"] == "ratings" else "target"
    say(protocol_of(result))
    others = {name: figures for name, figures in result["baselines"].items() if name != result["model"]}
    errors = {"std. error": result["standard_errors"]} if result["standard_errors"] else {}
    print_metrics({result["model"]: result["metrics"]} | errors | others)
    skipped = "not in" if result["seen"] == "only" else "already in"
    notes = {
        "Counted as misses: {} outside the model's catalogue.": ("unknown_targets", "target"),
        f"Not targets: {{}} {skipped} training (see --seen).": ("skipped_pairs", "test pair"),
        "Not scored: {} with no target.": ("users_without_targets", "user"),
    }
    if noun == "rating":
        notes = {"Predicted from the user's mean alone: {} of unknown items.": ("unknown_targets", noun)}
    if result["protocol"] == "sampled":
        say("Sampled figures run higher than those of full ranking, and cannot be compared with them.")
    if lines := [
        note.format(counted(result[key], noun)) for note, (key, noun) in notes.items() if result[key]
    ]:
        say()
        for line in lines:
            say(line)
    if result["unknown_users"]:
        say()
        how = "Included above" if noun == "rating" else "Scored apart"
        say(f"{how}: {counted(result['unknown_users'], 'unknown user')}, served by the fallback.")
        print_metrics({"fallback": result["unknown_user_metrics"]})
