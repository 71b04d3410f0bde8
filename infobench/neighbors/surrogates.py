"""Trees search a plain sum of terms. Roots and quadratic forms are searched through one."""

from collections.abc import Callable

import numpy as np

from infobench.divergences.bregman import sqeuclidean
from infobench.divergences.record import Divergence
from infobench.kernels.blas import matmul
from infobench.kernels.compile import readonly
from infobench.search.found import Found, Method
from infobench.search.heaps import NOBODY, sort_heaps
from infobench.search.lifting import largest_sum
from infobench.search.pairs import Pairs

Builder = Callable[[Divergence, np.ndarray], Method]


def plain_sum(divergence: Divergence) -> Divergence | None:
    """The plain sum that orders rows, or their images, as the divergence does."""
    if divergence.factor is not None:
        return sqeuclidean
    square = divergence.square or divergence
    return square if square.term is not None and square.link is None else None


def through_plain_sum(build: Builder, divergence: Divergence, rows: np.ndarray) -> Method:
    if plain_sum(divergence) is divergence:
        return build(divergence, rows)
    return (_Root if divergence.link else _Quadratic)(build, divergence, rows)


class _Surrogate:
    def __init__(self, inner: Method, divergence: Divergence, rows: np.ndarray) -> None:
        self.inner, self._divergence, self._rows = inner, divergence, rows

    def _ranked(self, queries: np.ndarray, sums: Found, limit: float, doubt: np.ndarray) -> Found:
        """The divergence's own values. A query in `doubt` is sure only if they are all 0."""
        found = Found.empty(len(queries), sums.ids.shape[1], limit)
        i, places = np.nonzero(sums.ids != NOBODY)
        Pairs(self._divergence, queries, self._rows).rank(i.copy(), sums.ids[i, places], *found[:2])
        sort_heaps(found.values, found.ids)
        all_zero = (found.values[:, -1] == 0) & (found.ids[:, -1] != NOBODY)
        return found._replace(work=sums.work, unsure=sums.unsure | (doubt & ~all_zero))


class _Root(_Surrogate):
    def __init__(self, build: Builder, divergence: Divergence, rows: np.ndarray) -> None:
        super().__init__(build(divergence.square or divergence, rows), divergence, rows)

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        assert self._divergence.link is not None
        reach = largest_sum(self._divergence, limit)
        sums = self.inner.search(queries, k, reach, eps * (2 + eps))
        # The link gives NaN for a sum that has overflowed or underflowed.
        doubt = np.isnan(self._divergence.link.function(sums.values[:, -1]))
        return self._ranked(queries, sums, limit, doubt)


class _Quadratic(_Surrogate):
    def __init__(self, build: Builder, divergence: Divergence, rows: np.ndarray) -> None:
        factor = divergence.factor
        assert factor is not None
        self._factor, self._origin = factor.matrix, np.median(rows[:255], axis=0)
        images, errors = self._images(rows)
        self._overflows = not np.isfinite(errors).all()
        super().__init__(build(sqeuclidean, images), divergence, rows)

    @np.errstate(all="ignore")
    def _images(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points whose squared distance is the form, and how far rounding may move them."""
        centred = rows - self._origin
        size = np.linalg.norm(centred * np.linalg.norm(self._factor, axis=1), axis=1)
        images = np.nan_to_num(matmul(centred, self._factor))
        return readonly(images), size * (rows.shape[1] * 2.0**-52)

    def search(self, queries: np.ndarray, k: int, limit: float, eps: float) -> Found:
        images, errors = self._images(queries)
        sums = self.inner.search(images, k, limit * (1 + 1e-9), eps)
        doubt = ~(np.sqrt(sums.values[:, -1]) * 4e-11 > errors) | self._overflows
        return self._ranked(queries, sums, limit, doubt)
