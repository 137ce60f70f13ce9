"""The sentences that explain a report's figures where they could mislead: kept epochs, and blends."""

from dataclasses import dataclass

from neuralcf.core.errors import counted
from neuralcf.core.report import FEWEST_USERS_TO_COMPARE
from neuralcf.experiments.auto import BLEND
from neuralcf.experiments.comparison.result import Comparison, Row
from neuralcf.experiments.comparison.run_result import ABLATION_USERS
from neuralcf.experiments.comparison.tables import Table


def network_name(row: Row) -> str:
    """Return the name under which a run's epochs and embeddings are drawn. A blend's are its network's."""
    return f"the network in {row['label']}" if row["model"] == BLEND else row["label"]


def validation_curve(row: Row) -> dict[int, float]:
    """Return a run's validation score after each epoch of its main stage."""
    epochs = (epoch for epoch in row["epochs"] if epoch["stage"] == "train")
    return {epoch["epoch"]: epoch["validation"] for epoch in epochs if epoch["validation"] is not None}


def curve_notes(rows: list[Row]) -> list[str]:
    """Return a sentence for each thing that the validation curves of these runs leave unexplained."""
    rows = [row for row in rows if validation_curve(row)]
    notes = list(filter(None, map(_kept_epoch_note, rows)))
    if any(row["model"] == BLEND for row in rows):
        notes.append(
            "A blend has no epochs of its own. Its curve is that of its network alone, before the other "
            "members are added."
        )
    fewest = min((row["validation"]["users"] for row in rows), default=FEWEST_USERS_TO_COMPARE)
    if fewest < FEWEST_USERS_TO_COMPARE:
        notes.append(f"With only {counted(fewest, 'validation user')}, these curves are mostly noise.")
    return notes


def _kept_epoch_note(row: Row) -> str | None:
    """Return why a run's ring is not on its best epoch, or None if it is."""
    curve, kept = validation_curve(row), row["validation"]["best_epoch"]
    best = (max if "@" in row["validation"]["metric"] else min)(curve, key=curve.__getitem__)
    if kept == 0:
        return (
            f"There is no ring for {network_name(row)}, because no epoch improved on its pre-trained start."
        )
    if kept not in curve or curve[kept] == curve[best]:
        return None
    return (
        f"For {network_name(row)}, epoch {kept} was kept ({curve[kept]:.4f}) although epoch {best} scored "
        f"better ({curve[best]:.4f}). A later epoch is preferred when the gap is within the noise of the "
        "validation rows, because a falling learning rate makes later epochs steadier."
    )


@dataclass(frozen=True)
class Members:
    """What each member adds to a blend."""

    label: str
    explanation: str
    caution: str
    """A warning that the validation scores rest on too few users, or nothing if there are enough."""
    table: Table


def blend_members(comparison: Comparison) -> Members | None:
    """Return the members of the best blend: their scores alone, and the change without each."""
    row = next((row for row in comparison.models if row["ablations"]), None)
    if row is None:
        return None
    changes = dict(sorted(row["ablations"].items(), key=lambda pair: pair[1]["difference"]))
    header = ["member", "without it: test ndcg@10"]
    cells = [[name, f"{c['difference']:+.4f} ± {c['standard_error']:.4f}"] for name, c in changes.items()]
    explanation = (
        "“Without it” is the change in the blend's score when that member's weights are set to 0, with all "
        f"items ranked for up to {ABLATION_USERS:,} test users. Members overlap, so a good one "
        "may add little."
    )
    validation, caution = row["validation"], ""
    if validation and validation["members"]:
        metric, users = validation["metric"], counted(validation["users"], "user")
        header.append(f"alone: validation {metric}")
        alone = {name: f"{scores[metric]:.4f}" for name, scores in validation["members"].items()}
        cells = [[name, change, alone.get(name, "")] for name, change in cells]
        cells.append(["all together", "", f"{validation['metrics'][metric]:.4f}"])
        explanation += (
            f" “Alone” scores the member's own list on the validation rows of {users}. Those are not the "
            "test rows, so these figures cannot be compared with the main table's."
        )
        if validation["users"] < FEWEST_USERS_TO_COMPARE:
            caution = (
                f"This blend was validated on only {users}. That is too few to rank its members by their "
                "scores alone, so go by the verdict, which rests on the test rows."
            )
    else:
        caution = "The log had too few rows to validate this blend, so its weights are the default ones."
    return Members(row["label"], explanation, caution, (header, cells))
