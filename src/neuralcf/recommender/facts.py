"""Word the counts behind a reason. Every clause here can be checked against the log.

A fact counts each person once, and a guest's session as one visitor. It leaves out purchases that were
returned in full and users who were deleted, and never names another user. A live model also counts the
recorded events.

The verb follows the log: bought, liked, viewed and so on, or "took" where the log does not say. The recent
days are the last 2, 7, 30 or 365 calendar days of the log, according to its length, or those before `at`.
"""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np

from neuralcf.core.errors import counted
from neuralcf.data.feedback import Kind
from neuralcf.data.histories import Events
from neuralcf.data.interactions import Interactions
from neuralcf.recommender.counts import Counts
from neuralcf.recommender.verbs import joined, participle

_WORD = re.compile(r"[^\W\d_]{4,}")
_MOST_WORDS = 3


@dataclass(frozen=True)
class Facts:
    """The facts about one explained item, as clauses that start in lower case and have no full stop."""

    item: int
    data: Interactions
    """The log whose catalogue has the item."""
    counts: Counts
    history: Events
    """The events of the user who asks."""
    learns_all_events: bool
    """Whether the model also links items by events that are not likes, such as views."""

    def name(self, item: int) -> str:
        """Return an item's title, or else its id."""
        return self._title(item) or f"item {self.data.items.ids[item]}"

    @property
    def is_new(self) -> bool:
        """Whether the item has none of the events that the model learns from."""
        return not len(self.counts.people(self.item, not self.learns_all_events))

    def popularity(self) -> str:
        """Say how many people took the item, in all and lately. With no likes, its other events count."""
        likes_only, window = self.is_new or len(self.counts.people(self.item)) > 0, self.counts.window
        if window is None or self.is_new:
            return self._total(likes_only)
        count = self.counts.recent(self.item, likes_only)
        lately = f"did so in the {window.days} days to {_written(window.last_day)}"
        return f"{self._total(likes_only)}, {f'and {count:,}' if count else 'but nobody'} {lately}"

    def age(self) -> str | None:
        """Say when the item's first event was, or return None if the log has no dates."""
        if self.is_new:
            return self._total()
        likes_only = not self.learns_all_events
        day = self.counts.first_day(self.item, likes_only)
        return (
            None if day is None else f"it was first {participle(self._verb(likes_only))} on {_written(day)}"
        )

    def approval(self) -> str:
        """Say how many of the people with an event about the item liked it."""
        likes, users = (len(self.counts.people(self.item, likes_only)) for likes_only in (True, False))
        if not likes:
            return f"{self._total(False)}, and {self._total()}" if users else self._total()
        return f"{self._share(likes, users)} who {self._verb(False)} it {self._verb()} it"

    def ratings(self) -> str:
        """Say how the item was rated: "its 12 ratings average 4.2"."""
        ratings = self.counts.events(self.item).rating
        ratings = ratings[~np.isnan(ratings)]
        if len(ratings) < 2:
            return f"its one rating is {ratings[0]:g}" if len(ratings) else "it has no ratings"
        return f"its {len(ratings):,} ratings average {ratings.mean(dtype=float):.1f}"

    def repeats(self) -> str | None:
        """Say how often the user who asks took the item, or return None if they did not."""
        is_own = (self.history.item == self.item) & (self.history.kind >= Kind.NEUTRAL)
        likes_only = self._is_liked(self.item)
        times = len(np.unique(self.history.time[is_own & (self.history.kind >= likes_only)]))
        often = f" on {counted(times, 'occasion')}" if times > 1 else ""
        return f"this user has {participle(self._verb(likes_only))} it{often}" if times else None

    def together(self, other: int) -> str | None:
        """Say how many of the people who took another item also took this one, or return None if none did.

        Likes are counted if they show the link. Otherwise all events are, for a model that learns from all.
        """
        levels = [True] if not self.learns_all_events else [True, False] if self._is_liked(other) else [False]
        for likes_only in levels:
            if shared := self.counts.shared(other, self.item, likes_only):
                share = self._share(shared, len(self.counts.people(other, likes_only)))
                verb = self._verb(likes_only)
                return f"{share} who {verb} that item also {verb} this one"
        return None

    def apart(self) -> str:
        """Say that two items of which `together` says nothing have nobody in common."""
        return f"nobody has {participle(self._verb())} both items"

    def shared_words(self, other: int) -> str | None:
        """Name the longest words that another item's title shares with this one's, or return None."""
        own, others = (_WORD.findall(self._title(one).lower()) for one in (self.item, other))
        shared = [word for word in dict.fromkeys(own) if word in others]
        longest = sorted(shared, key=len, reverse=True)[:_MOST_WORDS]
        quoted = [f'"{word}"' for word in shared if word in longest]
        if len(quoted) < 2:
            return f"both titles have the word {quoted[0]}" if quoted else None
        return f"both titles have the words {', '.join(quoted[:-1])} and {quoted[-1]}"

    def _total(self, likes_only: bool = True) -> str:
        count = len(self.counts.people(self.item, likes_only))
        return (
            f"{self._people(count)} {'have' if count > 1 else 'has'} {participle(self._verb(likes_only))} it"
        )

    def _title(self, item: int) -> str:
        return "" if self.data.titles is None else self.data.titles[item] or ""

    def _is_liked(self, item: int) -> bool:
        """Return whether the user who asks liked an item. One that is only in their basket counts too."""
        kinds = self.history.kind[self.history.item == item]
        return not len(kinds) or bool((kinds == Kind.POSITIVE).any())

    def _verb(self, likes_only: bool = True) -> str:
        return joined(self.counts.verbs.of_likes if likes_only else self.counts.verbs.of_all)

    def _people(self, count: int) -> str:
        if self.counts.has_guests:
            return counted(count, "visitor") if count else "nobody"
        return f"{count:,} people" if count > 1 else "1 person" if count else "nobody"

    def _share(self, part: int, whole: int) -> str:
        return f"the {self._people(1)}" if whole == 1 else f"{part:,} of the {self._people(whole)}"


def _written(day: date) -> str:
    """Return a day as the page writes it: "9 Dec 2011"."""
    return f"{day.day} {day:%b %Y}"
