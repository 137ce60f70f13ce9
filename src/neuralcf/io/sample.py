"""Test a column's first cells, to confirm a role that was guessed from its name or position."""

import re
from collections.abc import Sequence
from itertools import pairwise

from neuralcf.data.clocks import parse_clock
from neuralcf.data.event_meanings import meaning_of
from neuralcf.io.parse.times import JULIAN_DAYS, looks_like_date
from neuralcf.io.tables.cells import MISSING_MARKERS
from neuralcf.io.tables.nested import holds_objects

Cells = Sequence[str]
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_CLOCK = re.compile(
    r"(오전|오후|午前|午後|上午|下午)? ?\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?", re.IGNORECASE
)
YES = r"\+?1(\.0+)?|true|yes|y|t|pos|ja|wahr|oui|vrai|s[ií]|verdadero|예|네|はい|是"
NO = r"-1(\.0+)?|0(\.0+)?|false|no|n|f|neg|nein|falsch|non|faux|falso|아니[오요]|いいえ|否"
"""The patterns of a label's two values, in lower case."""
_TOTALS_LABELS = re.compile("totals?|grand total|sum|summe|gesamt|totales|합계|合計|合计")
_LIKELY_SECONDS = 788_918_400, 2_208_988_800
"""The Unix times of 1995 and 2040."""
_DATES_TRIED = 5
_END_OF_1970 = 365 * 86_400


def filled(cells: Cells) -> list[str]:
    """Return the cells that hold a value."""
    return [cell for cell in cells if cell.strip().lower() not in MISSING_MARKERS]


def is_totals_label(cell: str) -> bool:
    """Return whether a cell labels the row of totals with which a spreadsheet may end."""
    return bool(_TOTALS_LABELS.fullmatch(cell.strip().lower().rstrip(":")))


def _all(cells: Cells, pattern: str | re.Pattern[str]) -> bool:
    return bool(values := filled(cells)) and all(re.fullmatch(pattern, cell.strip()) for cell in values)


def holds_dates(cells: Cells) -> bool:
    """Return whether the cells are dates, with or without clock times."""
    values = [cell for cell in filled(cells) if not is_totals_label(cell)]
    tried = values[:: max(len(values) // _DATES_TRIED, 1)]
    return bool(values) and all(
        len(cell) < 60 and not _NUMBER.fullmatch(cell) and looks_like_date(cell) for cell in tried
    )


def holds_days(cells: Cells) -> bool:
    """Return whether the cells are dates with no clock times, or with midnight alone."""
    return holds_dates(cells) and not any(
        re.search(r"\d:\d", re.sub("00:00(:00)?", "", cell)) for cell in cells
    )


def holds_clocks(cells: Cells) -> bool:
    """Return whether the cells are clock times with no date."""
    return _all(cells, _CLOCK)


def holds_weekly_times(cells: Cells) -> bool:
    """Return whether the cells start with a weekday and a clock time, such as `Sat 20:00`."""
    return any(parse_clock(cell) is not None for cell in filled(cells)[:1])


def holds_numbers(cells: Cells) -> bool:
    """Return whether the cells are numbers."""
    return _all(cells, _NUMBER)


def holds_stars(cells: Cells) -> bool:
    """Return whether the cells are whole or half numbers up to 10, as an average of ratings seldom is."""
    return _all(cells, r"(-1|\d|10)([.,][05]0*)?")


def holds_labels(cells: Cells) -> bool:
    """Return whether each cell is a yes or a no."""
    return _all(cells, f"(?i){YES}|{NO}")


def holds_verdicts(cells: Cells) -> bool:
    """Return whether the cells are words for and against, such as `true` and `false` or `up` and `down`."""
    words = [cell for cell in set(filled(cells)) if not re.search(r"\d", cell)]
    are_opinions = {meaning_of(word) for word in words} <= {"like", "dislike"}
    return 0 < len(words) == len(set(filled(cells))) and (holds_labels(words) or are_opinions)


def falls_in_1970(cells: Cells, name: str = "") -> bool:
    """Return whether the cells are numbers so small that, as Unix times, all would be in 1970.

    Compact dates such as 20240309 are not, and neither are a spreadsheet's day numbers or Julian days.
    """
    if not holds_numbers(cells) or _all(cells, r"(19|20)\d\d[01]\d[0-3]\d"):
        return False
    values = [float(cell.replace(",", ".")) for cell in filled(cells)]
    are_days = (
        min(values) > 25_569
        and max(values) < 80_000
        and ("date" in name.lower() or any(one % 1 for one in values))
    )
    are_julian = JULIAN_DAYS[0] <= min(values) and max(values) < JULIAN_DAYS[1]
    return max(values) < _END_OF_1970 and not are_days and not are_julian


def holds_unix_times(cells: Cells) -> bool:
    """Return whether the cells are numbers that, as Unix times in one unit, all fall from 1995 to 2040."""
    if not holds_numbers(cells):
        return False
    values = [float(cell.replace(",", ".")) for cell in filled(cells)]
    first, last = _LIKELY_SECONDS
    return any(first * rate <= min(values) and max(values) < last * rate for rate in (1, 1e3, 1e6, 1e9))


def holds_serial_numbers(cells: Cells) -> bool:
    """Return whether the cells have digits and no decimal mark, as `1042` and `T-17` do."""
    return _all(cells, r"[^.,]*\d[^.,]*")


def holds_order_numbers(cells: Cells) -> bool:
    """Return whether the cells are numbers after a `#`, such as `#1001`."""
    return _all(cells, r"#\d+")


def holds_codes(cells: Cells) -> bool:
    """Return whether the cells are whole numbers of five digits or more, which no rating has."""
    return _all(cells, r"\d{5,}")


def could_be_ids(cells: Cells) -> bool:
    """Return whether the cells are neither timestamps nor JSON."""
    is_json_list = any(cells) and all(
        re.fullmatch(r'\[(\s*["\d].*)?\]', cell, re.DOTALL) for cell in cells if cell
    )
    return not (holds_objects(cells) or is_json_list or (holds_dates(cells) and not holds_days(cells)))


def holds_line_numbers(cells: Cells) -> bool:
    """Return whether the cells count 1, 2, 3 and then start again, as the lines of each order do."""
    if not _all(cells, r"\d{1,4}") or (values := filled(cells)).count("1") < 2:
        return False
    return all(int(later) in (1, int(earlier) + 1) for earlier, later in pairwise(values))
