"""What the lecture's report says before its claims: the notation, and the constructions drawn."""

import math
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

import infobench as ib
from infobench.claims import papers
from infobench.harness.plots import COLOURS, legend
lazy from infobench.harness.present.figures import save_figure
lazy from infobench.harness.present.report import Preface

_INTRODUCTION = (
    "Statements from Suresh Venkatasubramanian's lecture “The Geometry of Distributions II: "
    "Information Distances”, each judged from measurements of infobench's public interface. Those "
    "that end in -as-printed take a slide literally, and are expected to be refuted."
)
_NOTATION = {
    "n, d, k": "The number of points, their dimension, and the dimension after a projection or "
    "the number of clusters or neighbours.",
    "Δᵈ": "The simplex: distributions on d bins. Logarithms are natural.",
    "D(p, q)": "A divergence from p to q. A Bregman one is φ(p) − φ(q) − ⟨∇φ(q), p − q⟩ for a "
    "convex generator φ.",
    "x*, φ*": "The gradient ∇φ(x), and the convex conjugate of φ.",
    "KL, JS": "Σ p ln(p/q), and the mean KL from p and q to their midpoint.",
    "H², Δ": "Σ (√p − √q)², with no factor ½, and Σ (p − q)²/(p + q).",
    "μ, μ₁": "λmax/λmin of ∇²φ over a region, which is at least 1; and the same with each "
    "coordinate compared only with itself. The clustering papers use a reciprocal.",
    "ε, δ, g(ε)": "A relative error, a probability of failure, and ε²/2 − ε³/3.",
    "c, P, R": "The unit vector (1, …, 1)/√d; the cap of distributions with Σ√pᵢ ≥ √(d − 1); and "
    "the unit vectors r with Σrᵢ = 1.",
    "OPT": "The least cost of any clustering into k parts.",
}
_CAPTION = (
    "Left: taking square roots carries the simplex onto the sphere's positive part, where the "
    "Hellinger distance is a chord. Middle: the cap P for d = 3, with directions r from R; each "
    "has ⟨r, √p⟩ ≥ 0 all over P, so a projection onto them can be squared back. Right: balls of "
    "KL around one centre. They are not round, and depend on which argument is the centre."
)


def write_preface(folder: Path, draws: bool) -> Preface:
    figure = folder / "constructions.png" if draws else None
    if figure:
        save_figure([_simplex_to_sphere, _cap, _balls], pd.DataFrame(), figure)
    return Preface(_INTRODUCTION, _NOTATION, figure, _CAPTION, [papers.LECTURE])


def _simplex_to_sphere(axes: Any, _: Any) -> None:
    share = np.linspace(0, 1, 200)
    axes.plot(share, 1 - share, color="grey", label="the simplex, d = 2")
    axes.plot(np.sqrt(share), np.sqrt(1 - share), color="black", label="the sphere")
    points = np.array([[0.08, 0.92], [0.75, 0.25]])
    roots = np.sqrt(points)
    axes.plot(*roots.T, "o-", color=COLOURS[1], label=f"H = {ib.hellinger(*points):.2f}")
    axes.plot(*points.T, "o", color=COLOURS[0])
    for name, point, root in zip("pq", points, roots, strict=True):
        axes.annotate("", root, point, arrowprops={"arrowstyle": "->", "color": COLOURS[0]})
        axes.annotate(name, point, (-9, -9), textcoords="offset points")
        axes.annotate(f"√{name}", root, (4, 4), textcoords="offset points")
    axes.set(aspect="equal", xlim=(0, 1.1), ylim=(0, 1.1), title="From the simplex to the sphere")
    legend(axes)


def _cap(axes: Any, _: Any) -> None:
    """The sphere as it is seen from c."""
    across = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]]) * [[1], [-1]]
    turn = np.linspace(0, 2 * math.pi, 200)
    circle, quarter = np.array([np.cos(turn), np.sin(turn)]), turn / 4
    edges = [np.roll([np.cos(quarter), np.sin(quarter), 0 * turn], k, axis=0) for k in range(3)]
    axes.plot(*across @ np.hstack(edges), color="black", label="the positive part")
    axes.fill(*circle * math.sqrt(1 / 3), color=COLOURS[0], alpha=0.3, linewidth=0, label="P")
    axes.plot(*circle * math.sqrt(2 / 3), "--", color=COLOURS[1], label="R")
    axes.plot(*circle[:, [12, 70, 140]] * math.sqrt(2 / 3), "o", color=COLOURS[1])
    axes.plot(0, 0, "k+")
    axes.annotate("c", (0, 0), (4, 4), textcoords="offset points")
    axes.set(aspect="equal", title="The cap, seen from its centre c")
    axes.set_axis_off()
    legend(axes)


def _balls(axes: Any, _: Any) -> None:
    centre = [0.6, 0.28, 0.12]
    ib.geometry.draw_simplex(ax=axes)
    looks = ("kl", "KL(x, centre) ≤ r", "-"), ("reverse:kl", "KL(centre, x) ≤ r", "--")
    for (divergence, label, dashes), colour in zip(looks, COLOURS, strict=False):
        for radius in (0.03, 0.12, 0.35):
            look = {"color": colour, "linestyle": dashes, "label": label * (radius == 0.03)}
            ib.geometry.draw_ball(centre, radius, divergence, ax=axes, **look)
    axes.set(title="Bregman balls, r = 0.03, 0.12 and 0.35")
    legend(axes)
