"""The lecture's statements, each with the experiment that tests it."""

from contextlib import nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from infobench.harness import Claim, Control
from infobench.harness.errors import SweepError, unknown
lazy from infobench.claims.parameters import CHECKS
lazy from infobench.harness.definition import define, settings_of
lazy from infobench.harness.direct import run_directly
lazy from infobench.harness.outcome import Outcome

# The report's headings, and the modules under each. A module lists its claims in `CLAIMS`.
TOPICS: dict[str, list[str]] = {
    "μ-similarity": ["mu"],
    # Random projections, the cap, and maps between simplices.
    "Dimensionality reduction": [
        "johnson_lindenstrauss",
        "sphere_projection",
        "cap",
        "cap_projection",
        "embeddings",
        "simplex_map",
        "mds",
    ],
    # Duality, bisectors, diagrams and the local form.
    "Bregman geometry": [
        "families",
        "bregman_laws",
        "bregman_diagrams",
        "bregman_arrangements",
        "local_forms",
    ],
    # Their geometry, and their relations to other divergences.
    "Hellinger and Jensen–Shannon": ["hellinger", "jensen_shannon"],
    # Bounds and pruning.
    "Near neighbours": ["neighbor_bounds", "neighbors"],
    # Centroids, seeding and sampling.
    "Clustering": ["centroids", "lloyd", "clustering", "seeding", "sampling"],
}


def claims_under(topic: str) -> list[Claim]:
    modules = [import_module(f"{__name__}.{name}") for name in TOPICS[topic]]
    return [claim for module in modules for claim in module.CLAIMS]


@cache
def all_claims() -> dict[str, Claim]:
    """Every claim by its id, in the order of the report."""
    return {claim.id: claim for topic in TOPICS for claim in claims_under(topic)}


def find_claim(id: str) -> Claim:
    if id not in all_claims():
        raise SweepError(unknown("claim", id, all_claims()))
    return all_claims()[id]


def sweep_file(id: str) -> Path:
    """A claim's sweep file: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    home = package if (package / "experiments").is_dir() else package.parent
    return home / "experiments" / f"{id}.toml"


def check(
    claim: str | Claim,
    /,
    *,
    grid: Any = None,
    trials: int | None = None,
    seed: int | None = None,
    control: Control | None = None,
    **fixed: Any,
) -> Outcome:
    """Run a claim in this process and judge it, storing nothing.

    Parameters
    ----------
    claim : str or Claim
    grid : dict or list of dict, optional
        Replaces the quick profile's grid.
    trials : int, optional
        Replaces its number of trials.
    seed : int, optional
    control : Control, optional
        A fault to plant while it runs.
    **fixed
        Passed to the measure in every trial: a wrong constant, say, for a negative control.

    Returns
    -------
    Outcome
        With `verdict`, `refuted` (the rules' names), `counterexample`, `checks` and `trials`.

    Examples
    --------
    >>> from infobench.claims import check
    >>> check("mu-triangle-as-printed").verdict
    'refuted'
    """
    claim = find_claim(claim) if isinstance(claim, str) else claim
    path = sweep_file(claim.id)
    is_ours = claim.id in all_claims() and claim.measure is all_claims()[claim.id].measure
    settings = settings_of(claim, path if is_ours else None)
    if grid is not None:
        settings.pop("exclude", None)
    definition = define(
        settings, path.parent if is_ours else Path(), grid=grid, trials=trials, seed=seed
    )
    with control.planted() if control else nullcontext():
        fixed |= control.arguments if control else {}
        return run_directly(claim, definition, CHECKS if is_ours else {}, **fixed)
