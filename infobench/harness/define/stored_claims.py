"""A user's claim as plain data, so that a store is judged and redrawn with no code run."""

from dataclasses import fields
from typing import Any

from infobench.harness import plots
from infobench.harness.define.claim import Claim
from infobench.harness.judge import rules

_KINDS = {
    kind.__name__: kind
    for module in (rules, plots)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, rules.Rule | plots.Curve | plots.Scatter)
}


def as_data(claim: Claim) -> dict[str, Any]:
    """Rules or plots of which some are the user's own functions or classes are left out."""
    return {"id": claim.id, "rules": _described(claim.rules), "plots": _described(claim.plots)}


def from_data(data: dict[str, Any]) -> Claim | None:
    if not data["rules"]:
        return None
    rebuilt = {
        part: [
            _KINDS[kind](**{name: _from_plain(value) for name, value in values.items()})
            for kind, values in data[part]
        ]
        for part in ("rules", "plots")
    }
    return Claim(id=data["id"], statement="", measure=dict, **rebuilt)  # type: ignore[arg-type]


def _described(items: Any) -> list[Any]:
    if not all(type(item) in _KINDS.values() for item in items):
        return []
    return [
        [type(item).__name__, {f.name: _plain(getattr(item, f.name)) for f in fields(item)}]
        for item in items
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):  # whose keys may be numbers, as those of JSON may not
        return {"items": _plain(list(value.items()))}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.item() if hasattr(value, "item") else value


def _from_plain(value: Any) -> Any:
    return dict(value["items"]) if isinstance(value, dict) else value
