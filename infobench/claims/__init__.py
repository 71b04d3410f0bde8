"""The lecture's statements, each with the experiment that tests it."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from infobench.harness import Claim, Control
from infobench.harness.errors import SweepError, unknown
lazy from infobench.claims.parameters import CHECKS
lazy from infobench.harness.define.definition import define, settings_of
lazy from infobench.harness.judge.outcome import Outcome
lazy from infobench.harness.run.direct import run_directly

# The report's headings, each with its package and the modules there that list `CLAIMS`, in order.
TOPICS = {
    "μ-similarity": ("mu", "similarity"),
    "Dimensionality reduction": (
        "reduction",
        "johnson_lindenstrauss sphere_projection cap cap_projection embeddings simplex_map mds",
    ),
    "Bregman geometry": ("bregman", "families laws diagrams arrangements local_forms"),
    "Hellinger and Jensen–Shannon": (
        "hellinger_js",
        "hellinger jensen_shannon earth_movers plugin_bias",
    ),
    "Near neighbours": ("neighbors", "bounds searches"),
    "Clustering": ("clustering", "centroids lloyd partitions seeding sampling"),
}


def claims_under(topic: str) -> list[Claim]:
    package, names = TOPICS[topic]
    modules = [import_module(f"{__name__}.{package}.{name}") for name in names.split()]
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
    return run_directly(claim, definition, CHECKS if is_ours else {}, control, fixed)
