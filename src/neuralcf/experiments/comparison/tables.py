"""Format a comparison as lines and cells, which the terminal and the report share."""

from collections import defaultdict

from neuralcf.core.errors import counted
from neuralcf.core.spelling import Message, either, option
from neuralcf.evaluation.significance import Interval
from neuralcf.experiments.comparison.default_models import NOT_A_DEFAULT
from neuralcf.experiments.comparison.result import Comparison, Row
from neuralcf.experiments.evaluate import protocol_of

Table = tuple[list[str], list[list[str]]]
"""A header, and rows of cells."""


def shown_metrics(comparison: Comparison) -> list[str]:
    """Return the metrics to show: at each k, the main one and the one that is usually read beside it."""
    if comparison.protocol.predicts_ratings:
        return ["rmse", "mae"]
    main = comparison.metric.partition("@")[0]
    evaluation = comparison.evaluation
    if main != "ndcg":
        second = "ndcg"
    elif evaluation["protocol"] == "sampled" or evaluation["targets"] == evaluation["users"]:
        second = "hr"  # each list has one target
    else:
        second = "recall"
    return [f"{name}@{k}" for k in comparison.protocol.ks for name in (main, second)]


def main_table(comparison: Comparison) -> Table:
    """Return a row for each run, the best first and the failed last, without empty columns."""
    rows = [_cells(row, comparison) for row in comparison.models]
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    failures = [[label, "failed", *[""] * (len(header) - 2)] for label in comparison.failed]
    return header, [[row[column] for column in header] for row in rows] + failures


def metric_name(metric: str) -> str:
    """Return a metric as an axis names it."""
    return metric if "@" in metric else f"{metric} (lower is better)"


def _cells(row: Row, comparison: Comparison) -> dict[str, str]:
    """Return a run's cells in the main table, by column."""
    metrics, against_best = row["metrics"], row["against_best"]
    main, *others = shown_metrics(comparison)
    published = row.get("published") or {"metrics": {}}
    coverage = f"coverage@{comparison.protocol.ks[0]}"
    return {
        "model": row["label"] + (f" (shortlist of {row['shortlist']:,})" if row["shortlist"] else ""),
        main: f"{metrics[main]:.4f}",
        "95% interval": _format_interval(row["intervals"][main]),
        **{name: f"{metrics[name]:.4f}" for name in others},
        "published": _format_published(list(published["metrics"].values())),
        "against best": f"{against_best['difference']:+.4f}" if against_best else "",
        "p": _format_p(against_best["p"]) if against_best else "",
        "coverage": f"{metrics[coverage]:.1%}" if coverage in metrics else "",
        "parameters": f"{row['parameters']:,}",
        "training": f"{row['train_seconds']:,.1f} s{'*' if row['reused'] else ''}",
        "per list": "" if comparison.protocol.predicts_ratings else f"{1000 * row['list_seconds']:,.3f} ms",
    }


def _format_published(values: list[float]) -> str:
    """Format published figures with the three or four decimals that their source gives."""
    places = 3 if all(value == round(value, 3) for value in values) else 4
    return " / ".join(f"{value:.{places}f}" for value in values)


def _format_interval(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0]:.4f}-{interval[1]:.4f}"


def _format_p(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def protocol_line(comparison: Comparison) -> str:
    """Return the line that says how the runs were scored, and on how many users."""
    evaluation = comparison.evaluation
    line = protocol_of(evaluation)
    if comparison.protocol.predicts_ratings:
        return line
    if evaluation["seen"] != "exclude":
        line += f" Items already seen: {evaluation['seen']}."
    if evaluation["unknown_users"] and comparison.protocol.replay:
        line += f" Newcomers and guests made {evaluation['unknown_users']:,} of the requests."
    elif evaluation["unknown_users"]:
        line += f" Not scored: {counted(evaluation['unknown_users'], 'user')} with nothing in training."
    return line


def remarks(comparison: Comparison) -> list[str]:
    """Return the lines under the main table: published sources, cautions and models left out."""
    is_any_reused = any(row["reused"] for row in comparison.models)
    lines = ["* Reused from an earlier run, with the time that it took then."] if is_any_reused else []
    labels_by_source: dict[str, list[str]] = defaultdict(list)
    for row in comparison.models:
        if published := row.get("published"):
            source = f"{' / '.join(published['metrics'])}, from {published['source']}"
            labels_by_source[source].append(row["label"])
    for source, labels in labels_by_source.items():
        scope = "" if len(labels_by_source) == 1 else f" for {', '.join(labels)}"
        lines.append(f"Published{scope}: {source}.")
    return [*lines, *comparison.notes, *_left_out_lines(comparison.left_out)]


def _left_out_lines(left_out: dict[str, str]) -> list[str]:
    """Return a line for each reason, with the models that were left out for it."""
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for name, reason in left_out.items():
        names_by_reason[reason].append(name)
    not_defaults = names_by_reason.pop(NOT_A_DEFAULT, [])
    lines = [f"Left out {', '.join(names)}: {reason}." for reason, names in names_by_reason.items()]
    if not_defaults:
        how = either("in the model argument", f"with {option('model')}")
        lines.append(Message(f"Left out unless named {how}: {', '.join(not_defaults)}."))
    return lines


def activity_table(comparison: Comparison) -> Table:
    """Return each run's main metric in each activity group, under a row of the groups' sizes."""
    metric = comparison.metric
    header = [f"{metric} by {activity_name(comparison)}", *map(group_name, comparison.groups)]
    sizes = ["users", *(f"{group['users']:,}" for group in comparison.groups)]
    rows = [
        [row["label"], *(f"{group['metrics'][metric]:.4f}" for group in row["by_activity"])]
        for row in comparison.models
    ]
    return header, [sizes, *rows]


def activity_name(comparison: Comparison) -> str:
    """Return what the activity groups count for each user."""
    return "training ratings" if comparison.protocol.predicts_ratings else "training items"


def group_name(group: dict[str, int]) -> str:
    """Return an activity group's range of training items, such as `5-12`, or `5` if all have as many."""
    fewest, most = group["fewest"], group["most"]
    return f"{fewest:,}" if fewest == most else f"{fewest:,}-{most:,}"
