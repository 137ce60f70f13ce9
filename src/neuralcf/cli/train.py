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
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    data: Annotated[str | None, Argument(metavar="DATA", help=flags.DATA_HELP)] = None,
    store: flags.Store = None,
    model: flags.ModelName = "auto",
    task: flags.Task = None,
    preset: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="NAME",
            help="Start from a named group of settings. 'paper' has those of the model's paper.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        flags.settings_option("Change one of the model's settings, which 'neuralcf info NAME' lists."),
    ] = None,
    validate_by: Annotated[
        str | None, flags.split_option("--validate-by", "Which rows to hold out for validation.")
    ] = None,
    no_validation: Annotated[
        bool,
        Option(
            "--no-validation",
            help="Train on all rows from the start, for exactly the setting 'epochs', with no early "
            "stopping and no validation score.",
        ),
    ] = False,
    workers: flags.Workers = None,
    resume: Annotated[
        bool,
        Option(
            "--resume",
            help="Stop with an error, instead of starting over, if MODEL.checkpoint is from a run with "
            "other data or settings.",
        ),
    ] = False,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    gate: flags.Gate = False,
    config: flags.Config = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Train a model on a log, and save it.

    The log needs a user column and an item column, which are found by their names. Some rows are first held
    out as validation rows, for early stopping and to score the model. The model then learns those rows too.

    Ctrl-C saves the best model so far to MODEL.partial. The state after each epoch is kept in
    MODEL.checkpoint, so running the same command again resumes the training.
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
        tell(f"Run the same command again to resume from {checkpoint}.")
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
            f"{embedded(error)}\nThe training is kept in {checkpoint}. Run the same command again to save it."
        ) from None
    if has_checkpoint:
        checkpoint.unlink(missing_ok=True)
