"""The `demo` log: an invented film service whose viewers' tastes are known.

The log is generated on each use, and is always the same. Each title ends with its genre, and each user mostly
watches two of the eight genres, so you can see whether a list is right. Horror and comedy are watched mostly
on weekend evenings. Each film is popular for a few weeks, and each user's favourite genre changes every few
weeks. `demo_items()` gives the films' genres as an item table. Scores on this log say nothing about real
data.
"""

import numpy as np
import pandas as pd

from neuralcf.core.run import generator

USERS = 600
SEASON_START = "2024-01-01"  # a Monday
WEEKS = 26
WEEKEND_GENRES = ("Horror", "Comedy")
"""The genres that are watched mostly on Saturday and Sunday evenings."""

# Six openings and five endings make each genre's 30 titles.
_GENRES = {
    "Western": (
        "Showdown at|Sheriff of|Last Train to|Outlaws of|Sundown over|Riders of",
        "Dry Gulch|Coyote Pass|Red Mesa|Tin Creek|Buzzard Flat",
    ),
    "Sci-fi": (
        "Signal from|Escape from|Robots of|Voyage to|Last Colony on|Orbit of",
        "Titan|Kepler Nine|the Ice Moon|Vega Prime|Planet Zero",
    ),
    "Romance": (
        "A Summer in|Letters from|A Wedding in|Two Hearts in|One Last Dance in|A Kiss in",
        "Lisbon|Verona|Kyoto|Havana|Provence",
    ),
    "Crime": (
        "Murder at|The Heist at|A Witness at|No Alibi at|Stakeout at|Cold Case at",
        "Pier Nine|the Grand Hotel|the Mint|Union Depot|the Racetrack",
    ),
    "Nature": (
        "Wolves of|A Year in|Birds of|The Hidden Life of|Rivers of|Winter in",
        "the Tundra|the Andes|Patagonia|the Delta|the Highlands",
    ),
    "Fantasy": (
        "The Dragon of|The Crown of|Wizards of|The Sword of|The Lost Heir of|Giants of",
        "Elmsgard|the Glass Isles|Thornmere|the Ninth Realm|Emberfall",
    ),
    "Horror": (
        "The Thing in|Whispers in|Something in|Trapped in|Midnight in|The Face in",
        "the Cellar|the Attic|Ward Six|the Marsh|the Crypt",
    ),
    "Comedy": (
        "Grandma Joins|My Goat Runs|Two Fools Save|Uncle Ned Ruins|The Intern Buys|Nobody Told",
        "the Circus|the Navy|the Opera|the Bakery|the Town Council",
    ),
}


def demo_log() -> pd.DataFrame:
    """Return about 25,000 viewings in time order, with the columns user, item, time and title.

    The result is always the same.
    """
    rng = generator(0)
    titles, genre = _films()
    user, item = _draw_viewings(genre, rng)
    for_weekends = np.isin(list(_GENRES), WEEKEND_GENRES)[genre[item]]
    log = pd.DataFrame(
        {
            "user": [f"u{number + 1}" for number in user],
            "item": [f"f{number + 1}" for number in item],
            "time": _draw_times(_draw_weeks(user, item, genre, rng), for_weekends, rng),
            "title": titles[item],
        }
    )
    return log.sort_values("time", kind="stable", ignore_index=True)


def demo_items() -> pd.DataFrame:
    """Return the log's films, with the columns item, title and genre."""
    titles, genre = _films()
    items = [f"f{number + 1}" for number in range(len(titles))]
    return pd.DataFrame({"item": items, "title": titles, "genre": np.array(list(_GENRES))[genre]})


def _films() -> tuple[np.ndarray, np.ndarray]:
    """Return each film's title, and the index of its genre."""
    films = [
        (f"{opening} {ending} ({name})", number)
        for number, (name, (openings, endings)) in enumerate(_GENRES.items())
        for opening in openings.split("|")
        for ending in endings.split("|")
    ]
    titles, genre = zip(*films, strict=True)
    return np.array(titles), np.array(genre)


def _draw_viewings(genre: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw distinct (user, item) pairs. A user loves two genres, likes a third, and seldom strays."""
    taste = rng.permuted(np.tile([150.0, 150.0, 15.0, 1, 1, 1, 1, 1], (USERS, 1)), axis=1)
    appeal = rng.lognormal(0, 1, len(genre))
    # Sorting by exponential waiting times draws without replacement, in proportion to the rates.
    order = np.argsort(rng.exponential(size=(USERS, len(genre))) / (taste[:, genre] * appeal), axis=1)
    watched = np.arange(len(genre)) < rng.integers(28, 56, USERS)[:, None]
    return np.nonzero(watched)[0], order[watched]


def _draw_weeks(
    user: np.ndarray, item: np.ndarray, genre: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each viewing's week. A film trends for a few weeks, and a user's mood for a genre cycles."""
    weeks = np.arange(WEEKS)
    peak = rng.uniform(-2, WEEKS + 2, (len(genre), 1))
    trend = 1 + 3 * np.exp(-np.abs(weeks - peak) / 2)
    phase = rng.uniform(0, 2 * np.pi, (USERS, len(_GENRES), 1))
    mood = np.exp(np.sin(2 * np.pi * weeks / 13 + phase))
    return np.argmin(
        rng.exponential(size=(len(user), WEEKS)) / (trend[item] * mood[user, genre[item]]), axis=1
    )


def _draw_times(week: np.ndarray, for_weekends: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a time in each viewing's week, which for a weekend genre is mostly a weekend evening."""
    count = len(for_weekends)
    weekend_evening = for_weekends & (rng.random(count) < 0.85)
    weekday = np.where(weekend_evening, rng.integers(5, 7, count), rng.integers(0, 7, count))
    hour = rng.integers(np.where(weekend_evening, 18, 8), 24)
    day = 7 * week + weekday
    seconds = (24 * day + hour) * 3600 + rng.integers(0, 3600, count)
    return np.datetime64(SEASON_START, "us") + seconds.astype("timedelta64[s]")
