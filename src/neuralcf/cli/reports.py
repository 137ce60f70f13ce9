"""Print a model's scores beside the baselines', in the form that several commands share.

In this module, `info` is what `Recommender.info` returns.
"""

from collections.abc import Mapping
from typing import Any

from neuralcf.cli.output import print_table, say
from neuralcf.core.errors import counted, warn
from neuralcf.core.report import FEWEST_USERS_TO_COMPARE

Metrics = Mapping[str, float]
_HELD_OUT_PHRASES = {
    "time": "the latest in the log",
    "last": "each user's last",
    "random": "a random share of each user's items",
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
    size = ", ".join(counted(info[f"{noun}s"], noun) for noun in ("user", "item", "interaction"))
    return (
        f"{size} and {counted(info['guest_sessions'], 'guest session')}" if "guest_sessions" in info else size
    )


def trained(info: Mapping[str, Any]) -> str:
    """Return the sentence that says what was trained, on how much, and in what time."""
    return f"Trained {info['model']} on {size_of(info)} in {info['seconds']:.1f} s."


def print_validation(info: Mapping[str, Any]) -> None:
    """Print the scores of the model, the baselines and any members on the validation rows."""
    report = info["validation"]
    if report is None:
        return
    sample = f", against a sample of {counted(report['candidates'], 'item')}" if report["candidates"] else ""
    best = f" Best epoch: {report['best_epoch']}." if report["best_epoch"] else ""
    say()
    rows = f"{counted(report['rows'], 'held-out row')} ({_HELD_OUT_PHRASES.get(report['by'], report['by'])})"
    say(f"Validation on {rows}, scored for {counted(report['users'], 'user')}{sample}.{best}")
    if info["update"]:
        say(
            f"These scores are from training, {counted(info['update']['number'], 'update')} ago. The model "
            "has not been scored since."
        )
    print_metrics({info["model"]: report["metrics"]} | report["baselines"])
    if report["members"]:
        say()
        _print_members(info["model"], report)
    note_few_users(report["users"])
    if report["replay"]:
        say()
        _print_replay(report["replay"], report["metric"])


def _print_replay(replay: Mapping[str, Any], metric: str) -> None:
    """Print a blend's score in a replay, with and without recording each event."""
    say(
        "Replay of the same rows in time order, with a list requested before each event, also for new users "
        f"({counted(replay['requests'], 'request')}). Compare these two figures only with each other."
    )
    names = {"live": "live: it records each event", "frozen": "frozen: it stays as trained"}
    print_table(
        ["served", metric], [[names[key], f"{replay[key][metric]:.4f}"] for key in names], figures=True
    )
    if replay["requests"] < FEWEST_USERS_TO_COMPARE:
        say("So few requests cannot show which is better.")


def _print_members(model: str, report: Mapping[str, Any]) -> None:
    """Print a blend's validation score, and under it that of each member alone, the highest first."""
    metric = report["metric"]
    members = sorted(report["members"].items(), key=lambda member: -member[1][metric])
    rows = [(model, report["metrics"]), *((f"{name} alone", figures) for name, figures in members)]
    print_table(["members", metric], [[name, f"{row[metric]:.4f}"] for name, row in rows], figures=True)


def note_few_users(users: int) -> None:
    """Say so if too few users were scored for the figures above to be compared."""
    if users < FEWEST_USERS_TO_COMPARE:
        say(f"With only {counted(users, 'user')} scored, these figures cannot show which is better.")


def warn_of_losses(info: Mapping[str, Any]) -> None:
    """Warn of each baseline that beats the model on the validation rows of enough users."""
    from neuralcf.evaluation.metrics import is_better
    from neuralcf.models.registry import is_model

    report = info["validation"]
    if report is None or report["users"] < FEWEST_USERS_TO_COMPARE:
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
    from neuralcf.experiments.evaluate import half_life_words, protocol_of

    say(protocol_of(result))
    figures = {result["model"]: result["metrics"]} | result["baselines"]
    if figures[result["model"]] != result["metrics"]:  # in a replay, trending has a half-life of its own
        figures |= {result["model"]: result["metrics"], "baseline": figures[result["model"]]}
    (model, own), *baselines = (
        (name, row | result["variety"].get(name, {})) for name, row in figures.items()
    )
    errors = {"std. error": result["standard_errors"]} if result["standard_errors"] else {}
    print_metrics({model: own} | errors | dict(baselines))
    note_few_users(result["users"])
    if result["protocol"] == "replay":
        say(
            "The baselines record each event too. The half-life of trending, "
            f"{half_life_words(result['half_life'])}, was chosen on a replay of the last training rows."
        )
    if result["against"]:
        _print_differences(result["against"])
    if result["protocol"] == "sampled":
        say("Sampled figures run higher than those of full ranking, and cannot be compared with them.")
    if notes := _evaluation_notes(result):
        say()
        for note in notes:
            say(note)
    if result["unknown_users"] and result["protocol"] == "lists":
        say(f"Counted as misses: {counted(result['unknown_users'], 'test user')} with no list.")
    elif result["unknown_users"] and result["protocol"] == "replay":
        say()
        say(f"Included above: {counted(result['unknown_users'], 'request')} from new users and guests.")
        print_metrics({result["model"]: result["unknown_user_metrics"]})
    elif result["unknown_users"]:
        say()
        how = "Included above" if result["protocol"] == "ratings" else "Scored apart"
        say(
            f"{how}: {counted(result['unknown_users'], 'unknown user')}, who got the model's fallback "
            "instead of personal results."
        )
        print_metrics({"fallback": result["unknown_user_metrics"]})


def _print_differences(against: Mapping[str, Any]) -> None:
    say()
    say(
        f"Difference from {against['model']} {against['model_id']}, over the "
        f"{counted(against['users'], 'user')} that both models scored:"
    )
    rows = [
        [
            metric,
            f"{one['mean']:+.4f}",
            "{:+.4f} to {:+.4f}".format(*one["interval"]) if one["interval"] else "",
            f"{one['p']:.3f}",
        ]
        for metric, one in against["differences"].items()
    ]
    print_table(["metric", "difference", "95% interval", "p"], rows, figures=True)


def _evaluation_notes(result: Mapping[str, Any]) -> list[str]:
    """Return a line on each kind of test row that was not scored in the usual way."""
    if result["protocol"] == "ratings":
        notes = [("Predicted from the user's mean alone: {} of unknown items.", "unknown_targets", "rating")]
    elif result["protocol"] == "replay":
        skipped = "new to" if result["seen"] == "only" else "not new to"
        notes = [
            (
                "Counted as misses: {} whose item the model did not know at the time.",
                "unknown_targets",
                "target",
            ),
            (f"Not targets: {{}} {skipped} the user (see --seen).", "skipped_pairs", "like"),
        ]
    else:
        skipped = "not in" if result["seen"] == "only" else "already in"
        notes = [
            ("Counted as misses: {} outside the model's catalogue.", "unknown_targets", "target"),
            (f"Not targets: {{}} {skipped} training (see --seen).", "skipped_pairs", "test pair"),
            ("Not scored: {} with no target.", "users_without_targets", "user"),
        ]
    learner = "either model" if result["against"] else "the model"
    notes.insert(0, (f"Left out: {{}} that {learner} was trained on.", "learned_rows", "test row"))
    return [template.format(counted(result[key], noun)) for template, key, noun in notes if result[key]]
