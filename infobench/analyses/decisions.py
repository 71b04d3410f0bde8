"""What a check's measurements mean for the next command, in plain words."""

import numpy as np

from infobench.analyses.check import Checked
from infobench.analyses.depth import Depths
from infobench.analyses.findings import figure, percent
from infobench.divergences.catalogue import NAMED

_MUCH_NOISE, _SOME_NOISE = 0.5, 0.1  # the floor, as a share of the typical value
_FEW_KEPT = 0.8


def decisions(checked: Checked) -> list[str]:
    return [*_on_zeros(checked), *_on_depths(checked), *_on_bounds(checked), *_on_size(checked)]


def _on_zeros(checked: Checked) -> list[str]:
    infinite = [found for found in checked.triangles if found.infinite_pairs]
    if not infinite:
        return ["No more smoothing is needed: no measured pair is infinitely far apart."]
    name, share = infinite[0].divergence.name, infinite[0].infinite_pairs / infinite[0].pairs
    if not checked.zero_shares.any():
        return [f"Scale the values down: {name} overflows for {percent(share)} of pairs."]
    other = ", or use js" if infinite[0].divergence.domain.is_simplex else ""
    return [f"Add --smooth 0.01{other}: zeros make {name} infinite for {percent(share)} of pairs."]


def _on_depths(checked: Checked) -> list[str]:
    if checked.depths is None or np.isnan((noise := checked.depths.finite_noise).share):
        return []
    verdict = "Typical differences are real"
    if noise.share >= _SOME_NOISE:
        much = noise.share >= _MUCH_NOISE
        verdict = "Do not read much into clusters" if much else "Trust large differences only"
    cause = f"sampling noise is {percent(noise.share)} of the typical {noise.divergence.name}"
    return [_on_rarefying(checked.depths), f"{verdict}: {cause}."]


def _on_rarefying(found: Depths) -> str:
    depths, (shallow, deep) = found.of_samples, found.extreme_floors(found.finite_noise)
    spread = f"depths run from {depths.min():,} to {depths.max():,}"
    if depths.max() < 2 * depths.min():
        return "There is no need to rarefy: the depths are alike."
    # A few very shallow samples are not worth the counts that all others would lose.
    tenth = np.quantile(depths[depths > 0], 0.1, method="lower")
    depth = depths[2 * depths >= tenth].min()
    option = f"--rarefy {depth}, which keeps {(depths >= depth).sum():,} of {len(depths):,} samples"
    if shallow - deep < _SOME_NOISE * found.finite_noise.measured.mean():
        return (
            f"Depth matters little for most pairs, though {spread}. To rule it out, add {option}."
        )
    return f"Add {option}: {spread}, and shallow samples are noisier, which can group them."


def _on_bounds(checked: Checked) -> list[str]:
    said = []
    for found in checked.triangles:
        name, ratio = found.divergence.name, found.similarity.triangle_ratio
        roots = [root.name for root in NAMED.values() if root.square is found.divergence]
        if found.is_vacuous:
            said.append(
                f"Do not count on the μ-similarity guarantees for {name}: their bound is vacuous "
                f"here (μ is {figure(found.similarity.mu or np.inf)}). Searches stay exact."
            )
        if roots and ratio > 1 and not any("metric" in line for line in said):
            said.append(f"For a tool that needs a metric, use {roots[0]}, the root of {name}.")
    return said


def _on_size(checked: Checked) -> list[str]:
    if not checked.dimensions:
        return []
    found, d = checked.dimensions[0], len(checked.table.columns)
    goal = f"every pair's {found.name} within ±{100 * checked.eps:g}%"
    if found.enough >= d:
        return [
            f"Do not project: keeping {goal} takes {found.enough:,} dimensions, and the table has "
            f"{d:,}. For a picture, use infobench embed."
        ]
    command = f"project --divergence {found.name} -k {found.enough} --eps {checked.eps:g}"
    said = f"You can shorten the rows with {command}, which keeps {goal}"
    if found.kept is not None and found.kept < _FEW_KEPT:
        return [
            f"{said}, but not for a search: it keeps {percent(found.kept)} of nearest neighbours."
        ]
    return [f"{said}."]
