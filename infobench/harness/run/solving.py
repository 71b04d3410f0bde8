"""A `[solve]` runs in rounds. Each adds to the plan the probes that those before call for."""

from infobench.harness.define.plan import Plan
from infobench.harness.judge.thresholds import searches
from infobench.harness.store.trials import Store


def next_round(store: Store, plan: Plan) -> int | None:
    """Plan further probes, and return the position of the first; None if every search has ended."""
    if not (solve := plan.cells.solve):
        return None
    cells = list(store.cells(plan.name))
    found = list(searches(store.table(plan.name), solve))
    probes = [
        plan.cells.probe(cells[s.cells[0]], value) for s in found for value in s.next_probes()
    ]
    if probes:
        store.extend(plan, probes)
        return len(cells)
    store.select(plan, [cells[place] for search in found for place in search.cells])
    return None


def usual_trials(plan: Plan) -> int:
    """How many trials a whole `[solve]` is likely to take; 0 without one."""
    solve = plan.cells.solve
    return solve.usual_probes * sum(cell.trials for cell in plan.cells) if solve else 0
