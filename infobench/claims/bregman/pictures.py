"""Panels that draw the laws and diagrams of Bregman geometry, on fixed points."""

from itertools import combinations
from typing import Any

import numpy as np

import infobench as ib
from infobench.claims.common.bregman_formulas import dot
from infobench.harness.plots import COLOURS, legend

# The sites of the diagrams, and the two points of a bisector.
_COUNTS = np.array(
    [[16, 2, 2], [3, 15, 1], [2, 3, 15], [9, 10, 2], [10, 2, 8], [2, 9, 8], [7, 6, 6], [14, 13, 8]]
)
_PAIR = np.array([[0.8, 0.1, 0.1], [0.2, 0.5, 0.3]])
_P, _Q = 3.0, 0.5


def simplex_grid(steps: int) -> np.ndarray:
    """Distributions over three bins, evenly spaced and off the edges."""
    i, j = np.triu_indices(steps + 1)
    return ib.normalize(np.column_stack([i, j - i, steps - j]) + 0.05)


def _name(axes: Any, points: np.ndarray, names: str) -> None:
    axes.plot(*points.T, "o", color="black", markersize=3, zorder=3)
    for point, name in zip(points, names.split(), strict=True):
        axes.annotate(name, point, xytext=(3, 4), textcoords="offset points")


def _both_ways(D: ib.Divergence, axes: Any) -> list[tuple[ib.Divergence, dict[str, Any]]]:
    looks = [(D, COLOURS[0], "-"), (D.reversed, COLOURS[1], "--")]
    return [
        (way, {"ax": axes, "color": colour, "linestyle": dashes, "lw": 1.1, "label": way.name})
        for way, colour, dashes in looks
    ]


def _gaps(axes: Any, function: Any, slope: Any, ends: dict[str, float], labels: list[str]) -> None:
    """The gap between a convex function at one end and its tangent at the other, both ways."""
    a, b = ends.values()
    x = np.linspace(min(a, b) - 0.15 * abs(a - b), max(a, b) + 0.15 * abs(a - b), 100)
    axes.plot(x, function(x[:, None], "generalized_kl"), color="black")
    for (at, base), label, colour in zip([(a, b), (b, a)], labels, COLOURS, strict=False):
        top, start = function([[at], [base]], "generalized_kl")
        foot = start + slope([base], "generalized_kl")[0] * (at - base)
        axes.plot([base, at], [start, foot], ":", color=colour)
        axes.plot([at, at], [foot, top], color=colour, lw=2.5, label=f"{label} = {top - foot:.3f}")
    axes.set_xticks([a, b], [f"{name} = {value:.3g}" for name, value in ends.items()])
    legend(axes)


def generator_gaps(axes: Any, _: Any) -> None:
    ends = {"p": _P, "q": _Q}
    _gaps(axes, ib.geometry.generator, ib.geometry.gradient, ends, ["D(p,q)", "D(q,p)"])
    axes.set(xlabel="x", ylabel="φ(x) = x ln x − x", title="The generator and two tangents")


def conjugate_gaps(axes: Any, _: Any) -> None:
    ends = dict(zip(["q*", "p*"], ib.geometry.gradient([_Q, _P], "generalized_kl"), strict=True))
    labels = ["D*(q*,p*)", "D*(p*,q*)"]
    _gaps(axes, ib.geometry.conjugate, ib.geometry.gradient_inverse, ends, labels)
    axes.set(xlabel="x* = ln x", ylabel="φ*(x*) = exp x*", title="Its conjugate")


def balls(axes: Any, _: Any) -> None:
    centre = np.array([0.7, 0.2, 0.1])
    for (D, style), label in zip(_both_ways(ib.kl, axes), ["KL(x‖c)", "KL(c‖x)"], strict=True):
        style["label"] = f"{label} = 0.3"
        ib.geometry.draw_ball(centre, 0.3, D, **style)
    _name(axes, ib.geometry.simplex_to_plane([centre]), "c")
    axes.set_title("The two balls around a centre")
    legend(axes)


def _cosine_terms(Q: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The detour through each q, the direct way, and the inner product."""
    p, r = _PAIR
    product = dot(ib.geometry.gradient(r, "kl") - ib.geometry.gradient(Q, "kl"), p - Q)
    return ib.kl(p, Q) + ib.kl(Q, r), ib.kl(p, r), product


_PATH = np.array([[0.45, 0.544, 0.006], [0.25, 0.1, 0.65]])


def cosine_map(axes: Any, _: Any) -> None:
    Q = simplex_grid(70)
    (detour, direct, product), place = _cosine_terms(Q), ib.geometry.simplex_to_plane
    ib.geometry.draw_simplex(ax=axes)
    axes.tricontourf(*place(Q).T, detour - direct, [-9, 0], colors=COLOURS[0], alpha=0.25)
    axes.tricontour(*place(Q).T, product, [0], colors=COLOURS[1])
    axes.fill([], [], color=COLOURS[0], alpha=0.25, label="q with D(p,q) + D(q,r) < D(p,r)")
    axes.plot([], [], color=COLOURS[1], label="q with ⟨r* − q*, p − q⟩ = 0")
    axes.plot(*place(_PATH).T, ":", color="black", label="the path of q in the next panel")
    _name(axes, place(_PAIR), "p r")
    axes.set_title("KL: where the angle at q is right")
    legend(axes)


def cosine_path(axes: Any, _: Any) -> None:
    t = np.linspace(0, 1, 61)
    detour, direct, product = _cosine_terms(ib.geometry.geodesic(_PATH[0], _PATH[1], t, "kl"))
    axes.plot(t, detour, label="D(p,q) + D(q,r)")
    axes.plot(t[::4], direct + product[::4], "o", label="D(p,r) + ⟨r* − q*, p − q⟩")
    axes.axhline(direct, color="black", linestyle="--", linewidth=1.1, label="D(p,r)")
    axes.set(xlabel="share of the path", ylabel="KL", title="Both sides of the rule")
    legend(axes)


def bisectors(axes: Any, _: Any) -> None:
    for D, style in _both_ways(ib.kl, axes):
        ib.geometry.draw_bisector(_PAIR[0], _PAIR[1], D, **style)
    _name(axes, ib.geometry.simplex_to_plane(_PAIR), "p q")
    axes.set_title("Bisectors in x")
    legend(axes)


def dual_bisectors(axes: Any, _: Any) -> None:
    """Traced from the divergence alone."""
    u, v = np.meshgrid(np.linspace(-2, 4, 90), np.linspace(-3, 4, 90))
    X = ib.geometry.gradient_inverse(np.column_stack([u.ravel(), v.ravel(), 0 * u.ravel()]), "kl")
    for D, style in _both_ways(ib.kl, axes):
        gap = (D(X, _PAIR[0]) - D(X, _PAIR[1])).reshape(u.shape)
        colour, dashes = style["color"], style["linestyle"]
        axes.contour(u, v, gap, [0], colors=colour, linestyles=dashes, linewidths=1.1)
        axes.plot([], [], dashes, color=colour, label=D.name)
    _name(axes, np.log(_PAIR[:, :2] / _PAIR[:, 2:]), "p* q*")
    axes.set(xlabel="ln(x₁/x₃)", ylabel="ln(x₂/x₃)", title="The same bisectors in x*")
    legend(axes)


def diagram(what: str, name: str, axes: Any, _: Any) -> None:
    D = ib.divergence(name)
    sites = ib.normalize(_COUNTS) if D.domain.is_simplex else _COUNTS[:, :2]
    for way, style in _both_ways(D, axes):
        if what == "Voronoi diagrams":
            ib.geometry.draw_voronoi(sites, way, **style)
        else:
            ib.geometry.draw_delaunay(sites, way, balls=not way.swapped, **style)
    axes.set(title=what, xlabel="x₁", ylabel="x₂")
    axes.grid(False)
    legend(axes)


def arrangement(name: str, sites: list[list[float]], axes: Any, _: Any) -> None:
    """The bisectors of four sites, over a grid that is coloured by the order of the sites."""
    if len(sites[0]) == 3:
        X = simplex_grid(260)
        places, marks = map(ib.geometry.simplex_to_plane, (X, sites))
    else:
        places = X = np.mgrid[-2:2:300j, -2:2:300j].reshape(2, -1).T
        marks = np.array(sites)
        axes.set(xlim=(-2, 2), ylim=(-2, 2), xlabel="x₁", ylabel="x₂")
    codes = ib.pairwise(X, sites, name).argsort(axis=1) @ len(sites) ** np.arange(len(sites))
    orders, cells = np.unique(codes, return_inverse=True)
    pale = 0.6 + 0.4 * (np.arange(len(orders))[:, None] * [0.618, 0.414, 0.732] % 1)
    for cell, colour in enumerate(pale):
        axes.plot(*places[cells == cell].T, "s", color=colour, ms=1.3, mew=0, zorder=0)
    for p, q in combinations(sites, 2):
        ib.geometry.draw_bisector(p, q, name, ax=axes, color="0.2", linewidth=0.8)
    _name(axes, marks, "p₁ p₂ p₃ p₄")
    axes.set_title(f"{name}: {len(orders)} orders of 4 sites")
    axes.grid(False)


def shrinking_balls(axes: Any, _: Any) -> None:
    centre = np.array([0.55, 0.3, 0.15])
    looks = [
        (ib.kl, COLOURS[0], "-", "KL(x‖q)"),
        (ib.geometry.local_mahalanobis(centre, "kl"), COLOURS[1], "--", "½·sᵀ∇²φ(q)s"),
    ]
    for D, colour, dashes, label in looks:
        for radius in (0.005, 0.03, 0.12):
            ib.geometry.draw_ball(centre, radius, D, ax=axes, color=colour, linestyle=dashes, lw=1)
        axes.plot([], [], dashes, color=colour, label=label)
    axes.set_title("Balls of radius 0.12, 0.03 and 0.005")
    legend(axes)
