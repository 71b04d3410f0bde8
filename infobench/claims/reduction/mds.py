"""Multidimensional scaling by PlaceCenter: its cost falls, and as far as it should."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import PositiveInt
lazy from scipy.spatial.distance import pdist, squareform

import infobench as ib
from infobench.claims import papers
from infobench.claims.common.faults import with_parameters
from infobench.claims.reduction.trials import TwoOrMore, distributions
from infobench.harness import (
    AtMost,
    Claim,
    Control,
    Curve,
    Equal,
    WithinRounding,
    assume,
    returning,
)
from infobench.harness.plots import Panel, legend, log_scale

_OVERSHOOT = 1.9  # of the statement
# For instances that must reach a known cost. On a circle points cannot pass each other, and in
# many dimensions the default number of sweeps is too few.
_FEWEST_COMPONENTS, _MOST_COMPONENTS = 3, 6


class Setting(NamedTuple):
    """A space and a loss. Distances are in SciPy's condensed form."""

    space: str
    loss: str

    def placed(self, rows: np.ndarray) -> np.ndarray:
        on_sphere = self.space == "sphere"
        return rows / np.linalg.norm(rows, axis=-1, keepdims=True) if on_sphere else rows

    def distances(self, rows: np.ndarray) -> np.ndarray:
        chords = pdist(rows)
        return 2 * np.arcsin(chords.clip(max=2) / 2) if self.space == "sphere" else chords

    def total(self, errors: np.ndarray) -> float:
        return (abs(errors) ** (2 if self.loss == "squared" else 1)).sum()

    def cost(self, rows: np.ndarray, wanted: np.ndarray) -> float:
        """As a share of the cost of putting all points in one place."""
        return self.total(self.distances(rows) - wanted) / self.total(wanted)

    def mds(self, k: int, **options: Any) -> Any:
        return ib.MDS(k, space=self.space, loss=self.loss, **options)


def descent(
    *,
    rng: np.random.Generator,
    n: TwoOrMore = 80,
    d: TwoOrMore = 64,
    k: TwoOrMore = 3,
    space: Literal["euclidean", "sphere"] = "euclidean",
    loss: Literal["squared", "absolute"] = "squared",
    data: str = "dirichlet",
    sweeps: PositiveInt = 60,
    sharp: bool = True,
) -> dict[str, Any]:
    """Scale the chords or the angles between square roots, starting from a random projection.

    `sharp` adds slower checks on instances of their own, which need few trials.
    """
    roots, setting = np.sqrt(distributions(data, n, d, rng)), Setting(space, loss)
    assume(k < roots.shape[1], "k ≥ d")
    wanted = setting.distances(roots)
    projection = ib.SphereProjection if space == "sphere" else ib.RandomProjection
    start = projection(k, random_state=rng).fit_transform(roots)
    mds = setting.mds(k, init=start, max_iter=sweeps).fit(squareform(wanted))
    unit = setting.total(wanted)
    history = mds.stress_history_ / unit
    first, last = (setting.cost(rows, wanted) for rows in (start, mds.embedding_))
    reported = np.array([history[0], history[-1], mds.stress_ / unit])
    measures = {
        "largest_rise": max(np.diff(history), default=0.0),
        "cost": last,
        "projection_cost": first,
        "cost_error": abs(reported - [first, last, last]).max(),
        "sweeps_run": mds.n_iter_,
    }
    if not sharp:
        return measures
    moderate_k = min(max(k, _FEWEST_COMPONENTS), _MOST_COMPONENTS)
    embeddable = setting.distances(_instance(rng, setting, len(roots), k))
    classical = setting.mds(k, max_iter=1, random_state=rng).fit(squareform(embeddable))
    return measures | {
        "classical_cost": classical.stress_history_[0] / setting.total(embeddable),
        "sweep_error": _sweep_error(rng, space, k),
        **_on_embeddable(rng, setting, moderate_k),
        **_from_random_starts(rng, setting, moderate_k),
    }


def _instance(rng: np.random.Generator, setting: Setting, n: int, k: int) -> np.ndarray:
    """Points of the space, in a random unit if it is flat."""
    return setting.placed(rng.normal(size=(n, k)) * 10 ** rng.uniform(-2, 2))


def _nudged(rng: np.random.Generator, setting: Setting, rows: np.ndarray) -> np.ndarray:
    return setting.placed(rows + 0.05 * rows.std() * rng.normal(size=rows.shape))


def _sweep_error(rng: np.random.Generator, space: str, k: int) -> float:
    """One sweep under the squared loss, against the statement followed point by point."""
    setting, n = Setting(space, "squared"), 12
    wanted = squareform(setting.distances(setting.placed(rng.normal(size=(n, k + 2)))))
    X = setting.placed(rng.normal(size=(n, k)))
    found = setting.mds(k, max_iter=1).fit_transform(wanted, init=X.copy())
    for i, x in enumerate(X):
        others = np.arange(n) != i
        residuals = (wanted[i] - squareform(setting.distances(X))[i])[others]
        away = x - X[others]
        if space == "sphere":
            away -= np.outer(away @ x, x)
        step = _OVERSHOOT * (residuals / np.linalg.norm(away, axis=1)) @ away / (n - 1)
        angle = np.linalg.norm(step)
        X[i] = x * np.cos(angle) + step * np.sinc(angle / np.pi) if space == "sphere" else x + step
    return abs(found - X).max() if found.shape == X.shape else np.inf


def _on_embeddable(rng: np.random.Generator, setting: Setting, k: int) -> dict[str, float]:
    """Distances between points of the space itself, for which the least cost is known."""
    points = _instance(rng, setting, 20 + 6 * k, k)
    exact, start = setting.distances(points), _nudged(rng, setting, points)
    end = setting.mds(k, init=start).fit_transform(squareform(exact))

    # Medians pass over a few wrong distances, where means spread their error over all.
    robust, spoilt = Setting(setting.space, "absolute"), exact.copy()
    spoilt[rng.choice(len(exact), 5, replace=False)] /= 4
    resisted = robust.mds(k, init=start).fit_transform(squareform(spoilt))
    return {
        "embeddable_cost": setting.cost(end, exact) / setting.cost(start, exact),
        "outlier_cost": robust.cost(resisted, spoilt) / robust.cost(points, spoilt),
    }


def _from_random_starts(rng: np.random.Generator, setting: Setting, k: int) -> dict[str, float]:
    wanted = squareform(setting.distances(_instance(rng, setting, 20 + 2 * k, k + 1)))
    seed, tol = int(rng.integers(2**31)), 10 ** rng.uniform(-2.5, -1)

    def history(seed: int, **options: Any) -> np.ndarray:
        mds = setting.mds(k, init="random", random_state=seed, **options).fit(wanted)
        return mds.stress_history_ if len(mds.stress_history_) == mds.n_iter_ + 1 else np.ones(1)

    whole, most = history(seed, tol=0, max_iter=30), rng.integers(1, 4)
    due = 1 + np.append(-np.diff(whole) <= tol * whole[1:], True).argmax()
    stops = [
        np.array_equal(history(seed, tol=tol, max_iter=30), whole[: due + 1]),
        np.array_equal(history(seed, tol=0, max_iter=most), whole[: most + 1]),
        abs(history(seed + 1, max_iter=1)[0] / whole[0] - 1) > 1e-9,
    ]
    return {"random_cost": whole[-1] / whole[0], "options_obeyed": all(stops)}


def _descent_panel(title: str, embeddable: bool) -> Panel:
    def draw(axes: Any, _: Any) -> None:
        for space, colour in (("euclidean", "C0"), ("sphere", "C1")):
            for loss, line in (("squared", "-"), ("absolute", "--")):
                setting, rng = Setting(space, loss), np.random.default_rng(0)
                rows = (
                    _instance(rng, setting, 80, 3)
                    if embeddable
                    else np.sqrt(distributions("digits", 80, 64, rng))
                )
                wanted = setting.distances(rows)
                mds = setting.mds(3, init="random", max_iter=30, random_state=rng)
                costs = mds.fit(squareform(wanted)).stress_history_ / setting.total(wanted)
                axes.plot(costs, colour + line, label=f"{space}, {loss}")
        axes.set(xlabel="sweeps from a random start", ylabel="relative cost", title=title)
        log_scale(axes, "y")
        legend(axes)

    return draw


def _unmoved(fit: Any) -> Any:
    def faulty(mds: Any, X: Any, init: Any = None) -> Any:
        fit(mds, X, init=init)
        start = mds.init if init is None else init
        if not isinstance(start, str):
            mds.embedding_, mds.stress_history_ = start, mds.stress_history_[[0, 0]]
            mds.stress_, mds.n_iter_ = mds.stress_history_[0], 1
        return mds

    return faulty


def _flattened(mds: Any) -> Any:
    mds.embedding_[:, : mds.n_components // 3] = 0
    return mds


def _understated(mds: Any) -> Any:
    mds.stress_ *= 0.95
    return mds


_FIT = "infobench.MDS.fit"

CLAIMS = [
    Claim(
        id="mds-descent",
        statement=(
            "PlaceCenter: for each point i, put zⱼ at the wanted distance from xⱼ towards xᵢ, and "
            "move xᵢ to the centre of the zⱼ (their mean or median, in the space's own geometry). "
            "The cost never rises. MDS moves by 1.9 times one step towards that centre, which "
            "keeps the guarantee. On data it starts here from a random projection of equal k."
        ),
        measure=descent,
        rules=[
            AtMost("largest_rise", 0, atol=1e-12, label="no sweep raises the cost"),
            AtMost("cost", "projection_cost", atol=1e-12, label="it ends below the projection"),
            AtMost("random_cost", 0.9, label="from a random start, the cost falls"),
            AtMost("embeddable_cost", 1e-3, label="near an exact embedding, it falls towards 0"),
            AtMost("outlier_cost", 1.05, label="under the absolute loss, outliers move nothing"),
            Equal("options_obeyed", 1, label="tol, max_iter and the seed decide the run"),
            WithinRounding("sweep_error", 1e-7, label="a sweep moves the points as stated"),
            WithinRounding("cost_error", 1e-9, label="the reported costs are the points' own"),
            WithinRounding("classical_cost", 1e-9, label="the classical start embeds what can be"),
        ],
        plots=[
            _descent_panel("80 digits, k = 3", embeddable=False),
            _descent_panel("80 points that can be embedded, k = 3", embeddable=True),
            *(
                Curve(
                    "k",
                    "cost",
                    by=("data", "space"),
                    where={"loss": loss},
                    bounds={"projection_cost": "random projection"},
                    ylabel=f"relative cost, {loss} loss",
                    logx=True,
                    logy=True,
                )
                for loss in ("squared", "absolute")
            ),
        ],
        controls=[
            Control("MDS does not move", {_FIT: _unmoved}),
            Control("it stops after 3 sweeps", {_FIT: with_parameters(max_iter=lambda _: 3)}),
            Control("tol is ignored", {_FIT: with_parameters(tol=lambda _: 3e-6)}),
            Control("loss is ignored", {_FIT: with_parameters(loss=lambda _: "squared")}),
            Control("a third of the dimensions lost", {_FIT: returning(_flattened)}),
            Control("stress_ is 5% too small", {_FIT: returning(_understated)}),
        ],
        caption=(
            "Top: the cost falls with every sweep. It levels off on the digits, and nears 0 "
            "on distances that can be embedded. It is relative to that of putting all points in "
            "one place. Bottom: at each k, MDS ends below the random projection that it began from."
        ),
        slide="Dimensionality Reduction For Distributions (which only cites the method)",
        papers=[papers.AGARWAL],
    ),
]
