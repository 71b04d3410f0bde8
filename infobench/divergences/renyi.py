"""The Rényi divergences: logarithms of the α family's sums."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from infobench.divergences.bregman import kl
from infobench.divergences.f_divergences import sqhellinger
from infobench.divergences.forms import Form, Side
from infobench.divergences.log_forms import LogForm
from infobench.divergences.log_sums import LogSumExp, log_sum_form
from infobench.divergences.powers import (
    POWER_COST,
    alpha_parts,
    checked_order,
    power_feature,
    power_in_logs,
)
from infobench.divergences.record import Divergence
from infobench.divergences.sums import LARGEST_WEIGHT, Link, Stage, TermSum
from infobench.kernels import costs
from infobench.kernels.elementary import log1p, log_ratio, power, power_parts
from infobench.kernels.lanes import Lanes, where
from infobench.kernels.pointwise import Pointwise
from infobench.kernels.products import DOT
from infobench.rows.domain import SIMPLEX

# Each side's powers are lifted by this, so that their products cannot underflow.
_LIFT = 2.0**50
_ROUNDING_OF_A_SUM = 1e-14


def _log_of_excess(total: Lanes, mass: Lanes, slope: Lanes, factor: Lanes) -> Lanes:
    """factor · ln(1 + x)/slope, where x = slope·total/mass; for rows that overlap well."""
    share = total / mass
    x = slope * share
    value = factor * share * where(abs(x) > 1e-100, log1p(x) / x, 1.0)
    return where((x > -0.75) & (x < 1e300), value, math.nan)


def _log_of_affinity(total: Lanes, mass: Lanes, factor: Lanes) -> Lanes:
    """For rows that overlap little."""
    value = log_ratio(total, mass * _LIFT**2)
    return where(value < math.log(0.75), factor * value, math.nan)


def _affinity_term(p: Lanes, q: Lanes, *orders: Lanes) -> Lanes:
    return (_LIFT * power(p, *orders[:2])) * (_LIFT * power(q, *orders[2:]))


def _renyi_record(
    name: str,
    r: float,
    term: Pointwise,
    sums: tuple[Form, ...],
    in_logs: LogForm,
    slope: float,
    factor: float,
) -> Divergence:
    """factor · ln(Σ pʳq¹⁻ʳ / mass), given a term whose sum is (Σ pʳq¹⁻ʳ − mass)/slope."""
    close = Link(Pointwise(_log_of_excess, (slope, factor * slope)), r, amplification=2.2, cost=4.0)
    # The mass is 1 + r·(Σp − Σq) or so, and has to stay positive.
    domain = replace(SIMPLEX, slack=min(SIMPLEX.slack, max(0.25 / r, _ROUNDING_OF_A_SUM)))
    forms = tuple(replace(form, link=close) for form in sums if r <= LARGEST_WEIGHT)
    rescue: Stage = LogSumExp(r)
    overlap = None
    if r < 1:
        apart = Link(Pointwise(_log_of_affinity, (factor,)), r, amplification=3.5, cost=4.0)
        orders = Fraction(r), 1 - Fraction(r)
        affinity = Pointwise(_affinity_term, (*power_parts(orders[0]), *power_parts(orders[1])))
        rescue = overlap = TermSum(affinity, apart)
        left, right = (Side((power_feature(order, _LIFT),)) for order in orders)
        forms += (Form(DOT, (left, right), costs.MULTIPLY_ADD, POWER_COST, link=apart),)
    elif r <= 1e9:  # past this, a mass from the rows' own sums might not be positive
        forms += (log_sum_form(r),)
    stages = (TermSum(term, close), rescue)
    in_logs, cost = replace(in_logs, renyi=(r, factor)), sums[0].entry_cost
    return Divergence(
        name, domain, stages, forms, cost, overlap, symmetric=r == 0.5, in_logs=in_logs
    )


def renyi(r: float) -> Divergence:
    """The Rényi divergence of order r > 0: ln(Σ pʳq¹⁻ʳ / Σ(r p + (1−r) q)) / (r − 1).

    It is KL at r = 1. The denominator is 1 on the simplex; it absorbs rounding in the sums.
    """
    if checked_order("renyi", r) <= 0:
        raise ValueError(f"renyi takes an order above 0; got {r!r}")
    return _renyi(float(r))


@lru_cache(maxsize=256)
def _renyi(r: float) -> Divergence:
    name = f"renyi:{r!r}"
    if r == 1:
        return replace(kl, name=name)
    parts = alpha_parts(Fraction(r))
    return _renyi_record(
        name, r, *parts, power_in_logs(parts[0]), slope=r * (r - 1), factor=1 / (r - 1)
    )


assert sqhellinger.term is not None and sqhellinger.in_logs is not None
bhattacharyya = _renyi_record(
    "bhattacharyya",
    0.5,
    sqhellinger.term,
    sqhellinger.forms,
    sqhellinger.in_logs,
    slope=-0.5,
    factor=-1.0,
)
