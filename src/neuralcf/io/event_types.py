"""Read a log's event types, and which of them are targets and dislikes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from neuralcf.core.errors import NeuralCFError, log, some, unknown_name, warn
from neuralcf.core.spelling import option
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import OTHER_EVENT, Schema
from neuralcf.io.options import ReadOptions

MOST_EVENT_TYPES = 50


def event_name(text: object) -> str:
    """Return one spelling for a type of event, whatever its letter case."""
    return str(text).strip().casefold()


def with_event_types(
    data: Interactions, codes: np.ndarray, texts: pa.Array, options: ReadOptions, model_schema: Schema | None
) -> Interactions:
    """Return the log with its types of event. `codes` holds each event's index in `texts`."""
    names = [event_name(text) for text in texts.to_pylist()]
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        counts[name] += count
    found = sorted((name for name in +counts if name), key=lambda name: (-counts[name], name))
    known = model_schema if model_schema and model_schema.event_types else None
    if known is None and not 0 < len(found) <= MOST_EVENT_TYPES:
        if options.event_col or options.target or options.dislike:
            raise NeuralCFError(
                f"The column {data.schema.event_col!r} has {len(found):,} different values, "
                "and types of event "
                f"can have 1 to {MOST_EVENT_TYPES}. Give another {option('event_col')}."
            )
        return data.with_schema(event_col=None)  # it was only guessed
    types = tuple(found) if known is None else known.event_types
    if others := [name for name in found if name not in types]:
        warn(f"The model does not know the type of event {some(others)}. To learn its worth, train again.")
    targets = _named_types("target", options.target, types) or (known.targets if known else ())
    dislikes = _named_types("dislike", options.dislike, types) or (known.dislikes if known else ())
    if both := [name for name in targets if name in dislikes]:
        raise NeuralCFError(f"{some(both)} cannot be both a {option('target')} and a {option('dislike')}.")
    if known is None:
        listed = ", ".join(f"{name} ({counts[name]:,})" for name in found)
        advice = f" All count as owned. To predict only some, give {option('target')}."
        log.info(f"Types of event: {listed}.{advice * (not targets and len(found) - len(dislikes) > 1)}")
    positions = {name: index for index, name in enumerate(types)}
    indices = np.array([positions.get(name, OTHER_EVENT) for name in names], np.int8)
    return replace(
        data.with_schema(event_types=types, targets=targets, dislikes=dislikes), event=indices[codes]
    )


def _named_types(name: str, given: Sequence[str] | None, types: tuple[str, ...]) -> tuple[str, ...]:
    """Return the types that an option names, in the order of `types`. An entry may be a list with commas."""
    entries = [event_name(entry) for entry in given or ()]
    wanted = [
        event_name(part) for entry in entries for part in ([entry] if entry in types else entry.split(","))
    ]
    for one in wanted:
        if one not in types:
            raise NeuralCFError(
                f"No row has the {option(name)} {one!r}. The types of event are: {', '.join(types)}."
            )
    return tuple(one for one in types if one in wanted)


def event_index(text: object, schema: Schema) -> int:
    """Return the type of an event in a request. One with none is of the commonest target type."""
    if text is None:
        return schema.default_event
    if not schema.event_types:
        raise NeuralCFError(
            f"This model knows no types of event. Leave the event out, or train with {option('event_col')}."
        )
    if (name := event_name(text)) not in schema.event_types:
        raise unknown_name("type of event", name[:60], schema.event_types)
    return schema.event_types.index(name)
