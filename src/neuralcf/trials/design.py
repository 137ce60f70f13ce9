"""A trial's design: which arm a visitor is in, and how two arms' lists are interleaved."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

from neuralcf.core.errors import NeuralCFError
from neuralcf.core.spelling import option
from neuralcf.store.rows import AGAINST, MODEL

TRENDING = "trending"


@dataclass(frozen=True)
class Trial:
    """A model's trial against an opponent. No model's id is part of it, so it outlasts a swap."""

    against: str
    """TRENDING, or the absolute path of a model file."""
    share: float = 0.5
    """In a split, the share of the visitors that the opponent answers."""
    interleave: bool = False

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(ascii((self.against, self.share, self.interleave)).encode()).hexdigest()[:12]

    def arm(self, visitor: str) -> str:
        """Return a visitor's arm in a split. Each trial divides the visitors afresh."""
        return AGAINST if int.from_bytes(self._random_bytes(visitor, 8)) < self.share * 2**64 else MODEL

    def coins(self, visitor: str, count: int) -> list[int]:
        """Return a visitor's tosses for `team_draft`. They are fixed, so that pages and reloads agree."""
        return [byte % 2 for byte in self._random_bytes(visitor, count)]

    def _random_bytes(self, visitor: str, count: int) -> bytes:
        return hashlib.shake_256(f"{self.id} {visitor}".encode(errors="backslashreplace")).digest(count)


def checked_trial(against: Any, share: Any, interleave: Any, has_store: bool) -> Trial | None:
    """Return the trial that a server's options describe, or None if they name no opponent."""
    if against is None:
        if share is not None or interleave:
            name = "interleave" if interleave else "share"
            raise NeuralCFError(f"{option(name)} is part of a trial. Give {option('against')} too.")
        return None
    if not isinstance(against, str | Path) or not str(against).strip():
        raise NeuralCFError(f"Give {option('against')} the path of a model file, or {TRENDING}.")
    if not has_store:
        raise NeuralCFError(
            f"A trial records its lists and clicks, so {option('against')} needs {option('store')}."
        )
    if share is not None and (
        isinstance(share, bool) or not isinstance(share, Real) or not 0 < float(share) < 1
    ):
        raise NeuralCFError(f"{option('share')} must be above 0 and below 1, such as 0.5, not {share!r}.")
    if interleave and share not in (None, 0.5):
        raise NeuralCFError(
            f"With {option('interleave')} every visitor gets both arms, so leave {option('share')} out."
        )
    is_trending = isinstance(against, str) and against.lower() == TRENDING
    name = TRENDING if is_trending else str(Path(against).absolute())
    return Trial(name, 0.5 if share is None else float(share), bool(interleave))


def team_draft(
    lists: Sequence[Sequence[str]],
    k: int,
    coins: Sequence[int],
    admit: Callable[[str], bool] = lambda item: True,
) -> list[tuple[int, int]]:
    """Interleave two lists, and return each pick as the number of its list and its place in that list.

    In each round a coin says which list picks first, and each picks its best item that is still free
    (Radlinski, Kurup and Joachims, CIKM 2008). If one runs out, the other goes on. `admit` is asked once
    about each item, just before it is picked, and may refuse it. There must be a coin for each of k rounds.
    """
    picks: list[tuple[int, int]] = []
    asked: set[str] = set()
    remaining = [enumerate(items) for items in lists]
    for coin in coins:
        for team in (coin, 1 - coin):
            if len(picks) == k:
                return picks
            for place, item in remaining[team]:
                is_free = item not in asked
                asked.add(item)
                if is_free and admit(item):
                    picks.append((team, place))
                    break
    return picks
