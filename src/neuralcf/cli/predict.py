"""The command `neuralcf predict`."""

from typing import Annotated, Any

from typer import Argument

from neuralcf.cli import flags
from neuralcf.cli.paths import paths_in, rows_target
from neuralcf.io.options import FOR_PAIRS


@flags.reads_tables(only=FOR_PAIRS)
def predict(
    model: flags.ModelFile,
    pairs: Annotated[str, Argument(metavar="PAIRS", help="A table with a user and an item on each row.")],
    output: flags.RowsFile = None,
    table: flags.TableName = None,
    threads: flags.Threads = None,
    as_json: flags.Json = False,
    **reading: Any,
) -> None:
    """Score given pairs of a user and an item.

    The output is PAIRS with one more column. A model trained with --task ratings adds 'predicted_rating'. Any
    other model adds 'score', which can be compared only among one user's items, and which is empty for an
    unknown user or item.
    """
    target = rows_target(output, table, model, pairs, *paths_in(reading))

    from neuralcf.cli.rows import output_table
    from neuralcf.io.inputs import access_of
    from neuralcf.recommender.load import load

    loaded = load(model)
    scored = loaded.predict(pairs, threads=threads, **reading)
    given: dict[str, Any] = {name: reading[name] for name in ("user_col", "item_col") if name in reading}
    output_table(scored, target, as_json, access_of(pairs), loaded.data.schema.model_copy(update=given))
