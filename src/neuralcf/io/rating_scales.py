"""Recognise the scale of a log's ratings, and a code among them that means "not rated".

The scale is the smallest of these that holds every value, so an export of 4s and 5s is all likes. A rating
between the two bounds is neutral.

- 0 or 1: 0 is a dislike, and 1 is a like.
- Fractions from 0 to 1: 0.4 or less is a dislike, and 0.7 or more is a like.
- A scale with negative values: a rating below 0 is a dislike, and one above 0 is a like.
- Up to 5: 2 or less is a dislike, and 4 or more is a like.
- Up to 10: the bounds are 4 and 7. Up to 100: they are 40 and 70.

Values that crowd at the low end, or exceed 100, are counts, such as plays. Every count but 0 is a like. A
column of ratings up to 5 that looks like counts is refused until `all_likes` or `min_rating` decides.

The codes for "not rated" are -1, -99, -999, 99, 999 and 9999 beside stars, and 0 if it fills a third of the
rows. A row with no rating is judged by its type of event, and if it has no type it is a like.

A column such as `my_rating` or `review_stars` is the rating if it holds whole or half stars, unless its name
says that it is an average. A `rating` of `true` and `false`, or of `up` and `down`, gives likes and dislikes.
In a later table, a rating outside the model's scale is an error.
"""

from dataclasses import replace

import numpy as np

from neuralcf.core.errors import NeuralCFError, counted, log
from neuralcf.core.spelling import option
from neuralcf.data.feedback import check_within_scale
from neuralcf.data.interactions import Interactions
from neuralcf.data.schema import ScaleName, Schema

_HIGH_CODES = (99, 999, 9999)
_LEAST_SHARE_OF_CODE_ZERO = 1 / 3
_FEWEST_TO_TELL_COUNTS = 20


def with_rating_scale(data: Interactions, model_schema: Schema | None, is_named: bool) -> Interactions:
    """Return the log with the scale of its ratings, and with no rating where a code stood for none.

    A later log takes its model's scale. `is_named` says whether a header or an option calls them ratings.
    """
    if data.rating is None or data.schema.all_likes:
        return data
    known = model_schema if model_schema and model_schema.rating_col else None
    ratings = data.rating
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    code = known.unrated_code if known else _unrated_code(values, counts)
    if code is not None and code in values:
        log.info(
            f"The rating {code:g}, in {counted(counts[values == code][0], 'row')}, is read as no rating."
        )
        ratings = np.where(ratings == code, np.float32(np.nan), ratings)
        values, counts = values[values != code], counts[values != code]
    if known is None or (known.rating_scale is None and not known.ratings_are_counts):
        scale = _scale(values, counts, is_named, may_refuse=data.schema.min_rating is None)
        are_counts = scale is None and len(values) > 0
    else:
        scale, are_counts = known.rating_scale, known.ratings_are_counts
        check_within_scale(values, scale)
    data = replace(data, rating=ratings)
    return data.with_schema(rating_scale=scale, ratings_are_counts=are_counts, unrated_code=code)


def _unrated_code(values: np.ndarray, counts: np.ndarray) -> float | None:
    """Return the value that stands for no rating: -1 or 99 beside stars, or a 0 in a third of the rows."""
    if len(values) < 3:
        return None
    if values[0] in (-1, -99, -999) and values[1] >= 0 and values[-1] > 2:
        return float(values[0])
    if (
        values[-1] in _HIGH_CODES
        and values[-2] <= 10
        and (values[0] < 0 or _mostly_high(values[:-1], counts[:-1]))
    ):
        return float(values[-1])
    is_common_zero = values[0] == 0 and counts[0] >= _LEAST_SHARE_OF_CODE_ZERO * counts.sum()
    has_enough = counts.sum() >= _FEWEST_TO_TELL_COUNTS and 2 < values[-1] <= 10
    return 0.0 if is_common_zero and has_enough and _mostly_high(values[1:], counts[1:]) else None


def _mostly_high(values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether values are spread as ratings are. Counts, such as plays, crowd at the low end."""
    top = next((top for top in (5, 10, 100) if values[-1] <= top), np.inf)
    low, high = counts[values <= 0.4 * top].sum(), counts[values >= 0.7 * top].sum()
    middle = counts.sum() - low - high
    has_high_peak = high > middle and (top == 5 or 2 * high > low)
    has_half_stars = top <= 10 and set((values % 1).tolist()) - {0} == {0.5}
    return bool(low <= counts.sum() / 2 or has_high_peak or has_half_stars) and top < np.inf


def _scale(values: np.ndarray, counts: np.ndarray, is_named: bool, may_refuse: bool) -> ScaleName | None:
    """Return the scale of some distinct ratings, or None if they are counts or other amounts."""
    if not len(values):
        return None
    if values[0] < 0:
        return "below or above 0"
    if np.isin(values, (0, 1)).all():
        return "0 or 1"
    if values[-1] <= 1:
        return "0 to 1"
    name: ScaleName = "1 to 5" if values[-1] <= 5 else "0 to 10" if values[-1] <= 10 else "0 to 100"
    if _mostly_high(values, counts) or (name == "1 to 5" and counts.sum() < _FEWEST_TO_TELL_COUNTS):
        return name
    if not is_named or values[-1] > 100:
        return None
    if values[counts.argmax()] > 1:  # the commonest count is 1
        return name if values[-1] <= 10 else None
    if name == "1 to 5" and may_refuse:
        raise NeuralCFError(
            f"Most of the ratings, which run from {values[0]:g} to {values[-1]:g}, are 2 or less, "
            f"so they may be counts or stars. Give {option('all_likes', True)} if they are counts, "
            f"or else the lowest rating that is a like with {option('min_rating')}."
        )
    return None
