"""The arguments and flags that several commands share."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args, get_origin

from typer import Argument, Option

from neuralcf.core.errors import NeuralCFError
from neuralcf.recommender.request import Declaration, Form, fields_of

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

DATA_HELP = (
    "The log of events: a file, a folder, a quoted glob, - for standard input, a database URL, or the name "
    "of a public data set such as ml-100k."
)

Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
Store = Annotated[
    str | None,
    Option(
        "--store",
        metavar="PATH_OR_URL",
        help="Also learn from the events, items and deletions in this store, the database of 'neuralcf "
        "serve --store'. DATA is then optional.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, as 'neuralcf train' writes it.")]
ModelName = Annotated[
    str,
    Option(
        "-m",
        "--model",
        metavar="NAME",
        help="The model to train. 'neuralcf info' lists them. 'auto' is the blend, or the blend's network "
        "alone for --task ratings or a preset.",
    ),
]
Task = Annotated[
    str | None,
    Option(
        "--task",
        metavar="ranking|ratings",
        help="Whether the model ranks items (the default) or predicts ratings.",
    ),
]
RowsFile = Annotated[
    str | None,
    Option(
        "-o",
        "--output",
        metavar="FILE|URL",
        help="Write the rows to a .csv, .tsv, .parquet, .jsonl or .xlsx file, or to a database (with "
        "--table), instead of printing them.",
    ),
]
TableName = Annotated[
    str | None,
    Option(
        "--table",
        metavar="NAME",
        help="The table to write when -o is a database URL. An existing table is replaced.",
    ),
]
Seen = Annotated[
    str,
    Option(
        "--seen",
        metavar="exclude|include|only",
        help="Whether the items in a user's training history are left out of the ranking, ranked with the "
        "rest, or ranked alone.",
    ),
]
Sampled = Annotated[
    str | None,
    Option(
        "--sampled",
        metavar="N|FILE",
        help="Rank each test item against N random items, or against those in a .negative file, instead of "
        "the whole catalogue.",
    ),
]
Replay = Annotated[
    bool,
    Option(
        "--replay",
        help="Score the model as a live server: go through the test rows in time order, ask for a list "
        "before each event, and then record the event.",
    ),
]
_HISTORY_ENTRY = '{"item": "42", "rating": 1}'
OnlyFile = Annotated[
    Path | None,
    Option(
        "--only-file",
        metavar="FILE",
        help="Like --only, but read the items from a file with one id on each line.",
    ),
]
ExcludeFile = Annotated[
    Path | None,
    Option(
        "--exclude-file",
        metavar="FILE",
        help="Like --exclude, but read the items from a file with one id on each line.",
    ),
]
Seed = Annotated[
    int, Option("--seed", metavar="N", help="The random seed. The same seed gives the same result.")
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", help="The maximum number of threads. Default: one for each CPU."),
]
Report = Annotated[
    Path | None,
    Option("--report", metavar="FILE.html", help="Also write an HTML report with tables and plots."),
]
NoCache = Annotated[
    bool, Option("--no-cache", help="Train every model again, without reading or saving cached results.")
]
Workers = Annotated[
    int | None, Option("--workers", metavar="N", help="Share the work among N processes on this machine.")
]
Device = Annotated[
    str,
    Option(
        "--device",
        metavar="auto|cpu|cuda",
        help="The device on which networks run. 'auto' uses a GPU if one works.",
    ),
]
Config = Annotated[
    Path | None,
    Option(
        "--config",
        metavar="FILE.toml",
        help="Read flags from a TOML file. A flag on the command line overrides the file.",
    ),
]
Gate = Annotated[
    bool,
    Option(
        "--gate",
        help="Check the new model against the one already at -o, and replace that only if its log is "
        "complete and it is not clearly less accurate. Otherwise exit with status 3.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]

Command = Callable[..., None]


def settings_option(purpose: str) -> Any:
    """Declare the flag -s, given the sentence that says what it does in one command."""
    return Option("-s", "--set", metavar="KEY=VALUE", help=f"{purpose} Repeatable.")


def split_option(flag: str, purpose: str) -> Any:
    """Declare a flag that chooses how rows are held out, given the sentence that says what they are for."""
    return Option(
        flag,
        metavar="time|last|random|row",
        help=f"{purpose} 'time' holds out the latest events, 'last' each user's last event, 'random' a share "
        "of each user's items, and 'row' a share of all rows. Default: time if the log has dates, last if it "
        "has only an order, and otherwise random.",
    )


def reads_tables(only: Collection[str] | None = None) -> Callable[[Command], Command]:
    """Return a decorator that gives a command a flag for each field of `ReadOptions`, or for `only` those.

    The flags that the user gives arrive in the command's `**reading`.
    """
    from neuralcf.io.options import ReadOptions  # here, so that other commands do not load it

    names = [name for name in ReadOptions.model_fields if only is None or name in only]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**values: Any) -> None:
            unset = {name for name in names if values.get(name) in (None, [])}
            command(**{name: value for name, value in values.items() if name not in unset})

        added = [_reading_flag(name, ReadOptions.model_fields[name]) for name in names]
        return _with_parameters(with_flags, command, added)

    return decorate


def _with_parameters(
    wrapper: Command, command: Command, added: list[inspect.Parameter], after: str | None = None
) -> Command:
    """Give a wrapper the command's signature for Typer, with `added` following the parameter `after`."""
    declared = inspect.signature(command).parameters
    parameters = [
        one.replace(kind=one.KEYWORD_ONLY) for one in declared.values() if one.kind is not one.VAR_KEYWORD
    ]
    place = len(parameters) if after is None else list(declared).index(after) + 1
    parameters[place:place] = added
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _reading_flag(name: str, field: "FieldInfo") -> inspect.Parameter:
    """Return the parameter from which Typer makes the flag of one reading option.

    Typer only converts the text. `ReadOptions` checks the value, as it does for a caller in Python.
    """
    types = list(_types_in(field.annotation))
    kind: Any = next((kind for kind in (Path, float, int) if kind in types), str)
    metavar = "COLUMN" if name.endswith("_col") else {Path: "FILE", float: "X", int: "N", str: "TEXT"}[kind]
    kind = str if kind is Path else kind  # it may be a URL, which a Path would garble
    if tuple in types or list in types:
        kind = list[kind]
    if bool in types:
        kind = bool
    flag = Option(
        f"--{name.replace('_', '-')}", metavar=None if kind is bool else metavar, help=field.description
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, flag]
    )


def _types_in(annotation: Any) -> Iterator[Any]:
    """Yield every type that an annotation mentions, at any depth."""
    yield get_origin(annotation) or annotation
    for part in get_args(annotation):
        yield from _types_in(part)


def count_or_file(text: str | None) -> int | str | None:
    """Parse the value of --sampled, which is a number of negatives or a file of them."""
    return int(text) if text and re.fullmatch(r"[+-]?[0-9]+", text) else text


def key_values(flag: str, given: list[str] | None) -> dict[str, str]:
    """Parse the values of a repeated KEY=VALUE flag. The last value for a key wins."""
    pairs = [text.partition("=") for text in given or []]
    for key, equals, value in pairs:
        if not (key.strip() and equals):
            raise NeuralCFError(
                f"{flag} takes KEY=VALUE with no spaces around the '=', not {key + equals + value!r}."
            )
    return {key: value for key, _, value in pairs}


def sweeps(given: list[str] | None) -> dict[str, str]:
    """Parse the values of --vary, in which a setting may appear only once."""
    grid = key_values("--vary", given)
    if len(grid) < len(given or ()):
        raise NeuralCFError("--vary names a setting twice. Give its values together, as in factors=8,16,32.")
    return grid


def history_entries(given: list[str] | None) -> list[Any] | None:
    """Return the entries of --history: each is an item's id, or a JSON object that describes an event."""

    def entry(text: str) -> Any:
        if not re.match(r"""\s*\{.*\bitem\b["']?\s*:""", text, re.DOTALL):
            return text
        try:
            return json.loads(text)
        except ValueError:
            raise NeuralCFError(
                f"--history {text[:80]!r} is not valid JSON. Write it as '{_HISTORY_ENTRY}'."
            ) from None

    return [entry(text) for text in given] if given else None


class _FlagForm(NamedTuple):
    """How the command line takes one form of a request's field."""

    kind: Any
    metavar: str
    more_help: str = ""
    parse: Callable[[Any], Any] = lambda value: value


_REPEATED = _FlagForm(list[str] | None, "ITEM", " Repeatable.", lambda values: values or None)
_FLAG_FORMS = {
    Form.EVENTS: _REPEATED._replace(
        more_help=" Repeatable. To give an event's rating, type or time, write it as JSON, such as "
        f"{_HISTORY_ENTRY}.",
        parse=history_entries,
    ),
    Form.FEW_ITEMS: _REPEATED,
    Form.MANY_ITEMS: _REPEATED,
    Form.PAIRS: _FlagForm(Path | None, "FILE"),
    Form.MOMENT: _FlagForm(str | None, "TIME"),
    Form.CONTEXT: _REPEATED._replace(metavar="KEY=VALUE", parse=partial(key_values, "--context")),
    Form.SEEN_MODE: _FlagForm(str, "exclude|include|only"),
    Form.CONDITIONS: _REPEATED._replace(metavar="CONDITION"),
    Form.CAPS: _REPEATED._replace(metavar="COLUMN=N"),
    Form.FRACTION: _FlagForm(float, "X"),
    Form.BOOSTS: _REPEATED._replace(metavar="CONDITION:FACTOR"),
    Form.COUNT: _FlagForm(int, "N"),
    Form.SWITCH: _FlagForm(bool, ""),
}


def takes_request(command: Command) -> Command:
    """Give a command a flag for each field that `Request` declares for it. They arrive in its `**fields`."""
    declared = fields_of(command.__name__)

    @wraps(command)
    def with_flags(**values: Any) -> None:
        parsed = {name: _FLAG_FORMS[one.form].parse(values[name]) for name, one in declared.items()}
        command(**values | parsed)

    return _with_parameters(with_flags, command, [_request_flag(*field) for field in declared.items()], "k")


def _request_flag(name: str, field: Declaration) -> inspect.Parameter:
    """Return the parameter from which Typer makes the flag of one field of a request."""
    form = _FLAG_FORMS[field.form]
    flag = Option(f"--{name.replace('_', '-')}", metavar=form.metavar, help=field.help + form.more_help)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=Annotated[form.kind, flag]
    )
