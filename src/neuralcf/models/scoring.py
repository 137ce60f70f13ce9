"""How a trained network answers: for known users, for newcomers, with reasons, and from a shortlist."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neuralcf.core import device as devices
from neuralcf.core.run import generator
from neuralcf.data.query import Query
from neuralcf.models.newton import Newton
from neuralcf.nn.network import Network
from neuralcf.ranking.lists import OnDevice, ScoreFunction
from neuralcf.recommender.explain import INFLUENCE, REMOVAL, Lifts
from neuralcf.recommender.recommender import Recommender
from neuralcf.training.settings import GradientSettings

G = TypeVar("G", bound=GradientSettings)

_PRIOR_USERS = 4096
_WORTH_A_GPU = 1e8
_PROBES = 1024
_REMOVALS = 256


class Asked(NamedTuple):
    query: Query
    vectors: Tensor


def rows_of(vectors: Tensor, rows: np.ndarray | None) -> Tensor:
    return vectors if rows is None else vectors[torch.as_tensor(rows, device=vectors.device).long()]


def _as_strangers(query: Query) -> Query:
    return query.without_history().with_users(np.full(len(query), -1))


class NetworkModel(Recommender[G]):
    refines: ClassVar[bool] = True
    """Whether a user has something learned of their own, which `_guess` cannot know."""

    _network: Network
    _vectors: tuple[Tensor, Tensor]
    """Every user's and every item's vector, as of the last `_refresh`."""

    def _refresh(self) -> None:
        with torch.no_grad():
            self._vectors, self._derived = self._embed_all(), {}

    def _embed_all(self) -> tuple[Tensor, Tensor]:
        return self._network.embed_all()

    def _encode(self, query: Query) -> Asked:
        return Asked(query, rows_of(self._vectors[0], query.users))

    def _match(self, query: Query, vectors: Tensor, items: np.ndarray | None) -> Tensor:
        return self._network.score(query, vectors, items, rows_of(self._vectors[1], items))

    @torch.no_grad()
    def _score(self, state: Asked, items: np.ndarray | None) -> np.ndarray:
        return self._match(*state, items).cpu().numpy()

    def _embeddings(self, side: str) -> np.ndarray:
        if side == "item":
            return self._vectors[1].numpy()
        blocks = np.array_split(np.arange(len(self._data.users)), len(self._data.users) // 2**14 + 1)
        return torch.cat([self._encode(Query(users)).vectors for users in blocks]).numpy()

    # Devices

    def _move(self, device: torch.device) -> None:
        """Each part is looked at, since a GPU that fills up leaves a move half done."""
        if any(part.device != device for part in (*self._vectors, *self._network.parameters())):
            self._network.to(device).generator = torch.Generator(device)
            self._vectors, self._derived = (self._vectors[0].to(device), self._vectors[1].to(device)), {}

    @contextmanager
    def _ranking_on(self, device: str, requests: int) -> Iterator[None]:
        if device == "auto" and requests * len(self._data.items) < _WORTH_A_GPU:
            yield
            return
        try:
            self._move(devices.choose_device(device))
            yield
        finally:
            self._move(torch.device("cpu"))

    @property
    def _scorer(self) -> ScoreFunction:
        if not devices.is_gpu(self._vectors[1].device) or self._rates or self._shortlist or self._reads_log:
            return super()._scorer

        @torch.no_grad()
        def there(query: Query, items: np.ndarray | None) -> Tensor:
            usual = self._sources(query) == 1
            scores = self._vectors[1].new_empty(len(query), len(self._data.items if items is None else items))
            if usual.any():
                scores[np.flatnonzero(usual)] = self._match(*self._encode(query[usual]), items)
            if not usual.all():
                scores[np.flatnonzero(~usual)] = scores.new_tensor(self._scores(query[~usual], items))
            return scores

        return OnDevice(self._scores, there)

    @property
    def _reads_log(self) -> bool:
        """Whether scores rest on what the network takes from the log, which a file does not repeat."""
        return False

    # Shortlists

    @property
    def _shortlist(self) -> int | None:
        size = getattr(self.settings, "shortlist", None)
        return size if size and size < len(self._data.items) else None

    @torch.no_grad()
    def _rough(self, state: Asked, items: np.ndarray | None) -> np.ndarray:
        """True scores for a few items, regressed on those items' vectors and the mean user's scores."""
        usual, probes, solver = self._kept("regression", self._regression)
        weights = self._match(*state, probes) @ solver
        scores = weights[:, :-2] @ rows_of(self._vectors[1], items).T
        return scores.addr_(weights[:, -2], rows_of(usual, items)).add_(weights[:, -1:]).cpu().numpy()

    def _regression(self) -> tuple[Tensor, np.ndarray, Tensor]:
        """Half of the probes are among the mean user's best, where the fit matters most."""
        usual = self._match(Query(np.full(1, -1)), self._vectors[0].mean(dim=0, keepdim=True), None)[0]
        best, rng = usual.topk(max(len(usual) // 50, 1)).indices.cpu().numpy(), generator(0)
        probes = np.append(rng.choice(best, _PROBES // 2), rng.integers(len(usual), size=_PROBES // 2))
        terms = torch.column_stack(
            [rows_of(self._vectors[1], probes), usual[probes], usual.new_ones(_PROBES)]
        )
        # On the CPU: several threads may get here at once, and CUDA's solvers do not load safely then.
        return usual, probes, torch.linalg.pinv(terms.cpu().double(), rtol=1e-4).T.to(terms)

    # Newcomers

    def _guess(self, query: Query, rows: sparse.csr_array) -> Tensor:
        """As much of the vectors of strangers with these rows as needs no fitting."""
        return self._vectors[0].new_zeros(len(query), self._vectors[0].shape[1])

    def _newton(self) -> Newton:
        users = generator(0).permutation(np.flatnonzero(self._data.activity))[:_PRIOR_USERS]
        vectors = self._encode(query := Query(users)).vectors
        own = vectors - self._guess(_as_strangers(query), self._rows(query))
        return Newton(self._data, users, vectors, own, self._match)

    def _place(self, query: Query, rows: sparse.csr_array) -> Tensor:
        vectors = self._guess(query := _as_strangers(query), rows)
        if self.refines:
            newton = self._kept("newton", self._newton)
            for row, history in enumerate(np.split(rows.indices, rows.indptr[1:-1])):
                vectors[row] = newton.vector(query[row : row + 1], vectors[row], history)
        return vectors

    @torch.no_grad()
    def _fold_in(self, query: Query) -> Asked:
        """A known user's own vector moves as far as the fresh events would move a stranger's."""
        vectors, plain = self._place(query, self._rows(query)), query.without_history()
        if len(known := np.flatnonzero(self._knows(plain))):
            vectors[known] += self._encode(plain[known]).vectors - self._place(
                plain[known], self._rows(plain[known])
            )
        return Asked(query, vectors)

    # Reasons

    @torch.no_grad()
    def _lifts(self, query: Query, item: int) -> Lifts:
        row, stranger, wanted = self._rows(query), _as_strangers(query), np.array([item])
        start, own = self._guess(stranger, row), self._fold_in(query).vectors
        lifts = np.zeros(row.nnz, np.float32)
        for low in range(0, row.nnz if start.any() else 0, _REMOVALS):
            targets = row.indices[low : low + _REMOVALS]
            each = replace(query[np.zeros(len(targets), int)], target=targets)
            moved = own + self._guess(_as_strangers(each), self._rows(each)) - start
            lifts[low : low + _REMOVALS] = (
                self._score(Asked(query, own), wanted) - self._score(Asked(each, moved), wanted)
            )[:, 0]
        if not self.refines:
            return Lifts(row.indices, lifts, REMOVAL)
        influence = self._kept("newton", self._newton).lifts(stranger, start[0], row.indices, item)
        return Lifts(row.indices, lifts + influence, INFLUENCE)
