"""Read the sums of the served lists, from which results are made."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from neuralcf.store.credit import find_credits
from neuralcf.store.served import ServedLists
from neuralcf.store.tables import cells, credited, head, members, shown, trials, visits

_ROWS_PER_READ = 100_000


class Sums(NamedTuple):
    """All that a store knows of its lists, in brief."""

    trials: Sequence[Any]
    """The rows of the table `trials`, the latest first."""
    cells: list[dict[str, Any]]
    """The rows of the table `cells`, each with its numbers of lists, fallbacks, visitors and items."""
    visitors: dict[int, int]
    """The number of visitors in each cohort."""
    credits: pd.DataFrame
    """The cell, visitor and list of each credited event, and its feedback as an index into `feedback`."""
    feedback: list[str]


def read_sums(served: ServedLists) -> Sums:
    """Return the sums, with the credits of the latest events too. Nothing is written."""
    codes: dict[str, int] = {}
    parts = [
        np.array([(*row[1:4], codes.setdefault(row[4], len(codes))) for row in rows], np.int64).reshape(-1, 4)
        for rows in _credits(served)
    ]
    credits = pd.DataFrame(np.concatenate(parts), columns=["cell", "visitor", "list", "feedback"], copy=False)
    total, count = sa.func.sum, sa.func.count
    of_visits = sa.select(visits.c.cell, total(visits.c.lists), total(visits.c.fallbacks), count())
    with served.database.reading() as connection:
        anonymous = sa.select(visits.c.cell).where(
            visits.c.cell.in_(sa.select(cells.c.cell)), visits.c.visitor == 0
        )
        has_anonymous = set(connection.scalars(anonymous))
        counts = {
            cell: {
                "lists": int(lists),
                "fallbacks": int(fallbacks),
                "visitors": rows - (cell in has_anonymous),
            }
            for cell, lists, fallbacks, rows in connection.execute(of_visits.group_by(visits.c.cell))
        }
        items = dict(connection.execute(sa.select(shown.c.cell, count()).group_by(shown.c.cell)).all())
        visitors = dict(
            connection.execute(sa.select(members.c.cohort, count()).group_by(members.c.cohort)).all()
        )
        rows = [
            {**row, **counts[row["cell"]], "items": items.get(row["cell"], 0)}
            for row in connection.execute(sa.select(cells)).mappings()
            if row["cell"] in counts
        ]
        latest_first = connection.execute(sa.select(trials).order_by(trials.c.time.desc())).all()
    return Sums(latest_first, rows, visitors, credits, list(codes))


def _credits(served: ServedLists) -> Iterator[Sequence[Any]]:
    """Yield the credits that are written, and then those of later events, in one or more parts."""
    with served.database.reading() as connection:
        settled, latest = connection.execute(sa.select(head.c.credited_to, head.c.position)).one()
        written = sa.select(credited).where(credited.c.position <= settled).order_by(credited.c.position)
        after = -1
        while True:
            rows = connection.execute(written.where(credited.c.position > after).limit(_ROWS_PER_READ)).all()
            yield rows
            if len(rows) < _ROWS_PER_READ:
                break
            after = rows[-1][0]
    while settled < latest:
        found, settled = find_credits(served, settled, latest)
        yield found
