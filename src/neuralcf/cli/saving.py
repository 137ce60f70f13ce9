"""The steps that `train`, `update` and `tune` share: locking the model file, and reporting the gate."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuralcf.cli.output import print_json, tell
from neuralcf.core.files import remove_leftovers
from neuralcf.core.locks import locked
from neuralcf.core.workers import is_main_process

if TYPE_CHECKING:
    from neuralcf.recommender.gate import Verdict


class GateClosed(Exception):
    """The new model failed the gate, and the reasons have been given."""


@contextmanager
def training_alone(output: Path) -> Iterator[None]:
    """Lock a model file for a training. Another training is refused, and an update waits its turn."""
    from neuralcf.recommender.forgetting import SIDE_SUFFIXES

    if not is_main_process():
        yield
        return
    busy = f"Another process is training {output}. Wait for it, or give -o another path."
    with locked(output, "train", busy), locked(output):
        for suffix in ("", *SIDE_SUFFIXES):
            remove_leftovers(f"{output}{suffix}")
        yield


@contextmanager
def keeping_rejected(output: Path, as_json: bool, outcome: str = "is unchanged") -> Iterator[None]:
    """If a model fails the gate in this block, print the reasons and save it as OUTPUT.rejected.

    `outcome` completes the sentence that says what has become of the model at `output`.
    """
    from neuralcf.recommender.gate import Rejected

    try:
        yield
    except Rejected as rejected:
        if is_main_process():
            rejected.model.save(kept := Path(f"{output}.rejected"))
            result = gate_result(rejected.verdict)
            tell(f"Rejected: {output} {outcome}, and the new model is kept as {kept}.", "red")
            tell(f"If you intended this change, move {kept} to {output}.")
            if as_json:
                print_json(rejected.model.info() | {"output": kept} | result)
        raise GateClosed from None


def gate_result(verdict: "Verdict | None", quiet: bool = False) -> dict[str, Any]:
    """Return the gate's findings, if it ran, as a part of the command's JSON. Print them unless `quiet`."""
    if verdict is None:
        return {}
    for check in () if quiet else verdict.checks:
        outcome = {True: "passed", False: "FAILED", None: "skipped"}[check.passed]
        tell(f"Gate, {outcome}: {check.finding}", "red" if check.passed is False else None)
    return {"gate": verdict.to_dict()}
