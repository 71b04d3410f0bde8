"""Search at recall 0.95, beside our exact search and beside peers that reach that recall too."""

import timeit
from functools import cache, partial

import numpy as np
import pytest

import infobench as ib
from tests.benchmarks.approximate_peers import K, descent_graph, faiss_lists, recall_of
from tests.topics import topic_shares, word_shares

RECALL, ROWS, QUERIES, CHECKED = 0.95, 300_000, 4000, 1000


@cache
def problem():
    return np.split(topic_shares(ROWS + QUERIES), [ROWS])


@cache
def tuned(name):
    """Our index, the exact one, and the recall of an answer to the first queries."""
    rows, queries = problem()
    exact = ib.NearestNeighbors(K, name, algorithm="brute").fit(rows)
    truth, D = exact.kneighbors(queries[:CHECKED])[0], ib.divergence(name)

    def recall(indices):
        return recall_of(D, rows, queries[:CHECKED], indices[:CHECKED], truth)

    return ib.NearestNeighbors(K, name, recall=RECALL).fit(rows), exact, recall


@cache
def peers_lists():
    return faiss_lists(problem()[0])


@pytest.mark.parametrize("name", ["kl", "js"])
def test_recall_beside_exact(side_by_side, name):
    (ours, exact, recall), queries = tuned(name), problem()[1][:CHECKED]

    def check(found, _):
        assert recall(found[1]) >= RECALL - 0.01

    calls = (partial(search.kneighbors, queries) for search in (ours, exact))
    side_by_side(*calls, "our exact search", 10, check, rounds=3)


@pytest.mark.blas("faiss")
@pytest.mark.parametrize("name", ["kl", "js"])
def test_recall_beside_faiss(side_by_side, name):
    """faiss gets its fastest setting that reaches the recall on these very queries."""
    (ours, _, recall), queries = tuned(name), problem()[1]
    searches, some = peers_lists()(ib.divergence(name)), queries[:CHECKED]
    enough = [search for search in searches if recall(search(some)) >= RECALL]
    theirs = min(enough, key=lambda f: min(timeit.repeat(partial(f, some), number=1, repeat=2)))

    def check(found, _):
        assert recall(found[1]) >= RECALL - 0.01

    calls = partial(ours.kneighbors, queries), partial(theirs, queries)
    side_by_side(*calls, "faiss IVF", 2, check, rounds=3)


def test_recall_of_a_sparse_graph(side_by_side):
    """From the table to its 15-NN graph. Ours is asked for the recall that PyNNDescent reaches."""
    rows, k, listed = word_shares(5000, 5000, 100), 15, 30
    some = rows[:500]
    truth = ib.NearestNeighbors(k + 1, "js").fit(rows).kneighbors(some)[0]
    reached = recall_of(ib.js, rows, some, descent_graph(rows, k, listed)[:500], truth)
    search = ib.NearestNeighbors(k, "js", recall=reached)

    def check(found, _):
        assert recall_of(ib.js, rows, some, found[1][:500], truth) >= reached - 0.01

    calls = lambda: search.fit(rows).kneighbors(), lambda: descent_graph(rows, k, listed)
    side_by_side(*calls, "PyNNDescent", 2, check, rounds=1)
