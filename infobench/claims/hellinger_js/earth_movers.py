"""The earth mover's distance between total variation and the MMD, and what a shift costs."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.spatial.distance import pdist

import infobench as ib
from infobench.claims.common.faults import scaled_values
from infobench.claims.common.worst_case import Inputs, Measures, ratio, worst_case
from infobench.harness import AtLeast, AtMost, Claim, Control, Equal
from infobench.harness.plots import legend

# Closer rows than this in total variation are no evidence: emd's error has an absolute part.
_CLOSEST = 1e-3
# That part is 1e-14 of the largest distance, and bins may be ten thousand times closer.
_ROUNDING = 1e-7


def bounds(
    *,
    rng: np.random.Generator,
    inputs: Inputs,
    dimensions: Literal[1, 2, 3],
    d: Annotated[int, Field(ge=2, le=1024)],
    n: int = 60,
) -> Measures:
    points = _scattered(rng, d, dimensions)
    apart, bandwidth = pdist(points), rng.uniform(0.5, 2) * np.ptp(points)
    D, mmd = ib.emd(points), ib.sqmmd(points, bandwidth)
    shares = {
        "lower": lambda p, q: ratio(apart.min() * ib.total_variation(p, q), D(p, q)),
        "upper": lambda p, q: ratio(D(p, q), apart.max() * ib.total_variation(p, q)),
        "mmd": lambda p, q: ratio(bandwidth * np.sqrt(mmd(p, q)), D(p, q)),
    }
    measures: Measures = {}
    for name, share in shares.items():
        worst = worst_case(_if_apart(share), rng, ib.js.domain, (2, n, d), inputs, zeros=True)
        measures |= {name: worst.value, f"{name}_pair": worst.example()}
    # Each bound is reached by moving all mass between the two nearest bins, or the two farthest.
    ends, corners = np.transpose(np.triu_indices(d, 1)), np.eye(d)
    nearest, farthest = corners[ends[[apart.argmin(), apart.argmax()]]]
    wide = 100 * apart.min()
    return measures | {
        "lower_reached": float(shares["lower"](*nearest)),
        "upper_reached": float(shares["upper"](*farthest)),
        "mmd_reached": wide * ib.sqmmd(points, wide)(*nearest) ** 0.5 / D(*nearest),
        "shift_ratio": _shift_ratio(rng, points),
    }


def _scattered(rng: np.random.Generator, d: int, dimensions: int) -> np.ndarray:
    """Near the points of a lattice, so that no two nearly coincide, and in random order."""
    side = int(np.ceil(d ** (1 / dimensions))) + 1
    cells = np.unravel_index(rng.permutation(side**dimensions)[:d], (side,) * dimensions)
    return rng.uniform(0.1, 10) * (np.transpose(cells) + rng.uniform(0, 0.5, (d, dimensions)))


def _if_apart(share: Any) -> Any:
    return lambda p, q: np.where(ib.total_variation(p, q) > _CLOSEST, share(p, q), -np.inf)


def _shift_ratio(rng: np.random.Generator, points: np.ndarray) -> float:
    """Of EMD to ‖t‖, between a histogram and its copy on bins that are moved by t."""
    shift = rng.normal(size=points.shape[1]) * np.ptp(points) / 3
    shape, empty = rng.dirichlet(np.ones(len(points))), np.zeros(len(points))
    D = ib.emd(np.vstack([points, points + shift]))
    return float(D(np.append(shape, empty), np.append(empty, shape)) / np.linalg.norm(shift))


def _on_a_grid() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bins of a 4 × 4 grid, and pairs of rows from one-hot to flat."""
    rng = np.random.default_rng(0)
    pairs = [rng.dirichlet(np.full(16, a), (2, 60)) for a in (0.01, 0.05, 0.3, 3)]
    P, Q = np.concatenate(pairs, axis=1)
    mixed = rng.random((len(P), 1)) ** 0.5
    return np.indices((4, 4)).reshape(2, -1).T, P, P + mixed * (Q - P)


def _variation_panel(axes: Any, _: Any) -> None:
    points, P, Q = _on_a_grid()
    axes.plot(ib.total_variation(P, Q), ib.emd(points)(P, Q), "o", ms=3, label="pairs, 4 × 4 bins")
    for slope, dashes, which in ((pdist(points).max(), "--", "greatest"), (1, ":", "least")):
        axes.plot([0, 1], [0, slope], "k" + dashes, linewidth=1.1, label=f"TV × {which} distance")
    axes.set(xlabel="total variation", ylabel="EMD")
    legend(axes)


def _mmd_panel(axes: Any, _: Any) -> None:
    points, P, Q = _on_a_grid()
    values = ib.emd(points)(P, Q)
    for bandwidth, marker in ((1, "o"), (8, "s")):
        scaled = bandwidth * np.sqrt(ib.sqmmd(points, bandwidth)(P, Q))
        axes.plot(values, scaled, marker, ms=3, label=f"bandwidth {bandwidth}")
    axes.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1.1, label="the bound")
    axes.set(xlabel="EMD", ylabel="bandwidth × √sqmmd")
    legend(axes)


def _with_emd(fault: str, build: Any) -> Control:
    """`build(emd, positions)` takes the place of `emd(positions)`."""
    return Control(fault, {"infobench.emd": lambda emd: lambda positions: build(emd, positions)})


def _unoptimised(emd: Any, positions: np.ndarray) -> Any:
    """Each bin's excess goes to all bins that lack mass, in proportion."""
    cost = np.linalg.norm(positions[:, None] - positions, axis=-1)

    def spread(p: np.ndarray, q: np.ndarray) -> np.ndarray:
        excess, lack = np.maximum(p - q, 0), np.maximum(q - p, 0)
        return np.vecdot(excess @ cost, lack) / np.maximum(lack.sum(axis=-1), 1e-300)

    return spread


CLAIMS = [
    Claim(
        id="emd-bounds",
        statement=(
            "The earth mover's distance lies between total variation times the least distance "
            "between bins and total variation times the greatest. It is at least the bandwidth "
            "times √sqmmd. Shifting a histogram by t costs exactly ‖t‖."
        ),
        measure=bounds,
        rules=[
            *(
                AtMost(name, 1, rtol=_ROUNDING, label=label, example=f"{name}_pair")
                for name, label in [
                    ("lower", "TV × least distance ≤ EMD"),
                    ("upper", "EMD ≤ TV × greatest distance"),
                    ("mmd", "√sqmmd ≤ EMD/bandwidth"),
                ]
            ),
            Equal("lower_reached", 1, label="the two nearest bins reach the lower bound"),
            Equal("upper_reached", 1, label="the two farthest bins reach the upper bound"),
            AtLeast("mmd_reached", 0.9999, label="a wide kernel nearly reaches its bound"),
            Equal("shift_ratio", 1, label="a shift by t costs ‖t‖"),
        ],
        plots=[_variation_panel, _mmd_panel],
        controls=[
            scaled_values(1.05, "emd"),
            scaled_values(0.95, "emd"),
            scaled_values(1.05, "total_variation"),
            scaled_values(0.95, "sqmmd"),
            _with_emd("emd squares the distances", lambda emd, x: emd(x, power=2)),
            _with_emd("emd ignores the positions", lambda emd, x: emd()),
            _with_emd("emd takes a plan that is not the cheapest", _unoptimised),
        ],
        caption=(
            "Left: at one total variation, EMD ranges between the two bounds with how far the mass "
            "must go. Right: the scaled MMD stays below EMD, and comes close to it under a wide "
            "kernel when all mass moves one way."
        ),
        slide="Spatial Sensitivity",
    ),
]
