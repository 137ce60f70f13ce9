"""A vector index, which finds the items whose vectors have the largest inner products with a query's.

It is an inverted file: the items are clustered, and a search reads only the clusters whose centres score
best. Faiss clusters and searches. A model file holds plain arrays, so it does not depend on Faiss's version.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, Self

import numpy as np

from neuralcf.core.errors import log
from neuralcf.core.run import generator
from neuralcf.data.tensors import Tensors, matrix, require, vector
from neuralcf.ranking.top_k import top_k

LARGE_CATALOG = 50_000
"""A catalogue with more items than this gets an index. Up to here, scoring every item is about as quick."""

_RECALL, _BEST, _TRIALS = 0.98, 20, 192
"""A search reads as many clusters as it takes to reach this share of the 20 best items of 192 queries."""
_USUAL_COUNT = 200
_MOST_DIMENSIONS, _LOST_VARIANCE, _LANES = 128, 1e-4, 16
_RIDGE = 0.05
_ITEMS_PER_CENTRE, _ROUNDS, _SAMPLE = 24, 6, 50_000
_BLOCK_ITEMS, _BLOCK_SCORES = 2**16, 2**24
_LEVELS = 255


def is_large(items: int) -> bool:
    """Return whether a catalogue of this size is searched through an index, and not scored whole."""
    return items > LARGE_CATALOG


@cache
def has_faiss() -> bool:
    """Return whether the extra `index` is installed. If it is not, say once what it would gain."""
    if not (is_installed := find_spec("faiss") is not None):
        log.info(
            "Every item of this large catalogue is scored for each list. A model that is trained and served "
            "with the 'index' extra answers many times as quickly. In the project's folder, run: "
            'pip install ".[index]"'
        )
    return is_installed


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """The clusters of I items, with each item's vector cut down to a byte for each of d directions."""

    projection: np.ndarray
    """[D, d]: it turns a query's vector into weights on those bytes."""
    centres: np.ndarray
    """[clusters, d], in the units of the bytes."""
    starts: np.ndarray
    """Where each cluster starts in `items` and `codes`."""
    items: np.ndarray
    codes: np.ndarray
    probes: int
    """How many clusters a search of the usual length reads."""

    @classmethod
    def build(cls, vectors: np.ndarray, queries: np.ndarray, threads: int) -> Self:
        """Return the index of some items' vectors [I, D], given a sample of queries' vectors [N, D]."""
        import faiss

        faiss.omp_set_num_threads(threads)
        rng, size = generator(0), len(vectors)
        sample = vectors[rng.choice(size, min(size, _SAMPLE), replace=False)].astype(float)
        for_items, for_queries = _directions(sample - sample.mean(axis=0), queries.astype(float))
        points = vectors @ for_items
        points -= points.mean(axis=0)

        # Items far from the mean are the likeliest to be someone's best, so they get more of the centres.
        clusters, chances = (
            math.isqrt(2 * size),
            np.einsum("ij,ij->i", points, points).astype(float),
        )
        chances += chances.mean() or 1
        drawn = rng.choice(
            size, min(clusters * _ITEMS_PER_CENTRE, size), replace=False, p=chances / chances.sum()
        )
        means = faiss.Kmeans(points.shape[1], clusters, niter=_ROUNDS, min_points_per_centroid=1)
        means.train(points[drawn])
        cluster = means.index.assign(points, 1).ravel()
        probes = _needed_probes(points, means.centroids, cluster, queries[:_TRIALS] @ for_queries)

        low = points.min(axis=0)
        steps = np.maximum(points.max(axis=0) - low, 1e-20) / _LEVELS
        items, codes = np.argsort(cluster, kind="stable").astype(np.int32), np.empty(points.shape, np.uint8)
        for start in range(0, size, _BLOCK_ITEMS):
            block = slice(start, start + _BLOCK_ITEMS)
            codes[block] = np.rint((points[items[block]] - low) / steps)
        starts = np.append(0, np.cumsum(np.bincount(cluster, minlength=clusters)))
        centres = ((means.centroids - low) / steps).clip(0, _LEVELS)
        return cls(for_queries * steps, centres, starts, items, codes, probes)

    def search(self, queries: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return about the best `counts[n]` items for each query's vector, in rows that are padded with -1.

        Each query is searched by itself, so that its result does not depend on the others.
        """
        found = np.full((len(queries), counts.max(initial=0)), -1, np.int32)
        weights = (queries[:, None].astype(float) @ self.projection).astype(np.float32)
        for row, count in enumerate(counts.tolist()):
            depth = max(count / _USUAL_COUNT, 1)
            probes = max(self.probes * depth**0.5, 2 * count * len(self.centres) / len(self.items))
            options = _reading(min(math.ceil(probes), len(self.centres)))
            found[row, :count] = self._faiss.search(weights[row], count, params=options)[1]
        return found

    @cached_property
    def _faiss(self) -> Any:
        """Faiss's own index, which is filled from the arrays with no training."""
        import faiss

        if (serialized := vars(self).get("_serialized")) is not None:
            return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(serialized), serialized.size))
        (clusters, width), metric = self.centres.shape, faiss.METRIC_INNER_PRODUCT
        centres, bytes_ = faiss.IndexFlat(width, metric), faiss.ScalarQuantizer.QT_8bit_uniform
        centres.add(self.centres)
        index = faiss.IndexIVFScalarQuantizer(centres, width, clusters, bytes_, metric, False)
        index.train(np.repeat(np.array([[0], [_LEVELS]], np.float32), width, axis=1))
        for cluster, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            items, codes = self.items[start:stop].astype(np.int64), self.codes[start:stop]
            index.invlists.add_entries(cluster, stop - start, faiss.swig_ptr(items), faiss.swig_ptr(codes))
        index.ntotal = len(self.items)
        return index

    def __getstate__(self) -> dict[str, Any]:
        """Turn Faiss's index into an array, so that a server's workers can share it."""
        state = dict(vars(self))
        if "_faiss" in state:
            import faiss

            state["_serialized"] = faiss.serialize_index(state.pop("_faiss"))
        return state

    def to_tensors(self) -> Tensors:
        """Return the arrays of a model file."""
        names = ("projection", "centres", "starts", "items", "codes")
        return {name: getattr(self, name) for name in names} | {"probes": np.array([self.probes], np.int64)}

    @classmethod
    def from_tensors(cls, tensors: Tensors, size: int) -> Self:
        """Return a file's index of a catalogue of this size. Faiss checks no bounds, so this does."""
        starts, items = vector(tensors, "starts", np.int64), vector(tensors, "items", np.int32)
        probes, codes = vector(tensors, "probes", np.int64), tensors.get("codes", items)
        require(codes.dtype == np.uint8 and codes.ndim == 2 and codes.size and len(codes) == size, "codes")
        require(len(items) == size and items.min() >= 0 and items.max() < size, "items")
        require(
            len(starts) > 1 and starts[0] == 0 and starts[-1] == size and (np.diff(starts) >= 0).all(),
            "starts",
        )
        require(len(probes) == 1 and probes[0] > 0 and tensors.get("projection", items).ndim == 2, "probes")
        projection = matrix(tensors, "projection", len(tensors["projection"]), codes.shape[1])
        centres = matrix(tensors, "centres", len(starts) - 1, codes.shape[1])
        return cls(projection, centres, starts, items, codes, int(probes[0]))


@cache
def _reading(clusters: int) -> Any:
    """Return Faiss's options for a search that reads this many clusters."""
    import faiss

    return faiss.SearchParametersIVF(nprobe=clusters)


def _directions(items: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two matrices [D, d], for items and for queries, that between them keep the inner products.

    They whiten the queries. The distance between two items is then the usual difference between their scores,
    so a cluster holds items that score alike. Directions in which scores hardly vary are dropped.
    """
    moments = queries.T @ queries / len(queries)
    sizes = np.sqrt(np.diag(moments) + 1e-12 * np.trace(moments) + 1e-30)
    values, axes = np.linalg.eigh(moments / sizes / sizes[:, None] + _RIDGE * np.eye(len(sizes)))
    for_items, for_queries = sizes[:, None] * axes * values**0.5, axes / values**0.5 / sizes[:, None]
    whitened = items @ for_items
    variances, axes = np.linalg.eigh(whitened.T @ whitened)
    needed = int((variances.cumsum() > _LOST_VARIANCE * variances.sum()).sum())
    width = min(
        max(-(-needed // _LANES), 1) * _LANES, _MOST_DIMENSIONS
    )  # Faiss is quickest on whole registers
    kept = np.pad(axes[:, ::-1], [(0, 0), (0, width)])[:, :width]
    return (for_items @ kept).astype(np.float32), (for_queries @ kept).astype(np.float32)


def _needed_probes(points: np.ndarray, centres: np.ndarray, cluster: np.ndarray, queries: np.ndarray) -> int:
    """Return how many clusters must be read to reach nearly all of some queries' best items."""
    queries = queries.astype(np.float32)
    blocks = np.array_split(queries, min(len(queries) * len(points) // _BLOCK_SCORES + 1, len(queries)))
    best = np.concatenate([top_k(block @ points.T, min(_BEST, len(points))) for block in blocks])
    ranks = np.argsort(np.argsort(-(queries @ centres.T), axis=1), axis=1)
    return int(np.quantile(np.take_along_axis(ranks, cluster[best], axis=1), _RECALL, method="higher")) + 1
