"""Read a log's event types, and decide which of them are likes.

- Names such as `purchase`, `order`, `like`, `favorite`, `bookmark`, `follow`, `comment` and `apply` are
  likes.
- `view`, `click`, `play`, `add_to_cart` and `wishlist` are neutral in a log that has purchases, and likes in
  any other.
- `dislike`, `thumbs_down`, `not_interested`, `return` and `refund` are dislikes.
- `cancel`, `remove_from_cart` and `unlike` each undo one earlier purchase, cart event or like.
- Any other name, and an empty cell, is neutral. Such names are printed with their counts.

Names are known in any letter case, and the commonest also in German, French, Spanish, Korean, Japanese and
Chinese. A column of any name gives the types if its first rows hold only well-known ones, among them a
purchase or a like. A log may have 50 types, and is refused if none is a like.

A later table must have the model's column of types, unless `event_col="none"` says that each of its rows is a
like. The column cannot also be context, since that would give away the type of the event that is being
predicted.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log, some
from neuralcf.core.spelling import option
from neuralcf.data.event_meanings import meaning_of, meanings_of, type_name
from neuralcf.data.feedback import Kind, type_kinds
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import MOST_EVENT_TYPES, OTHER_EVENT, Schema
from neuralcf.io.options import ReadOptions

_NO_TYPE = "no type"
_KIND_WORDS = {
    Kind.POSITIVE: "likes",
    Kind.NEUTRAL: "neutral",
    Kind.NEGATIVE: "dislikes",
    Kind.VOID: "cancellations of an earlier event",
}


def with_event_types(
    data: Interactions, codes: np.ndarray, texts: pa.Array, options: ReadOptions, model_schema: Schema | None
) -> Interactions:
    """Return the log with its types of event. `codes` holds each event's index in `texts`.

    A model's own types keep their indices and their meanings, and new ones follow them.
    """
    spellings = texts.to_pylist()
    names = [type_name(text) for text in spellings]
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        counts[name] += count
    found = sorted((name for name in +counts if name), key=lambda name: (-counts[name], name))
    known = model_schema if model_schema and model_schema.event_types else None
    if known is None and not 0 < len(found) <= MOST_EVENT_TYPES:
        if options.event_col or options.target or options.dislike:
            raise NeuralCFError(
                f"The column {data.schema.event_col!r} has {len(found):,} different values, "
                f"and types of event can have 1 to {MOST_EVENT_TYPES}. Give another {option('event_col')}."
            )
        return data.with_schema(event_col=None)  # it was only guessed

    types = tuple(dict.fromkeys([*(known.event_types if known else ()), *found]))[:MOST_EVENT_TYPES]
    meanings = meanings_of(text for text, name in zip(spellings, names, strict=True) if name in types)
    meanings |= data.schema.event_meanings | (known.event_meanings if known else {})
    meanings = {name: meanings.get(name, "unknown") for name in types}
    targets = _named_types("target", options.target, types) or (known.targets if known else ())
    dislikes = tuple(
        dict.fromkeys([*(known.dislikes if known else ()), *_named_types("dislike", options.dislike, types)])
    )
    if both := [name for name in targets if name in dislikes]:
        raise NeuralCFError(f"{some(both)} cannot be both a {option('target')} and a {option('dislike')}.")
    data = data.with_schema(
        event_types=types,
        event_meanings=meanings,
        views_are_likes=known.views_are_likes if known else "purchase" not in meanings.values(),
        targets=targets,
        dislikes=dislikes,
    )
    if new := [
        name for name in (*found, "") if counts[name] and (not known or name not in known.event_types)
    ]:
        _log_types(data.schema, {name: counts[name] for name in new})
    positions = {name: index for index, name in enumerate(types)}
    indices = np.array([positions.get(name, OTHER_EVENT) for name in names], np.int8)
    return replace(data, event=indices[codes])


def _log_types(schema: Schema, counts: dict[str, int]) -> None:
    """Log how many rows each type has, and what it counts as."""
    *kinds, untyped = type_kinds(schema).tolist()
    kind_of = dict(zip(schema.event_types, kinds, strict=True))
    groups = []
    for kind, words in _KIND_WORDS.items():
        names = [name for name in counts if kind_of.get(name, untyped) == kind]
        if names:
            groups.append(
                f"{words} = {', '.join(f'{name or _NO_TYPE} ({counts[name]:,})' for name in names)}"
            )
    unknown = [name for name in counts if name and schema.event_meanings.get(name, "unknown") == "unknown"]
    unknown = [name for name in unknown if kind_of.get(name, untyped) == Kind.NEUTRAL and not schema.targets]
    advice = (
        f" The meaning of {some(unknown, 10)} is not known. To count a type as a like or a dislike, use "
        f"{option('target')} or {option('dislike')}."
    )
    log.info(f"Event types, by how they count: {'; '.join(groups)}.{advice * bool(unknown)}")


def _named_types(name: str, given: Sequence[str] | None, types: tuple[str, ...]) -> tuple[str, ...]:
    """Return the types that an option names, in the order of `types`. An entry may be a list with commas.

    A well-known name for a dislike need not be among the types yet.
    """
    entries = [type_name(entry) for entry in given or ()]
    wanted = [
        type_name(part) for entry in entries for part in ([entry] if entry in types else entry.split(","))
    ]
    for one in wanted:
        if one not in types and not (name == "dislike" and meaning_of(one) in ("dislike", "return")):
            raise NeuralCFError(
                f"No row has the {option(name)} {one!r}. The types of event are: {', '.join(types)}."
            )
    return tuple(one for one in dict.fromkeys([*types, *wanted]) if one in wanted)
