"""faiss and PyNNDescent under divergences that they lack, as their experts would run them.

A builder takes the rows, and returns `searches(D)`: a list of functions from queries to indices,
one for each setting. Candidates are reranked by our own compiled values, which costs them least.
"""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import infobench as ib

K = 10
_PROBES, _CANDIDATES = (2, 3, 4, 6, 12, 32), (15, 30, 60, 150)


def recall_of(D, rows, queries, indices, truth):
    """The share of the listed rows that are as near as the last of the true values."""
    i = np.arange(len(indices)).repeat(indices.shape[1])
    values = D(queries[i], rows[indices.ravel()]).reshape(indices.shape)
    return float(((values <= truth[:, -1:] * (1 + 1e-9)) & (indices >= 0)).mean())


def _roots(rows):
    return np.sqrt(rows, dtype=np.float32)


def _reranked(D, rows, candidates_of, queries):
    listed = candidates_of(_roots(queries))
    i = np.arange(len(listed)).repeat(listed.shape[1])
    values = D.of_pairs(queries, rows, i, listed.ravel().clip(min=0)).reshape(listed.shape)
    values[listed < 0] = np.inf
    return np.take_along_axis(listed, np.argpartition(values, K - 1)[:, :K], 1)


def faiss_lists(rows):
    """Lists of square roots, reranked; for KL the same lists of logarithms, ranked directly."""
    faiss, roots, d = pytest.importorskip("faiss"), _roots(rows), rows.shape[1]
    index = faiss.index_factory(d, f"IVF{int(2 * math.sqrt(len(rows)))},Flat")
    index.cp.max_points_per_centroid = 64
    index.train(roots)
    labels = index.quantizer.assign(roots, 1).ravel()

    def fill(target, vectors):
        target.add_core(len(rows), faiss.swig_ptr(vectors), None, faiss.swig_ptr(labels))

    fill(index, roots)

    def candidates(probes, count, queries):
        return index.search(queries, count, params=faiss.SearchParametersIVF(nprobe=probes))[1]

    def by_logarithms(lifted, probes, queries):
        lifted.nprobe = probes
        distances, lists = index.quantizer.search(_roots(queries), probes)
        return lifted.search_preassigned(queries.astype(np.float32), K, lists, distances)[1]

    def searches(D):
        if D is ib.kl:
            lifted = faiss.IndexIVFFlat(index.quantizer, d, index.nlist, faiss.METRIC_INNER_PRODUCT)
            fill(lifted, np.log(rows).astype(np.float32))
            return [
                partial(by_logarithms, lifted, probes) for probes in (1, *sorted({5, 8, *_PROBES}))
            ]
        settings = product(_PROBES, _CANDIDATES[:3])
        return [partial(_reranked, D, rows, partial(candidates, *each)) for each in settings]

    return searches


def faiss_graph(rows):
    """HNSW on square roots, reranked."""
    faiss = pytest.importorskip("faiss")
    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.add(_roots(rows))

    def candidates(breadth, count, queries):
        settings = faiss.SearchParametersHNSW(efSearch=breadth * count)
        return index.search(queries, count, params=settings)[1]

    settings = list(product((1, 2, 4), _CANDIDATES))
    return lambda D: [partial(_reranked, D, rows, partial(candidates, *each)) for each in settings]


def descent_index(rows):
    """PyNNDescent on square roots, reranked."""
    pynndescent = pytest.importorskip("pynndescent")
    index = pynndescent.NNDescent(_roots(rows), parallel_batch_queries=True, random_state=0)
    index.prepare()

    def candidates(epsilon, count, queries):
        return index.query(queries, count, epsilon)[0]

    settings = list(product((0.0, 0.1), _CANDIDATES))
    return lambda D: [partial(_reranked, D, rows, partial(candidates, *each)) for each in settings]


def descent_graph(rows, k, listed):
    """Each sparse row's k nearest others under JS, from PyNNDescent's graph of `listed` ones.

    It runs under Hellinger, reranked: its own JS takes logarithms of both rows for every pair.
    """
    pynndescent, n = pytest.importorskip("pynndescent"), rows.shape[0]
    roots = csr_matrix(rows.sqrt(), dtype=np.float32)
    index = pynndescent.NNDescent(roots, "cosine", n_neighbors=listed + 1, random_state=0)
    found, own = index.neighbor_graph[0], np.arange(n).repeat(listed + 1)
    values = ib.js.of_pairs(rows, rows, own, found.ravel().clip(min=0)).reshape(found.shape)
    values[(found < 0) | (found == np.arange(n)[:, None])] = np.inf
    return np.take_along_axis(found, np.argpartition(values, k - 1)[:, :k], 1)
