"""A comparison in words and cells, the same on a terminal and in the report."""

from collections import defaultdict
from typing import Any

from neuralcf.core.errors import counted
from neuralcf.experiments.comparison.result import Comparison
from neuralcf.experiments.evaluate import protocol_of
from neuralcf.experiments.comparison.default_models import OUTSIDE
from neuralcf.experiments.papers.recipes import PAPERS
from neuralcf.evaluation.significance import Interval

Table = tuple[list[str], list[list[str]]]
"""A header, and rows of cells."""


def shown_metrics(result: Comparison) -> list[str]:
    """The main metric, and the one that is usually read beside it, at each k."""
    if result._contest.rates:
        return ["rmse", "mae"]
    main = result.metric.partition("@")[0]
    one_each = (
        result.evaluation["protocol"] == "sampled"
        or result.evaluation["targets"] == result.evaluation["users"]
    )
    other = "ndcg" if main != "ndcg" else "hr" if one_each else "recall"
    return [f"{name}@{k}" for k in result._contest.ks for name in (main, other)]


def main_table(result: Comparison) -> Table:
    rows = [_cells(row, result) for row in result.models]
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return header, [[row[name] for name in header] for row in rows]


def _cells(row: dict[str, Any], result: Comparison) -> dict[str, str]:
    metrics, gap, (main, *others) = row["metrics"], row["against_best"], shown_metrics(result)
    published, coverage = row.get("published") or {"metrics": {}}, f"coverage@{result._contest.ks[0]}"
    return {
        "model": row["label"] + (f" (shortlist of {row['shortlist']:,})" if row["shortlist"] else ""),
        main: f"{metrics[main]:.4f}",
        "95% interval": _span(row["intervals"][main]),
        **{name: f"{metrics[name]:.4f}" for name in others},
        "published": _as_published(list(published["metrics"].values())),
        "against best": f"{gap['difference']:+.4f}" if gap else "",
        "p": "" if not gap else "<0.001" if gap["p"] < 0.001 else f"{gap['p']:.3f}",
        "coverage": f"{metrics[coverage]:.1%}" if coverage in metrics else "",
        "parameters": f"{row['parameters']:,}",
        "training": f"{row['train_seconds']:,.1f} s",
        "per list": f"{1000 * row['list_seconds']:,.3f} ms",
    }


def _as_published(values: list[float]) -> str:
    places = 3 if all(value == round(value, 3) for value in values) else 4
    return " / ".join(f"{value:.{places}f}" for value in values)


def _span(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0]:.4f}-{interval[1]:.4f}"


def protocol_line(result: Comparison) -> str:
    scored, ranks = result.evaluation, not result._contest.rates
    line = protocol_of(scored)
    if ranks and scored["seen"] != "exclude":
        line += f" Items already seen: {scored['seen']}."
    if ranks and scored["unknown_users"]:
        line += f" Not scored: {counted(scored['unknown_users'], 'user')} with nothing in training."
    return line


def remarks(result: Comparison) -> list[str]:
    """What a reader of the table should know."""
    lines = [f"{label} failed. {reason}" for label, reason in result.failed.items()]
    sources: dict[str, list[str]] = defaultdict(list)
    for row in result.models:
        if published := row.get("published"):
            sources[f"{' / '.join(published['metrics'])}, from {published['source']}"].append(row["label"])
    for source, labels in sources.items():
        lines.append(f"Published{'' if len(sources) == 1 else ' for ' + ', '.join(labels)}: {source}.")
    return [*lines, *result.notes, *left_out_lines(result.left_out)]


def left_out_lines(left_out: dict[str, str]) -> list[str]:
    lines = [f"Left out {name}: {reason}." for name, reason in left_out.items() if reason != OUTSIDE]
    if others := [name for name, reason in left_out.items() if reason == OUTSIDE]:
        lines.append(f"Left out unless named with -m: {', '.join(others)}.")
    return lines


def activity_table(result: Comparison) -> Table:
    """The main metric in each group of users."""
    header = [f"{result.metric} by training items", *map(group_name, result.groups)]
    rows = [
        [row["label"], *(f"{group['metrics'][result.metric]:.4f}" for group in row["by_activity"])]
        for row in result.models
    ]
    return header, [["users", *(f"{group['users']:,}" for group in result.groups)], *rows]


def group_name(group: dict[str, int]) -> str:
    return "-".join(f"{bound:,}" for bound in dict.fromkeys((group["fewest"], group["most"])))


def study_tables(paper: str, name: str, result: Comparison) -> list[Table]:
    """For a terminal, the figures that answer a study's question and that the main table lacks."""
    plots = next(study.plots for study in PAPERS[paper].studies if study.name == name)
    tables = [activity_table(result)] if "activity" in plots else []
    if "map" in plots:
        rows = [[r["label"], f"{r['embeddings']['closeness']:.3f}"] for r in result.models if r["embeddings"]]
        tables.append((["model", "mean cosine of a user and their items"], rows))
    return tables
