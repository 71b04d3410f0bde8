"""Separable Bregman divergences: D(p, q) = Σ φ(p) − φ(q) − φ′(q)(p − q)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from infobench.divergences.forms import (
    DIFFERENCE,
    ENTRY,
    FORMULA_ERROR,
    Form,
    Side,
    centred,
    expanded,
    squared_gap,
)
from infobench.divergences.generators import SeparableGenerator
from infobench.divergences.log_forms import LogForm
from infobench.divergences.record import Divergence
from infobench.divergences.roots import root_of
from infobench.divergences.sums import TermSum
from infobench.kernels.elementary import (
    decay,
    exp_remainder,
    log,
    log_ratio,
    split_log_ratio,
    times_exp,
)
from infobench.kernels.lanes import Lanes, fma, maximum, minimum, where
from infobench.kernels.pointwise import Pointwise
from infobench.rows.domain import (
    NON_NEGATIVE,
    POSITIVE,
    REALS,
    SIMPLEX,
    UNIT_INTERVAL,
    Domain,
)


def separable_bregman(
    name: str,
    domain: Domain,
    term: Pointwise,
    gradient_gap: Pointwise,
    generator: SeparableGenerator,
    term_cost: float,
    plain: Form | None = None,
    error: float = FORMULA_ERROR,
    float32_error: float | None = None,
) -> Divergence:
    """The record for a term and its `gradient_gap`, φ′(q) − φ′(c) as a function of q and c."""
    form = centred(term, (DIFFERENCE,), (gradient_gap,), term_cost, error=error)
    forms = replace(form, float32_error=float32_error), *([plain] if plain else [])
    declared: Any = {"monotone": True, "generator": generator, "centroid": "mean"}
    return Divergence(name, domain, (TermSum(term),), forms, term_cost, **declared)


def _square_term(p: Lanes, q: Lanes) -> Lanes:
    return (p - q) * (p - q)


_SQUARE_TERM = Pointwise(_square_term)
sqeuclidean = Divergence(
    "sqeuclidean",
    REALS,
    (TermSum(_SQUARE_TERM),),
    (squared_gap(_SQUARE_TERM, DIFFERENCE, 0.7),),
    term_cost=0.7,
    symmetric=True,
    monotone=True,
    centroid="mean",
    generator=SeparableGenerator.quiet(
        np.square, lambda x: 2 * x, lambda x: np.full_like(x, 2.0), lambda y: y / 2
    ),
)
euclidean = root_of(sqeuclidean, "euclidean", degree=2)


def _kl_term(p: Lanes, q: Lanes, gap: Lanes | None = None) -> Lanes:
    """p ln(p/q) − p + q."""
    ratio = split_log_ratio(p, q, gap)
    close = fma(p - q if gap is None else gap, ratio.skew, p * (2.0 * ratio.tail))
    value = where(ratio.near, close, fma(p, ratio.value - 1.0, q))
    return where(p == 0.0, abs(q), where(q == 0.0, math.inf, value))


def _kl_in_logs(r: Lanes, kept: Lanes, _: Lanes) -> tuple[Lanes, None]:
    """p·(r − 1 + e⁻ʳ), for max(p, q) = 1."""
    p, q = where(r > 0.0, 1.0, kept), where(r > 0.0, kept, 1.0)
    far = fma(p, maximum(r, -300.0), q - p)
    return where(abs(r) < 0.35, p * (r * r) * exp_remainder(-r), far), None


def _x_log_x(x: np.ndarray) -> np.ndarray:
    return np.where(x == 0, 0.0, x * np.log(x))


def _log_gap(q: Lanes, c: Lanes) -> Lanes:
    return -log_ratio(c, q)  # the logarithm that t(c, q) takes, so it is computed once


def _log(x: Lanes, _: Lanes) -> Lanes:
    return log(x)


def _kl_offset(p: Lanes, _: Lanes) -> Lanes:
    return p * (log(p) - 1.0)


LOG, LOG_RATIO = Pointwise(_log), Pointwise(_log_gap)
generalized_kl = separable_bregman(
    "generalized_kl",
    NON_NEGATIVE,
    Pointwise(_kl_term),
    LOG_RATIO,
    SeparableGenerator.quiet(lambda x: _x_log_x(x) - x, np.log, lambda x: 1 / abs(x), np.exp),
    3.5,
    expanded(Side((ENTRY,), Pointwise(_kl_offset)), Side((LOG,), ENTRY), 2.1),
    float32_error=64 * 2.0**-24,  # just outside its near range the term cancels 25-fold
)
generalized_kl = replace(generalized_kl, in_logs=LogForm(_kl_in_logs))
kl = replace(generalized_kl, name="kl", domain=SIMPLEX)


def _itakura_saito_term(p: Lanes, q: Lanes) -> Lanes:
    """p/q − ln(p/q) − 1."""
    ratio, excess = split_log_ratio(p, q), (p - q) / q
    return where(ratio.near, fma(excess, ratio.skew, -2.0 * ratio.tail), excess - ratio.value)


def _reciprocal_gap(q: Lanes, c: Lanes) -> Lanes:
    return (q - c) / maximum(q, c) / minimum(q, c)


def _itakura_saito_offset(p: Lanes, _: Lanes) -> Lanes:
    return -1.0 - log(p)


def _reciprocal(q: Lanes, _: Lanes) -> Lanes:
    return 1.0 / q


RECIPROCAL = Pointwise(_reciprocal)
itakura_saito = separable_bregman(
    "itakura_saito",
    POSITIVE,
    Pointwise(_itakura_saito_term),
    Pointwise(_reciprocal_gap),
    SeparableGenerator.quiet(
        lambda x: -np.log(x), lambda x: -1 / x, lambda x: x**-2.0, lambda y: -1 / y
    ),
    3.5,
    expanded(
        Side((ENTRY,), Pointwise(_itakura_saito_offset)), Side((RECIPROCAL,), LOG), 2.1, scale=1.0
    ),
)


def _logistic_term(p: Lanes, q: Lanes) -> Lanes:
    return _kl_term(p, q) + _kl_term(1.0 - p, 1.0 - q, gap=q - p)


def _logit_gap(q: Lanes, c: Lanes) -> Lanes:
    return log_ratio(1.0 - c, 1.0 - q, gap=q - c) - log_ratio(c, q)


logistic = separable_bregman(
    "logistic",
    UNIT_INTERVAL,
    Pointwise(_logistic_term),
    Pointwise(_logit_gap),
    SeparableGenerator.quiet(
        lambda x: _x_log_x(x) + np.where(x == 1, 0.0, (1 - x) * np.log1p(-x)),
        lambda x: np.log(x) - np.log1p(-x),
        lambda x: 1 / abs(x * (1 - x)),
        lambda y: 1 / (1 + np.exp(-y)),
    ),
    6.0,
)


def _exponential_term(p: Lanes, q: Lanes) -> Lanes:
    """eᵖ − e^q − e^q (p − q), with the larger exponential taken out."""
    gap = p - q
    size = abs(gap)
    near, (kept, lost) = size < 0.35, decay(size)
    far = where(gap > 0.0, fma(-kept, minimum(size, 300.0), lost), size - lost)
    factor = where(near, gap * gap * exp_remainder(gap), far)
    return times_exp(factor, where(near, q, maximum(p, q)))


def _exponential_gap(q: Lanes, c: Lanes) -> Lanes:
    lost = decay(abs(q - c))[1]
    return times_exp(where(q > c, lost, -lost), maximum(q, c))


exponential = separable_bregman(
    "exponential",
    REALS,
    Pointwise(_exponential_term),
    Pointwise(_exponential_gap),
    SeparableGenerator.quiet(np.exp, np.exp, np.exp, np.log),
    6.0,
)
