"""Large tables with the structure of text: documents' shares of topics, and their word counts."""

import numpy as np
from scipy.sparse import csr_array


def topic_shares(n, d=128, themes=300):
    """Rows scattered around themes that each favour a few topics. Many entries are tiny."""
    rng = np.random.default_rng(0)
    centres = rng.dirichlet(np.full(d, 0.1), themes)
    rows = rng.gamma(50 * centres[rng.integers(themes, size=n)] + 0.02) + 1e-12
    return rows / rows.sum(axis=1, keepdims=True)


def word_shares(n, d, length, topics=50):
    """Sparse rows: documents of about `length` words, each from a few topics, under Zipf's law."""
    rng = np.random.default_rng(0)
    vocabularies = rng.gamma(0.3, size=(topics, d)) / (np.arange(d) + 10)
    lengths = (length * rng.lognormal(0, 0.5, n)).astype(int) + 5
    by_topic = rng.multinomial(lengths, rng.dirichlet(np.full(topics, 0.1), n)).T
    documents = np.concatenate([np.arange(n, dtype=np.int32).repeat(row) for row in by_topic])
    words = np.concatenate(
        [
            rng.choice(d, row.sum(), p=p / p.sum())
            for row, p in zip(by_topic, vocabularies, strict=True)
        ]
    )
    rows = csr_array((np.ones(len(words)), (documents, words.astype(np.int32))), shape=(n, d))
    rows.data /= lengths.repeat(np.diff(rows.indptr))
    return rows
