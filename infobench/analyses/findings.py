"""A check's measurements put into words: an answer to each question, and the figures behind it."""

import math
from dataclasses import dataclass

import numpy as np

from infobench.analyses.check import EPS, TRIALS, Checked, Triangles
from infobench.analyses.reduction import DELTA, Reduction
from infobench.tables.table import counted, quoted


@dataclass(frozen=True)
class Finding:
    topic: str
    question: str
    answer: list[str]
    details: list[str]


def findings(checked: Checked) -> list[Finding]:
    return [_zeros(checked), _triangles(checked), _cap(checked), _distortion(checked)]


def _zeros(checked: Checked) -> Finding:
    shares = checked.zero_shares
    infinite = [found for found in checked.triangles if found.infinite_pairs]
    answer = [f"{_percent(shares.mean())} of the cells are zero."]
    for found in infinite:
        share = _percent(found.infinite_pairs / found.pairs)
        answer.append(f"{found.divergence.name} is infinite for {share} of pairs{_among(checked)}.")
    if not infinite:
        answer.append(f"No pair{_among(checked)} is infinitely far apart.")
    details = [f"{np.count_nonzero(shares):,} of {len(shares):,} samples have a zero."]
    for found in infinite:
        details.append(
            f"Under {found.divergence.name}, {found.infinite_pairs:,} of {found.pairs:,} ordered "
            "pairs are infinite. Smooth with --pseudocount, or use a divergence that is always "
            "finite, such as js."
        )
    return Finding("zeros", "Are the divergences finite?", answer, details)


def _triangles(checked: Checked) -> Finding:
    answer = list(map(_triangle_answer, checked.triangles))
    details = [
        "The ratio is D(a,c) / (D(a,b) + D(b,c)), at most 1 for a metric. A Bregman divergence "
        "keeps it below 2μ₁ ≤ 2μ, where μ compares its largest and smallest curvature over the "
        "box around all samples, and μ₁ does so for each feature alone. The guarantees for "
        "search and clustering weaken as μ grows."
    ]
    if checked.scanned < len(checked.table.rows):
        details.append(f"Triples are those{_among(checked)}, so the true worst may be larger.")
    if any(found.infinite_pairs for found in checked.triangles):
        details.append("A triple whose detour through b is infinite does not count.")
    for found in checked.triangles:
        if found.triple:
            labels = ", ".join(quoted(x) if isinstance(x, str) else str(x) for x in found.triple)
            details.append(f"The worst a, b, c under {found.divergence.name}: {labels}.")
    return Finding("triangles", "How nearly does the triangle inequality hold?", answer, details)


def _triangle_answer(found: Triangles) -> str:
    name, similarity = found.divergence.name, found.similarity
    ratio, mu, sharper = similarity.triangle_ratio, similarity.mu, similarity.coordinate_mu
    worst = f"the worst ratio is {_figure(ratio)}" if ratio > 0 else "no triple has a ratio above 0"
    if mu is None or sharper is None:
        return f"{name}: {worst} (not a Bregman divergence, so no μ)."
    if math.isinf(sharper):
        return f"{name}: {worst}; μ is infinite, so the μ-similarity results do not apply."
    return f"{name}: {worst}, against the bound 2μ₁ = {_figure(2 * sharper)} (μ = {_figure(mu)})."


def _cap(checked: Checked) -> Finding:
    question, cap = "Do the samples lie in the cap P?", checked.cap
    if cap is None:
        return Finding("cap", question, ["Only a divergence on the simplex asks this."], [])
    n = len(cap.angles)
    verdict = "applies" if cap.inside == n else "does not apply, but SimplexProjection does"
    answer = f"{cap.inside:,} of {n:,} do ({_percent(cap.inside / n)}). CapProjection {verdict}."
    radius, nearest, median = np.degrees([cap.radius, cap.angles.min(), np.median(cap.angles)])
    details = [
        f"The lecture's projection needs each √p within {radius:.3g}° of the uniform "
        f"distribution's. The nearest sample is at {nearest:.3g}°, and the median at {median:.3g}°."
    ]
    return Finding("cap", question, [answer], details)


def _distortion(checked: Checked) -> Finding:
    question = "How few dimensions does a random projection need?"
    (n, d), trials = checked.table.values.shape, checked.trials
    if trials.empty:
        return Finding("distortion", question, ["The measured samples are all equal."], [])
    measured_on = counted(checked.projected, "sample")
    answer = [f"To keep every pair within ±{EPS:.0%}:"]
    for name, proven in checked.proven_dimensions.items():
        errors = trials[trials["divergence"] == name].groupby("k")["error"].median()
        enough = errors.index[errors <= EPS]
        k = enough[0] if len(enough) else errors.index[-1]
        measured = f"k = {k:,} {'is' if len(enough) else 'is not'} enough on {measured_on}"
        gain = f" That is no reduction from {d:,} features." if k >= d else ""
        answer.append(f"{name}: {measured}, and {proven:,} is proven for all.{gain}")
    details = [
        f"Measured on {measured_on}, without repeats, as the median of "
        f" {TRIALS} projections at each k. "
        f"The plot's bound is for those samples, and the proven k for all {n:,}; both hold with "
        f"probability {1 - DELTA:g}. Where the bound is not drawn, it promises nothing."
    ]
    asked = [found.divergence for found in checked.triangles]
    if not any(map(Reduction.keeping, asked)):
        kept = ", ".join(checked.proven_dimensions)
        answer.insert(0, f"No projection here keeps {asked[0].name}, so {kept} stands in.")
    return Finding("distortion", question, answer, details)


def _among(checked: Checked) -> str:
    sampled = checked.scanned < len(checked.table.rows)
    return f" among {counted(checked.scanned, 'random sample')}" if sampled else ""


def _percent(share: float) -> str:
    """Never rounded to all or to none."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def _figure(value: float) -> str:
    if math.isinf(value):
        return "infinite"
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.3g}"
