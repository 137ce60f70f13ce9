"""The command `neuralcf update`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neuralcf.cli import flags, reports
from neuralcf.cli.output import print_json, say, tell
from neuralcf.cli.paths import check_model_path, paths_in
from neuralcf.cli.saving import gate_result, keeping_rejected
from neuralcf.core.errors import counted
from neuralcf.core.locks import locked


@flags.reads_tables()
def update(
    model: flags.ModelFile,
    output: Annotated[
        Path,
        Option(
            "-o",
            "--output",
            metavar="MODEL",
            help="The file to which the updated model is written. It may be MODEL itself.",
        ),
    ],
    data: Annotated[
        str | None,
        Argument(
            metavar="DATA", help="A log of new events. Events that the model already holds are skipped."
        ),
    ] = None,
    store: flags.Store = None,
    forget_user: Annotated[
        list[str] | None,
        Option(
            "--forget-user",
            metavar="ID",
            help="Remove this user's id, events and embeddings from the model. Repeatable.",
        ),
    ] = None,
    seed: flags.Seed = 0,
    threads: flags.Threads = None,
    device: flags.Device = "auto",
    gate: Annotated[
        bool | None,
        Option(
            "--gate/--no-gate",
            help="By default, an update is rejected with exit status 3 if the new rows look like a broken "
            "export. --gate also compares accuracy with the model at -o. --no-gate skips every check.",
            show_default=False,
        ),
    ] = None,
    config: flags.Config = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Add new events to a model, or forget users.

    An update learns new events, users and items without training from scratch. DATA is read with the column
    names, --where and minimum counts that the model was trained with, unless you give others. With no DATA,
    --item-features replaces the item table that filters read, and nothing is trained.
    """
    check_model_path(output, data, store, *paths_in(reading))

    from neuralcf.recommender.gate import Rejected
    from neuralcf.recommender.load import load

    is_in_place = output.resolve() == model.resolve()
    outcome = "has forgotten the users and learned nothing" if forget_user else "is unchanged"
    # The lock is held from loading to saving, so that no other update is lost.
    with locked(output), keeping_rejected(output, as_json, outcome):
        updated = load(model)
        try:
            updated.update(
                data,
                store=store,
                forget_user=forget_user or None,
                gate=gate and (is_in_place or output),
                seed=seed,
                threads=threads,
                device=device,
                progress=True,
                **reading,
            )
        except Rejected:
            if forget_user and gate and not is_in_place and output.exists():
                # The gate keeps the model at -o in service, so that one must forget.
                live = load(output)
                if held := [user for user in forget_user if user in live.data.users]:
                    live.update(forget_user=held, seed=seed, threads=threads, device=device).save(output)
            elif forget_user:
                updated.save(output)
            raise
        updated.save(output)
    if forget_user and not is_in_place:
        tell(f"{model} was not changed, so it still has the users. Replace it with {output}, or delete it.")
    info, result = updated.info(), gate_result(updated.verdict, quiet=not gate)
    if as_json:
        print_json(info | {"output": output} | result)
        return
    report = info["update"]
    if data is not None or store is not None:
        counts = [counted(report[f"new_{noun}s"], f"new {noun}") for noun in ("event", "user", "item")]
        repeated = counted(report["repeated_events"], "row")
        say(f"Learned {', '.join(counts)}. Skipped {repeated} that the model already held.")
    elif "item_features" in reading:
        say(f"Replaced the item table, which added {counted(report['new_items'], 'item')}.")
    if forget_user or report["forgotten_users"]:
        say(f"Forgot {counted(report['forgotten_users'], 'user')}.")
    say(
        f"The model now has {reports.size_of(info)}. The update took {info['seconds']:.1f} s. Saved to "
        f"{output}."
    )
