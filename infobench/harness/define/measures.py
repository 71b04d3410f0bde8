"""The measures that `[solve]` and `[[plot]]` name. Only a trial shows whether they exist."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from infobench.harness.define.plan import Plan
from infobench.harness.errors import SweepError, unknown


def confirm_measures(plan: Plan, returned: Iterable[Mapping[str, Any]]) -> bool:
    """Refuse a name that none of these trials returned. False if there is no trial to tell."""
    solve = plan.cells.solve
    own = [solve.parameter] if solve else []
    wanted = {plot.y: "[[plot]]" for plot in plan.plots if plot.y not in own}
    wanted |= {solve.measure: "[solve]"} if solve else {}
    if not wanted:
        return True
    is_number: dict[str, bool] = {}
    for values in returned:
        is_number |= {name: not isinstance(value, str) for name, value in values.items()}
        if all(map(is_number.get, wanted)):
            return True
    if not is_number:
        return False
    for name, table in wanted.items():
        if not is_number.get(name, _is_spelled_in(plan, name)):
            known = [key for key in is_number if is_number[key]] + own * (table != "[solve]")
            raise SweepError(
                f"{unknown(f'measure in {table}:', name, known)}. No trial so far has returned "
                "a number by that name; one that does not measure it can return NaN"
            )
    return True


def _is_spelled_in(plan: Plan, name: str) -> bool:
    """If so, other trials may yet return it, and only the sweep's end can tell."""
    texts = [source.text or b"" for source in plan.job.code.sources.values()]
    texts.append(json.dumps(plan.settings["claim"], ensure_ascii=False).encode())
    return any(f"{quote}{name}{quote}".encode() in text for quote in "'\"" for text in texts)
