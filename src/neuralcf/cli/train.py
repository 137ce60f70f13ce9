"""The command `neuralcf train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, say, tell
from neuralcf.cli.paths import check_model_path, check_output_path, paths_in
from neuralcf.cli.saving import GateClosed, gate_result, keeping_rejected, training_alone
from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import embedded
from neuralcf.core.workers import is_main_process

if TYPE_CHECKING:
    from neuralcf.recommender.recommender import Recommender


@flags.reads_tables()
def train(
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="Where to save the model.")],
    data: Annotated[
        str | None,
        Argument(
            metavar="[DATA]",
            help="A file, a folder, a quoted glob, - for standard input, a database's URL, "
            "or a named set such as demo.",
        ),
    ] = None,
    store: flags.Store = None,
    model: flags.ModelName = "auto",
    task: flags.Task = None,
    preset: Annotated[
        str | None, Option("--preset", metavar="NAME", help="Start from a fixed recipe, such as paper.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "-s", "--set", metavar="KEY=VALUE", help="A setting; 'neuralcf info NAME' lists them. Repeatable."
        ),
    ] = None,
    validate_by: Annotated[
        str | None,
        Option(
            "--validate-by",
            metavar="time|last|random|row",
            help="Which rows to hold out for early stopping "
            "(default: time if there are dates, last for an order, else random).",
        ),
    ] = None,
    no_validation: Annotated[
        bool, Option("--no-validation", help="Hold nothing out: run exactly 'epochs' on all rows.")
    ] = False,
    workers: flags.Workers = None,
    resume: Annotated[
        bool, Option("--resume", help="Refuse to start afresh if MODEL.checkpoint is from another run.")
    ] = False,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    gate: flags.Gate = False,
    config: flags.Config = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Learn a model from a log and save it.

    Some rows are held out to stop early and to score the model; the saved model has learned from them too.
    Ctrl-C saves the best so far to MODEL.partial. Each epoch is kept in MODEL.checkpoint until the end,
    and the same command goes on from there.
    """
    setting_values = flags.key_values("-s", settings)
    partial = Path(f"{output}.partial")
    checkpoint = Path(f"{output}.checkpoint")
    if is_main_process():
        for target in (output, partial):
            check_model_path(target, data, store, *paths_in(reading))
        check_output_path(checkpoint, data, store, *paths_in(reading))

    from neuralcf.experiments.train import train
    from neuralcf.recommender.recommender import Interrupted

    with training_alone(output):
        try:
            with keeping_rejected(output, as_json):
                trained = train(
                    data,
                    model,
                    store=store,
                    task=task,
                    preset=preset,
                    settings=setting_values,
                    validation=not no_validation,
                    validate_by=validate_by,
                    seed=seed,
                    threads=threads,
                    device=device,
                    progress=is_main_process(),
                    workers=workers,
                    checkpoint=checkpoint,
                    resume=resume,
                    gate=output if gate else None,
                    **reading,
                )
        except GateClosed:
            checkpoint.unlink(missing_ok=True)
            raise
        except Interrupted as stop:
            if is_main_process():
                _save_partial(stop.model, output, partial, checkpoint, as_json)
            raise
        if not is_main_process():
            return
        _save(trained, output, checkpoint)
    result = gate_result(trained.verdict)
    info = trained.info()
    if as_json:
        print_json(info | {"output": output} | result)
    else:
        say(f"{reports.trained(info)} Saved to {output}.")
        reports.print_validation(info)
    reports.warn_of_losses(info)


def _save_partial(
    model: "Recommender[Any]", output: Path, partial: Path, checkpoint: Path, as_json: bool
) -> None:
    model.save(partial)
    tell(f"Saved the best model so far to {partial}. Nothing was written to {output}.")
    if model.scorer_class.distributes and checkpoint.exists():
        tell(f"The same command goes on from {checkpoint}.")
    if as_json:
        print_json(model.info() | {"output": partial})


def _save(model: "Recommender[Any]", output: Path, checkpoint: Path) -> None:
    # A closed-form model writes no checkpoint, so one beside it is another run's.
    has_checkpoint = model.scorer_class.distributes and checkpoint.exists()
    try:
        model.save(output)
    except NeuralCFError as error:
        if not has_checkpoint:
            raise
        raise NeuralCFError(
            f"{embedded(error)}\nThe training is kept in {checkpoint}: the same command saves it."
        ) from None
    if has_checkpoint:
        checkpoint.unlink(missing_ok=True)
