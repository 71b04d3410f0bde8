"""A check's measurements put into words: an answer to each question, and the figures behind it."""

import math
from dataclasses import dataclass

import numpy as np

from infobench.analyses.check import Checked, Triangles
from infobench.analyses.dimension import DRAWS
from infobench.analyses.reduction import DELTA, Reduction
from infobench.tables.table import counted, quoted


@dataclass(frozen=True)
class Finding:
    topic: str
    question: str
    answer: list[str]
    details: list[str]


def findings(checked: Checked) -> list[Finding]:
    return [find(checked) for find in (_zeros, _depths, _triangles, _cap, _distortion)]


def _zeros(checked: Checked) -> Finding:
    shares = checked.zero_shares
    infinite = [found for found in checked.triangles if found.infinite_pairs]
    answer = [f"{percent(shares.mean())} of the cells are zero."]
    for found in infinite:
        share = percent(found.infinite_pairs / found.pairs)
        answer.append(f"{found.divergence.name} is infinite for {share} of pairs{_among(checked)}.")
    if not infinite:
        answer.append(f"No pair{_among(checked)} is infinitely far apart.")
    details = [f"{np.count_nonzero(shares):,} of {len(shares):,} samples have a zero."]
    for found in infinite:
        details.append(
            f"Under {found.divergence.name}, {found.infinite_pairs:,} of {found.pairs:,} ordered "
            "pairs are infinite. Smooth with --smooth 0.01, or use a divergence that is always "
            "finite, such as js."
        )
    return Finding("zeros", "Are the divergences finite?", answer, details)


def _depths(checked: Checked) -> Finding:
    question, depths = "How much of a difference is sampling noise?", checked.depths
    if depths is None:
        return Finding("depths", question, ["Only counts that become distributions tell this."], [])
    low, median, high = np.quantile(depths.of_samples, [0, 0.5, 1])
    spread = f"run from {low:,.0f} to {high:,.0f}, with median {median:,.0f}"
    answer = [f"Depths {spread if low < high else f'are all {low:,.0f}'}."]
    details = [
        "The noise floor is the mean divergence between two samples of one community at these "
        f"depths. For {len(depths.of_pairs):,} random pairs, both samples' counts were pooled and "
        "dealt out again. The typical value is the mean over the same pairs as they are."
    ]
    for noise in depths.noise:
        name, floor, typical = noise.divergence.name, noise.floor.mean(), noise.measured.mean()
        share = "" if math.isnan(noise.share) else f", so noise is {percent(noise.share)} of it"
        answer.append(
            f"{name}: the noise floor is {figure(floor)}; the typical measured value is "
            f"{figure(typical)}{share}."
        )
        if low < high and math.isfinite(floor):
            shallow, deep = map(figure, depths.extreme_floors(noise))
            details.append(
                f"Under {name} the floor is {shallow} for the shallowest fifth of the pairs, and "
                f"{deep} for the deepest."
            )
    return Finding("depths", question, answer, details)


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
    worst = f"the worst ratio is {figure(ratio)}" if ratio > 0 else "no triple has a ratio above 0"
    if mu is None or sharper is None:
        return f"{name}: {worst} (not a Bregman divergence, so no μ)."
    if math.isinf(sharper):
        return f"{name}: {worst}; μ is infinite, so its bounds are vacuous and do not apply."
    bound = f"against the bound 2μ₁ = {figure(2 * sharper)} (μ = {figure(mu)})"
    return f"{name}: {worst}, {bound}{', which is vacuous' * found.is_vacuous}."


def _cap(checked: Checked) -> Finding:
    question, cap = "Do the samples lie in the cap P?", checked.cap
    if cap is None:
        return Finding("cap", question, ["Only a divergence on the simplex asks this."], [])
    n = len(cap.angles)
    verdict = "applies" if cap.inside == n else "does not apply, but SimplexProjection does"
    answer = f"{cap.inside:,} of {n:,} do ({percent(cap.inside / n)}). CapProjection {verdict}."
    radius, nearest, median = np.degrees([cap.radius, cap.angles.min(), np.median(cap.angles)])
    details = [
        f"The lecture's projection needs each √p within {radius:.3g}° of the uniform "
        f"distribution's. The nearest sample is at {nearest:.3g}°, and the median at {median:.3g}°."
    ]
    return Finding("cap", question, [answer], details)


def _distortion(checked: Checked) -> Finding:
    question = "How few dimensions does a random projection need?"
    (n, d), dimensions = checked.table.values.shape, checked.dimensions
    if not dimensions:
        return Finding("distortion", question, ["The measured samples are all equal."], [])
    answer = [f"To keep every pair within ±{100 * checked.eps:g}% in at least 9 draws of 10:"]
    for found in dimensions:
        gain = f" That is no reduction from {d:,} features." if found.enough >= d else ""
        proof = (
            f"The proof needs {found.proven:,}{', and so is vacuous here' * (found.proven >= d)}."
        )
        kept = (
            "" if found.kept is None else f", and keeps {percent(found.kept)} of nearest neighbours"
        )
        answer.append(f"{found.name}: k = {found.enough:,} is enough{kept}.{gain} {proof}")
    measured, searched = dimensions[0].measured, min(found.searched for found in dimensions)
    details = [
        f"The k that is enough is for all {n:,} samples. It is extrapolated, with a margin, from "
        f"{DRAWS} projections of {counted(measured, 'distinct sample')}. A nearest neighbour is "
        f"kept if it is still the nearest afterwards, among {counted(searched, 'sample')}.",
        f"The plot's bound is for the {measured:,} samples, and the proven k for all; both hold "
        f"with probability {1 - DELTA:g}. Where the bound is not drawn, it is vacuous.",
    ]
    asked = [found.divergence for found in checked.triangles]
    if not any(map(Reduction.keeping, asked)):
        kept = dimensions[0].name
        answer.insert(0, f"No projection here keeps {asked[0].name}, so {kept} stands in.")
    return Finding("distortion", question, answer, details)


def _among(checked: Checked) -> str:
    sampled = checked.scanned < len(checked.table.rows)
    return f" among {counted(checked.scanned, 'random sample')}" if sampled else ""


def percent(share: float) -> str:
    """Never rounded to all or to none."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def figure(value: float) -> str:
    if math.isinf(value):
        return "infinite"
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.3g}"
