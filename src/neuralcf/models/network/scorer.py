"""How a trained network answers: for known users, for cold users, from a shortlist, and with reasons."""

from abc import abstractmethod
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neuralcf.core import device as devices
from neuralcf.core.run import generator
from neuralcf.data.interactions import Interactions
from neuralcf.data.query import Query
from neuralcf.data.tensors import Tensors, UnsoundTensors
from neuralcf.models.network.fold_in import MAPFoldIn
from neuralcf.models.network.shortlist import LinearSurrogate, rows_of
from neuralcf.nn.network import Network
from neuralcf.ranking.protocols import INFLUENCE, REMOVAL, Attribution, ExportedTables, Side
from neuralcf.ranking.scorer import Scorer, encode
from neuralcf.ranking.scores import OnDevice, Reranked, ScoreFunction
from neuralcf.training.settings import GradientSettings

G = TypeVar("G", bound=GradientSettings)
_PRIOR_USERS = 4096
_SCORES_WORTH_A_GPU = 1e8
_BLOCK_USERS = 2**14
_BLOCK_REMOVALS, _FEWEST_REMOVALS, _REMOVAL_WORK = 256, 20, 2**22


class EncodedQuery(NamedTuple):
    query: Query
    embeddings: Tensor
    """A row for each row of the query."""


class NetworkScorer(Scorer[G]):
    """Scores with a `Network`, whose users' and items' embeddings are computed once, when it is set."""

    learns_users: ClassVar[bool] = True
    """Whether a user has a learned embedding of their own, which fold-in must fit for a cold user."""
    reads_log: ClassVar[bool] = False
    """Whether scoring needs what the network takes from the log, such as an item's neighbours."""

    network: Network
    user_embeddings: Tensor
    item_embeddings: Tensor

    @abstractmethod
    def build_network(self, users: int, items: int) -> Network:
        """Return the network for these settings, with its parameters not yet initialised."""

    def connect(self, network: Network, data: Interactions) -> None:
        """Give a network what it takes from the log, such as the graph."""
        network.set_data(data)

    def embed_all(self) -> tuple[Tensor, Tensor]:
        """Return the embeddings of every user and every item."""
        return self.network.embed_all()

    @torch.no_grad()
    def set_network(self, network: Network, data: Interactions) -> None:
        """Answer from this network, as its parameters are now."""
        self.network, self.data = network, data
        self.user_embeddings, self.item_embeddings = self.embed_all()
        self.clear_caches()

    def with_network(self, network: Network, data: Interactions) -> Self:
        """Return a scorer like this one that answers from another network, such as one being trained."""
        snapshot = self.clone()
        snapshot.set_network(network, data)
        return snapshot

    # Scoring

    def encode_query(self, query: Query) -> EncodedQuery:
        return EncodedQuery(query, rows_of(self.user_embeddings, query.users))

    def score_embeddings(self, query: Query, embeddings: Tensor, items: np.ndarray | None) -> Tensor:
        """Return the scores of a query's rows, given their embeddings."""
        return self.network.score(query, embeddings, items, rows_of(self.item_embeddings, items))

    @torch.no_grad()
    def score(self, encoded: EncodedQuery, items: np.ndarray | None) -> np.ndarray:
        return self.score_embeddings(*encoded, items).cpu().numpy()

    def embeddings(self, side: Side) -> np.ndarray:
        if side == "item":
            return self.item_embeddings.numpy()
        users = len(self.data.users)
        blocks = np.array_split(np.arange(users), users // _BLOCK_USERS + 1)
        return torch.cat([self.encode_query(Query(block)).embeddings for block in blocks]).numpy()

    # Lists

    @property
    def shortlist(self) -> int | None:
        """How many items the network scores for a list, where that is fewer than all."""
        size = getattr(self.settings, "shortlist", None)
        return size if size and size < len(self.data.items) else None

    def for_lists(self) -> ScoreFunction:
        if self.shortlist:
            return Reranked(self, self.approximate_scores, self.shortlist)
        return OnDevice(self, self._scores_on_device) if devices.is_gpu(self.item_embeddings.device) else self

    @torch.no_grad()
    def approximate_scores(self, query: Query, items: np.ndarray | None) -> np.ndarray:
        """Return the quick scores by which a shortlist is retrieved."""
        anchor_scores = self.score_embeddings(query, encode(self, query).embeddings, self._surrogate.anchors)
        return self._surrogate.score(anchor_scores, items).cpu().numpy()

    @cached_property
    def _surrogate(self) -> LinearSurrogate:
        mean_user = self.user_embeddings.mean(dim=0, keepdim=True)
        scores = self.score_embeddings(Query(np.full(1, -1)), mean_user, None)[0]
        return LinearSurrogate(self.item_embeddings, scores)

    # Devices

    def on_device(self, device: str, rows: int) -> Self:
        if device == "auto" and rows * len(self.data.items) < _SCORES_WORTH_A_GPU:
            return self
        target = devices.choose_device(device)
        if target == self.item_embeddings.device:
            return self
        moved = self.clone()
        # Parameters are copied. What the network took from the log is only read, so it is shared.
        shared = {id(value): value for name, value in vars(self.network).items() if not name.startswith("_")}
        moved.network = deepcopy(self.network, shared)
        moved.move_to(target)
        return moved

    def move_to(self, device: torch.device) -> None:
        """Move the network and the embeddings to a device, in place."""
        self.network.to(device).generator = torch.Generator(device)
        self.user_embeddings = self.user_embeddings.to(device)
        self.item_embeddings = self.item_embeddings.to(device)
        self.clear_caches()

    @torch.no_grad()
    def _scores_on_device(self, query: Query, items: np.ndarray | None) -> Tensor:
        if not len(query):
            return self.item_embeddings.new_empty(0, len(self.data.items if items is None else items))
        return self.score_embeddings(*self.encode_query(query), items)

    # Cold users

    def closed_form_embeddings(self, query: Query, histories: sparse.csr_array) -> Tensor:
        """Return the part of cold users' embeddings that follows from their histories without fitting."""
        return self.user_embeddings.new_zeros(len(query), self.user_embeddings.shape[1])

    @torch.no_grad()
    def fold_in(self, query: Query) -> EncodedQuery:
        """Embed each row's history. A known user's embedding moves as far as the fresh events move that."""
        embeddings, logged = self._embed_as_cold(query), query.without_history()
        known = np.flatnonzero((query.users >= 0) & (self.data.activity[query.users] > 0))
        if len(known):
            embeddings[known] += self.encode_query(logged[known]).embeddings - self._embed_as_cold(
                logged[known]
            )
        return EncodedQuery(query, embeddings)

    def _embed_as_cold(self, query: Query) -> Tensor:
        """Return the embeddings that cold users with these rows' items would get."""
        histories, cold = query.interactions(self.data.matrix), query.as_cold_users()
        embeddings = self.closed_form_embeddings(cold, histories)
        if self.learns_users:
            for row, items in enumerate(np.split(histories.indices, histories.indptr[1:-1])):
                embeddings[row] = self._map_fold_in.embedding(cold[row : row + 1], embeddings[row], items)
        return embeddings

    def _closed_form_part(self, query: Query) -> Tensor:
        return self.closed_form_embeddings(query.as_cold_users(), query.interactions(self.data.matrix))

    @cached_property
    def _map_fold_in(self) -> MAPFoldIn:
        users = generator(0).permutation(np.flatnonzero(self.data.activity))[:_PRIOR_USERS]
        embeddings = self.encode_query(Query(users)).embeddings
        learned = embeddings - self._closed_form_part(Query(users))
        return MAPFoldIn(self.data, users, embeddings, learned, self.score_embeddings)

    # Reasons

    @torch.no_grad()
    def attribute(self, query: Query, item: int) -> Attribution:
        """Leave each item out of the closed-form part in turn, and add its influence on the fitted part."""
        history, wanted = query.interactions(self.data.matrix).indices, np.array([item])
        closed_form, whole = self._closed_form_part(query), self.fold_in(query)
        lifts = np.zeros(len(history), np.float32)
        tried = self._worth_removing(history, item)
        for start in range(0, len(tried) if closed_form.any() else 0, _BLOCK_REMOVALS):
            block = tried[start : start + _BLOCK_REMOVALS]
            ablated = replace(query.repeated(len(history[block])), target=history[block])
            moved = whole.embeddings + self._closed_form_part(ablated) - closed_form
            lifts[block] = (self.score(whole, wanted) - self.score(EncodedQuery(ablated, moved), wanted))[
                :, 0
            ]
        if not self.learns_users:
            return Attribution(history[tried], lifts[tried], REMOVAL)
        influences = self._map_fold_in.influences(query.as_cold_users(), closed_form[0], history, item)
        return Attribution(history[tried], (lifts + influences)[tried], INFLUENCE)

    def _worth_removing(self, history: np.ndarray, item: int) -> np.ndarray:
        """Return positions in a history: all, or of a very long one those whose items are nearest to `item`.

        Each removal reads the whole history, so trying all would take time in the square of its length.
        """
        most = max(_REMOVAL_WORK // max(len(history), 1), _FEWEST_REMOVALS)
        if len(history) <= most:
            return np.arange(len(history))
        nearness = rows_of(self.item_embeddings, history) @ self.item_embeddings[item]
        return np.sort(nearness.topk(most).indices.numpy())

    # State

    def state(self) -> Tensors:
        return self.network.to_tensors()

    def load_state(self, state: Tensors, data: Interactions) -> None:
        network = self.load_network(state, data)
        if self.reads_log:
            self.connect(network, data)
        self.set_network(network, data)

    def load_network(self, state: Tensors, data: Interactions) -> Network:
        """Return a network around a file's tensors, allocating nothing on the word of its settings."""
        try:
            with torch.device("meta"):
                network = self.build_network(*data.shape).eval()
        except (RuntimeError, TypeError) as error:  # PyTorch's words for a size that no tensor can have
            raise UnsoundTensors("the settings describe no network") from error
        network.load_tensors(state)
        return network

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())


@torch.no_grad()
def network_tables(scorer: NetworkScorer[G]) -> ExportedTables:
    """Return the `exported_tables` of a scorer whose scores follow from the two embeddings alone."""
    users, items = scorer.user_embeddings, scorer.item_embeddings
    factors = scorer.network.dot_product_factors(users, items)
    if factors is None:
        return ExportedTables(users.numpy(), items.numpy(), scorer.network)
    return ExportedTables(factors[0].numpy(), factors[1].numpy())
