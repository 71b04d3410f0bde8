"""Near-neighbour searches: that pruning loses no answer, and what it gains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from infobench.claims import papers
from infobench.claims.neighbors.bounds import SLIDE
from infobench.claims.neighbors.trials import approximate, pruning
from infobench.harness import AtLeast, AtMost, Claim, Control, Curve, returning


def _along(curve: Curve, place: int = 0) -> Callable[[Any, Any], None]:
    """The curve, at those settings of the other parameters that have the most values of its x.

    With `place` 1 it takes the settings that come second.
    """

    def draw(axes: Any, trials: Any) -> None:
        settings = ("n", "d", "k", "divergence", "data")
        others = [name for name in settings if name != curve.x and name in trials]
        if others and curve.x in trials and len(trials):
            groups = trials.groupby(others, dropna=False, sort=False)
            ranked = sorted((rows for _, rows in groups), key=lambda rows: -rows[curve.x].nunique())
            trials = ranked[place] if place < len(ranked) else trials.iloc[:0]
        first = trials[others].iloc[0].dropna().to_dict() if len(trials) else {}
        title = ", ".join(v if isinstance(v, str) else f"{x} = {v:,.0f}" for x, v in first.items())
        replace(curve, title=title)(axes, trials)

    return draw


def _by_eps(y: str, ylabel: str, **look: Any) -> Curve:
    return Curve("eps", y, by="algorithm", xlabel="ε", ylabel=ylabel, logx=True, **look)


def _fitted_with(fault: str, name: str, change: Callable[[Any], Any]) -> Control:
    """Each search is fitted with a change to this parameter."""

    def spoil(fit: Any) -> Any:
        return lambda self, X: fit(self.set_params(**{name: change(getattr(self, name))}), X)

    return Control(fault, {"infobench.NearestNeighbors.fit": spoil})


def _scaled_answers(factor: float) -> Control:
    def scaled(found: Any) -> Any:
        return (factor * found[0], found[1]) if isinstance(found, tuple) else found

    patches = {"infobench.NearestNeighbors.kneighbors": returning(scaled)}
    return Control(f"the values are multiplied by {factor}", patches)


def _with_smaller_radius(within: Any) -> Any:
    return lambda self, X=None, radius=None: within(self, X, radius and 0.95 * radius)


def _on_two_thirds(fit: Any) -> Any:
    """The last third of the columns is evened out, so that the rows still sum to 1."""

    def faulty(self: Any, X: Any) -> Any:
        X, kept = X.copy(), X.shape[1] - max(X.shape[1] // 3, 1)
        X[:, kept:] = X[:, kept:].mean(axis=1, keepdims=True)
        return fit(self, X)

    return faulty


_ALWAYS_BRUTE = _fitted_with("every algorithm is brute force", "algorithm", lambda _: "brute")
_EXAMINED = "share of the rows examined"
_FACTOR = {"bound": "1 + ε"}
_AXES = {"d": "dimension d", "n": "rows n"}

CLAIMS = [
    Claim(
        id="nn-pruning",
        statement="The ball tree (Cayton), the kd-tree and the VA-file (Zhang et al.) return "
        "exactly the brute-force answer, for k neighbours and for a radius. For the 10 nearest "
        "of 10,000 or more topic-like rows of 4 to 8 bins, they examine at most 40%, 30% and 3%.",
        caption=(
            "Trees prune well in few dimensions, and better on spiky, topic-like rows than on "
            "uniform (dirichlet) ones. A tree examines the rows of the leaves that it visits. The "
            "VA-file reads a code for every row and examines those whose value it computes, so its "
            "share is no measure of time."
        ),
        slide=SLIDE,
        papers=[papers.CAYTON, papers.ZHANG],
        controls=[
            _ALWAYS_BRUTE,
            _fitted_with("an exact search prunes with ε = 0.3", "eps", lambda _: 0.3),
            _scaled_answers(1.05),
            Control(
                "the radius is 5% too small",
                {"infobench.NearestNeighbors.radius_neighbors": _with_smaller_radius},
            ),
            Control(
                "a third of the dimensions is lost",
                {"infobench.NearestNeighbors.fit": _on_two_thirds},
            ),
        ],
        measure=pruning,
        rules=[
            AtMost("wrong", 0, label="no query is answered wrongly"),
            AtMost("of_ceiling", 1, label="topic-like rows: examined/ceiling ≤ 1", example=""),
            AtMost("other_calls", 0, label="graphs and the rows' own neighbours agree", example=""),
            AtMost("miscounted", 0, label="the work is counted in full", example=""),
        ],
        plots=[
            _along(
                Curve(
                    x,
                    "examined",
                    by="algorithm",
                    bounds={1: "brute force"},
                    xlabel=label,
                    ylabel=_EXAMINED,
                    logx=True,
                    logy=True,
                ),
                place,
            )
            for x, label in _AXES.items()
            for place in (0, 1)
        ],
    ),
    Claim(
        id="nn-approximate",
        statement="Pruning with a factor 1 + ε returns values within 1 + ε of the best.",
        caption=(
            "On drawn rows the error stays below 1 + ε, while decoys built for the purpose drive "
            "every method to it. A larger ε examines fewer rows, and finds fewer of the true "
            "neighbours."
        ),
        slide=SLIDE,
        papers=[papers.CAYTON, papers.ZHANG],
        controls=[
            _fitted_with("pruning with 3ε", "eps", lambda eps: 3 * eps),
            _fitted_with("ε is 5% too large", "eps", lambda eps: 1.05 * eps),
            _fitted_with("ε is 5% too small", "eps", lambda eps: 0.95 * eps),
            _ALWAYS_BRUTE,
            _scaled_answers(0.95),
        ],
        measure=approximate,
        rules=[
            AtMost("ratio", "bound", label="found/best ≤ 1 + ε"),
            AtLeast("just_inside", "nearly_bound", label="decoys reach 1 + 0.98ε", example=""),
            AtMost("just_outside", "bound", label="decoys at 1 + 1.01ε are refused", example=""),
            AtMost("wrong", 0, label="values are true, and radius searches exact", example=""),
            AtMost("no_saving", 0, label="topic-like rows: less work than at ε/3", example=""),
        ],
        plots=[
            _along(_by_eps("ratio", "largest found/best", bounds=_FACTOR, logy=True)),
            _by_eps(
                "just_inside",
                "found/best",
                bounds=_FACTOR,
                logy=True,
                title="among decoys: the lines coincide",
            ),
            _along(_by_eps("examined", _EXAMINED, logy=True)),
            _along(_by_eps("recall", "recall")),
        ],
    ),
]
