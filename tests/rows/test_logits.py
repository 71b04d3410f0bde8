"""Logits against the exact softmax of the given floats."""

import math
import pickle
import tracemalloc
from functools import cache
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

import infobench as ib
from infobench.divergences import logit_pairs
from infobench.divergences.catalogue import NAMED
from tests import oracle
from tests.oracle import assert_accurate, floor_of, mp
from tests.samples import NEWCOMERS

pytestmark = pytest.mark.filterwarnings("ignore:.*infinitely far")

NAMES = [name for name, D in NAMED.items() if D.domain.is_simplex]
NAMES += ["alpha:0.5", "alpha:-3", "alpha:-1", "renyi:0.3", "renyi:2", "renyi:60"]
NAMES += ["reverse:kl", "reverse:chi_square", "reverse:renyi:0.3"]
PAIRS = {np.float64: 1e-12, np.float32: 1e-4}


@cache
def _softmax(row, temperature):
    with mp.workprec(2600):
        powers = [mp.exp((mp.mpf(x) - max(row)) / temperature) for x in row]
        total = mp.fsum(powers)
        return tuple(power / total for power in powers)


def exactly(row, temperature=1.0):
    """The row that logits stand for, or with no temperature the probabilities as they are."""
    row = tuple(map(float, row))
    return _softmax(row, temperature) if temperature else tuple(map(mp.mpf, row))


def exact(name, P, Q):
    with mp.workprec(2600):
        value = oracle._exact(name, P, Q)
        return max(float(value), 0.0) if value < 2**1024 - 2**970 else math.inf


def hard_pairs(dtype, d=7):
    """Two arrays of logits, and their temperature."""
    rng, eps = np.random.default_rng(0), np.finfo(dtype).eps
    A, noise = (3 * rng.normal(size=(2, 3, d))).astype(dtype)
    masked, lowest = np.where(np.arange(d) % 3, A, -np.inf), np.finfo(np.float32).min
    yield A, noise, 1.0
    yield A, A + dtype(1e-3) * noise, 0.7
    yield A, A * (1 + eps * np.round(noise)), 1.0
    yield A, A + dtype(1e4), 0.3
    yield A + dtype(1e4), A + dtype(1e4) + dtype(1e-2) * noise, 1.0
    yield A, noise, 0.01
    yield A, A + dtype(1e-2) * noise, 0.01
    yield masked, masked + dtype(0.1) * noise, 1.0
    yield masked, A, 0.01
    yield noise, masked, 1.0
    yield np.maximum(masked, lowest), np.maximum(masked + noise, lowest), 0.5
    yield A, np.maximum(masked, -1e9), 1.0


@pytest.mark.parametrize("dtype", PAIRS)
@pytest.mark.parametrize("name", NAMES)
def test_pairs_and_matrices_keep_the_promise(name, dtype):
    D = ib.divergence(name)
    for A, B, T in hard_pairs(dtype):
        X, Y = ib.logits(A, T), ib.logits(B, T)
        table = np.array([[exact(name, exactly(a, T), exactly(b, T)) for b in B] for a in A])
        assert D(X, Y).dtype == ib.pairwise(X, Y, D).dtype == dtype
        floor = floor_of(name, A.shape[1])
        assert_accurate(D(X, Y), table.diagonal(), PAIRS[dtype], floor)
        assert_accurate(ib.pairwise(X, Y, D), table, max(PAIRS[dtype], 1e-10), floor)
        assert not D(X, X).any()


@pytest.mark.parametrize("dtype", PAIRS)
@pytest.mark.parametrize(
    "name", ["kl", "reverse:kl", "js", "total_variation", "renyi:2", "fisher_rao"]
)
def test_logits_against_probabilities_and_other_temperatures(name, dtype):
    D, rng = ib.divergence(name), np.random.default_rng(1)
    A = (4 * rng.normal(size=(3, 9))).astype(dtype)
    for T in (1.0, 0.3):
        own = softmax(A.astype(float) / T, axis=1).astype(dtype)
        with_zeros = ib.normalize(own * (np.arange(9) % 4 > 0)).astype(dtype)
        for P in (own, own[::-1], own * dtype(1 + 1e-5), with_zeros):
            expected = [
                exact(name, exactly(a, T), exactly(p, None)) for a, p in zip(A, P, strict=True)
            ]
            for rows in (P, csr_array(P)):
                assert_accurate(D(ib.logits(A, T), rows), expected, PAIRS[dtype])
            found = ib.pairwise(csr_array(P), ib.logits(A, T), D.reversed).diagonal()
            assert_accurate(found, expected, max(PAIRS[dtype], 1e-10))
        B = (A * 1.7).astype(dtype)
        expected = [
            exact(name, exactly(a, T), exactly(b, 1.7 * T)) for a, b in zip(A, B, strict=True)
        ]
        assert_accurate(D(ib.logits(A, T), ib.logits(B, 1.7 * T)), expected, PAIRS[dtype])


@pytest.mark.parametrize("name", ["kl", "js", "hellinger", "total_variation", "renyi:2"])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_logits(name, data):
    dtype = data.draw(st.sampled_from(list(PAIRS)))
    entry = st.floats(-60, 60, width=32).filter(lambda x: x == 0 or abs(x) > 1e-9)
    a = np.array(
        [0, *data.draw(st.lists(entry | st.just(-math.inf), min_size=3, max_size=3))], dtype
    )
    noise = np.array(data.draw(st.lists(entry, min_size=4, max_size=4)), dtype)
    b = a + dtype(10.0 ** data.draw(st.integers(-14, 0))) * noise
    T = data.draw(st.floats(0.05, 50))
    found = ib.divergence(name)(ib.logits(a, T), ib.logits(b, T))
    assert_accurate(found, exact(name, exactly(a, T), exactly(b, T)), PAIRS[dtype])


@pytest.mark.parametrize("dtype", PAIRS)
@pytest.mark.parametrize("name", ["kl", "js", "total_variation", "hellinger"])
def test_a_vocabulary_of_250_000(name, dtype):
    """Each of a few logits stands many times, which merges into one for an exact value."""
    rng, counts = np.random.default_rng(2), np.array([1, 2, 997, 49_000, 200_000])
    for a, noise in ([9, 3, 1, -2.2, -5], 1e-3), ([1e-3, 0, 0, 0, 0], 0), ([30, 2, 1, 0, -9], 3):
        a = np.array(a, dtype)
        b = (a + noise * rng.normal(size=5) - (noise == 0) * a).astype(dtype)
        with mp.workprec(2600):
            merged = ([int(n) * p for n, p in zip(counts, exactly(x), strict=True)] for x in (a, b))
            P, Q = (tuple(p / mp.fsum(row) for p in row) for row in merged)
        order = rng.permutation(np.repeat(np.arange(5), counts))
        X, Y = ib.logits(a[None, order]), ib.logits(b[None, order])
        assert_accurate(ib.divergence(name)(X, Y), [exact(name, P, Q)], PAIRS[dtype])
        assert_accurate(ib.pairwise(X, Y, name), [[exact(name, P, Q)]], max(PAIRS[dtype], 1e-10))


def test_a_root_whose_square_underflows():
    a, b = [0.0, -1100], [0.0, -1101]
    for name in ("hellinger", "jensenshannon", "fisher_rao"):
        with mp.workprec(5000):
            t = [mp.exp(x) for x in (a[1], b[1])]
            square = oracle.TERMS["js" if name == "jensenshannon" else "sqhellinger"](*t)
        expected = float(mp.sqrt(square)) * (2 if name == "fisher_rao" else 1)
        assert ib.divergence(name)(ib.logits(a), ib.logits(b)) == pytest.approx(expected, 1e-12, 0)


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda t: t * math.log(t), "kl"),
        (lambda t: (t - 1) ** 2, "chi_square"),
        (lambda t: abs(t - 1) / 2, "total_variation"),
    ],
)
def test_a_users_f_divergence(f, name):
    D = ib.f_divergence(f)
    for A, B, T in hard_pairs(np.float64):
        X, Y, same = ib.logits(A, T), ib.logits(B, T), ib.divergence(name)
        assert_accurate(D(X, Y), same(X, Y), 1e-9)
        assert_accurate(ib.pairwise(X, Y, D), ib.pairwise(X, Y, same), 1e-9)


@pytest.mark.parametrize("name", [*NEWCOMERS, "sqeuclidean", "beta:3"])
def test_a_record_with_no_form_in_logarithms_takes_the_probabilities(name):
    D, (A, B) = ib.divergence(name), np.random.default_rng(3).normal(size=(2, 5, 6))
    P, Q = softmax(A, axis=1), softmax(B, axis=1)
    assert_accurate(D(ib.logits(A), ib.logits(B)), D(P, Q), 1e-12)
    assert_accurate(ib.pairwise(ib.logits(A), Q, D), ib.pairwise(P, Q, D), 1e-10)


def test_ordinary_logits_stay_on_the_quick_ways(monkeypatch):
    A = np.float32(3 * np.random.default_rng(4).normal(size=(40, 300)))
    A[:, 7] = -np.inf
    monkeypatch.setattr(logit_pairs, "_carefully", None)
    for name in NAMES[:-4]:
        for B in (A[::-1], A.astype(ml_dtypes.bfloat16), A + np.float32(1e4), A):
            assert np.isfinite(ib.divergence(name)(ib.logits(A, 2), ib.logits(B, 2))).all()
    monkeypatch.setattr(logit_pairs, "quick_sums", None)
    A[:, 10:50] += 20 * np.eye(40)  # cold rows that peak in one place would be close
    assert np.isfinite(ib.pairwise(ib.logits(A[:20], 0.01), ib.logits(A[20:], 0.01), "kl")).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float_is_read_rightly(dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        row = every[every.astype(float) < math.inf]
    assert np.array_equal(ib.logits(row).rows("A").raw(), [row.astype(float)])
    assert ib.kl(ib.logits(row[:99]), ib.logits(row[99:198])).dtype == np.float32
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match=r"p\[1\] is"):
            ib.kl(ib.logits(np.array([0, bad], dtype)), [0.5, 0.5])


def test_leading_axes_broadcast():
    rng = np.random.default_rng(5)
    A, B = rng.normal(size=(4, 6, 5))[:, 1:], rng.normal(size=(2, 1, 5, 5))
    P, Q = softmax(A, axis=-1), softmax(B, axis=-1)
    expected = (P * np.log(P / Q)).sum(axis=-1)
    for p, q in ((ib.logits(A), ib.logits(B)), (P, Q), (ib.logits(A), Q), (P.tolist(), Q)):
        np.testing.assert_allclose(ib.kl(p, q), expected, rtol=1e-11, strict=True)
    assert ib.kl(ib.logits(A)[1, 2], ib.logits(log_softmax(B, axis=-1))[0, 0, 2]) == pytest.approx(
        expected[0, 1, 2]
    )
    assert ib.js(ib.logits(A[:0]), ib.logits(A[0])).shape == (0, 5)
    with pytest.raises(ValueError, match="4 × 5 rows and q has 3"):
        ib.kl(ib.logits(A), ib.logits(A[0, :3]))


def test_memory_does_not_grow_with_the_rows(tmp_path):
    A = np.memmap(tmp_path / "a", np.float16, "w+", shape=(20, 30, 20_000))
    A[:] = np.random.default_rng(6).normal(size=20_000)
    ib.js(ib.logits(A[:1, 1:]), ib.logits(A[:1, :-1]))
    tracemalloc.start()
    with ib.threads(2):
        ib.js(ib.logits(A[:, 1:]), ib.logits(A[:, :-1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < A.nbytes / 20


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "renyi:2"])
@pytest.mark.parametrize("T", [1.0, 0.01])
def test_searches_distortion_and_many_tiles(name, T, monkeypatch):
    monkeypatch.setattr("infobench.tiles.direct._LONGEST_SIDE", 25)
    monkeypatch.setattr("infobench.tiles.expanded._LONGEST_SIDE", 25)
    D, A = ib.divergence(name), 4 * np.random.default_rng(7).normal(size=(60, 6))
    A[40:50], A[50:] = A[:10], A[:10] + 1e-9 * A[10:20]
    X = ib.logits(A, T)
    table = D(X[:, None], X)
    assert_accurate(ib.pairwise(X, divergence=D), table, 1e-10)
    search = pickle.loads(pickle.dumps(ib.NearestNeighbors(4, D).fit(X)))
    values, ids = search.kneighbors(X[:12])
    assert_accurate(values, np.sort(table[:12])[:, :4], 1e-10)
    assert_accurate(values, np.take_along_axis(table[:12], ids, 1), 1e-10)
    assert T < 1 or (ids[:10, :2] == np.arange(10)[:, None] + [0, 40]).all()
    assert [len(i) for i in search.radius_neighbors(X, 0.3)[1]] == list((table <= 0.3).sum(axis=1))
    assert_accurate(search.kneighbors()[0], np.sort(table)[:, 1:5], 1e-10)
    P = softmax(A[:30], axis=1)
    for rows, queries in ((P, X), (csr_array(P), X), (X, P), (X, csr_array(P))):
        expected = np.sort(ib.pairwise(queries, rows, D))[:, :3]
        assert_accurate(ib.NearestNeighbors(3, D).fit(rows).kneighbors(queries)[0], expected, 1e-10)
    found, i, j = ib.distortion(P, X[:30], D), *np.nonzero(~np.eye(30, dtype=bool))
    assert found.max_ratio == pytest.approx((table[i, j] / D(P[i], P[j])).max(), 1e-9)


@pytest.mark.parametrize("name", ["kl", "reverse:kl", "js", "sqhellinger"])
@pytest.mark.parametrize("init", ["k-means++", "hellinger", "sampling"])
def test_k_means_agrees_with_that_of_the_probabilities(name, init):
    rng, truth = np.random.default_rng(8), np.arange(150) % 3
    A = np.float32(5 * np.eye(3, 8)[truth] + 0.3 * rng.normal(size=(150, 8)))
    A[:, -1] = -np.inf
    X, P = ib.logits(A), softmax(A.astype(float), axis=1)
    ours, plain = (ib.KMeans(3, divergence=name, init=init, random_state=0).fit(x) for x in (X, P))
    own, other = (model.cluster_centers_[model.labels_] for model in (ours, plain))
    np.testing.assert_allclose(own, other, rtol=1e-8)
    assert ours.inertia_ == pytest.approx(plain.inertia_, 1e-9) == -ours.score(X)
    assert np.array_equal(ours.predict(X), ours.labels_)
    assert_accurate(ours.transform(X), ours.transform(P), 1e-9)


def test_k_means_where_probabilities_underflow():
    A = np.array([[0, -3000, -10.0], [-1000, 0, -2000]])
    model = ib.KMeans(1, divergence="reverse:kl").fit(ib.logits(A))
    np.testing.assert_allclose(model.cluster_centers_, [softmax(A.mean(axis=0))], rtol=1e-11)
    assert model.inertia_ == pytest.approx(1000, 1e-4)
    model = ib.KMeans(2, divergence="kl", random_state=0).fit(ib.logits(np.float32(A)))
    assert model.inertia_ < 1e-20 and np.isfinite(model.transform(ib.logits(A[::-1] / 9))).all()


def test_other_functions_get_the_probabilities_unless_they_underflow():
    A = np.random.default_rng(9).normal(size=(6, 4))
    P, mapping = softmax(A, axis=1), ib.FeatureMap(divergence="js")
    np.testing.assert_allclose(mapping.fit_transform(ib.logits(A)), mapping.transform(P), 1e-12)
    with pytest.raises(ValueError, match=r"too small for float64.*probabilities\(\)"):
        ib.mu_similarity(ib.logits(A, 1e-4), "kl")
    assert np.array_equal(ib.logits(A, 1e-6).probabilities(), A.max(axis=1, keepdims=True) == A)


def bad(value, place):
    A = np.zeros((2, 3, 4), np.float32)
    A[place] = value
    return ib.logits(A)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.kl(bad(0, 0), bad(np.nan, (1, 2, 3))), r"q\[1, 2, 3\] is NaN"),
        (lambda: ib.js(bad(np.inf, (0, 1, 0)), [0.25] * 4), r"p\[0, 1, 0\] is \+inf"),
        (lambda: ib.kl.reversed(bad(-np.inf, (1, 0)), bad(0, 0)), r"p\[1, 0\] is all −inf"),
        (lambda: ib.pairwise(bad(np.nan, (1, 2, 3))[1], divergence="js"), r"X\[2, 3\] is NaN"),
        (lambda: ib.KMeans(2, divergence="js").fit(bad(-np.inf, (1, 2))[1]), r"X\[2\] is all"),
        (lambda: ib.pairwise(bad(0, 0), divergence="js"), r"reshape their array to \(-1, 4\)"),
        (lambda: ib.kl(bad(0, 0), ib.logits([0, 1])), "lengths differ"),
        (lambda: ib.itakura_saito(bad(0, 0), bad(0, 0)), "no form in logarithms"),
        (lambda: ib.NearestNeighbors(1, "logistic").fit(bad(0, 0)[0]), "no form in logarithms"),
        (lambda: ib.NearestNeighbors(1, "kl", algorithm="kdtree").fit(bad(0, 0)[0]), "is logits"),
        (lambda: ib.kl([-1.2, -0.4], [0.5, 0.5]), r"pass infobench.logits\("),
        (lambda: ib.logits([0, 1], 0), "temperature"),
        (lambda: ib.logits(["a"]), "real numbers"),
        (lambda: ib.logits(csr_array(np.eye(2))), "dense array"),
        (lambda: ib.logits(3.0), "no coordinates"),
        (lambda: ib.logits(np.ma.array([1.0, 2], mask=[0, 1])), "mask"),
        (lambda: ib.logits(SimpleNamespace(device=SimpleNamespace(type="cuda"))), r"\.cpu\(\)"),
    ],
)
def test_bad_logits_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_tensors_come_in_without_a_copy():
    torch = pytest.importorskip("torch")
    A = torch.randn(2, 4, 50, requires_grad=True, generator=torch.Generator().manual_seed(0))
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        B = A.to(dtype)[:, 1:]
        assert ib.logits(B).values.ctypes.data == B.data_ptr()
        expected = ib.kl(ib.logits(B.double().detach().numpy()), [0.02] * 50)
        np.testing.assert_allclose(ib.kl(ib.logits(B), [0.02] * 50), expected, rtol=1e-12)
