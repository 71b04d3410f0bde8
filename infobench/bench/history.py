"""Saved runs, and the page that plots each benchmark over commits."""

import hashlib
import json
import math
import platform
import statistics
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jinja2 import Environment, PackageLoader, StrictUndefined
from llvmlite.binding import get_host_cpu_name

from infobench.bench.statistics import steps
from infobench.bench.suite import BenchError, Results, git
from infobench.kernels.threads import thread_count
from infobench.tables.drafts import replacing

FORMAT = 1
_WIDTH, _HEIGHT = 300, 90  # of a plot, without its labels
_UNITS = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")),
    "peak_bytes": ((1e9, "GB"), (1e6, "MB")),
}


def machine() -> str:
    """Runs are compared only if this is equal. The hash tells hosts of one model apart."""
    host = hashlib.sha256(platform.node().encode()).hexdigest()[:6]
    return f"{hardware()}, host {host}"


def hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{platform.system()} {platform.machine()}, {get_host_cpu_name()}, {thread_count()} of "
        f"{psutil.cpu_count()} threads, {memory:.0f} GiB"
    )


def software() -> str:
    libraries = (f"{name} {version(name)}" for name in ("numba", "numpy", "scipy"))
    return ", ".join([f"Python {platform.python_version()}", *libraries])


def describe_commit(checkout: Path) -> dict[str, Any]:
    """What is about to be measured."""
    commit, time, subject = git(checkout, "log", "-1", "--format=%H %ct %s").split(" ", 2)
    modified = bool(git(checkout, "status", "--porcelain", "--", "infobench", "tests"))
    depth = int(git(checkout, "rev-list", "--count", "HEAD"))
    return {"id": commit, "order": [depth, int(time)], "subject": subject, "modified": modified}


def save_run(folder: Path, commit: dict[str, Any], results: Results) -> Path:
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{commit['id'][:10]}.json"
    return write_run(folder / "runs" / name, commit, machine(), software(), results)


def write_run(
    path: Path, commit: dict[str, Any], machine: str, software: str, results: Results
) -> Path:
    run = {
        "format": FORMAT,
        "date": datetime.now(UTC).isoformat(),
        "commit": commit,
        "machine": machine,
        "software": software,
        "results": results,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(run, indent=1) + "\n", "utf-8")
    return path


class Point(NamedTuple):
    x: float
    y: float
    label: str
    tip: str
    step: float | None  # the ratio to the level before, if a new one starts here
    modified: bool


class Plot(NamedTuple):
    name: str
    points: list[Point]
    low: str
    high: str


def write_page(folder: Path) -> Path:
    """Draw every saved run, with a section for each machine."""
    series: dict[tuple[str, str, str], dict[Any, list[Any]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in map(read_run, sorted((folder / "runs").glob("*.json"))):
        commit = run["commit"]
        # Runs of one commit share a point; each run with uncommitted changes has its own.
        place = (*commit["order"], commit["id"], run["date"] if commit["modified"] else "")
        for name, figures in run["results"].items():
            for measure in _UNITS.keys() & figures.keys():
                series[run["machine"], name, measure][place].append((figures[measure], run))
    machines: dict[str, list[Plot]] = defaultdict(list)
    for (where, name, measure), places in sorted(series.items()):
        machines[where].append(_plot(name, measure, [places[place] for place in sorted(places)]))
    pages = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("history.html").render(
        machines=machines, width=_WIDTH, height=_HEIGHT
    )
    path = folder / "history.html"
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    return path


def read_run(path: Path) -> dict[str, Any]:
    try:
        run = json.loads(path.read_bytes())
        stored = run["format"]
    except ValueError, KeyError, TypeError:
        raise BenchError(f"{path} is not a saved run; move it away") from None
    if stored != FORMAT:
        raise BenchError(f"{path} has format {stored}; this infobench reads format {FORMAT}")
    return run


def _plot(name: str, measure: str, commits: list[list[Any]]) -> Plot:
    least = _UNITS[measure][-1][0] / 100
    values = [max(statistics.median(value for value, _ in runs), least) for runs in commits]
    cuts = [0, *steps(values), len(values)]
    levels = [statistics.median(values[a:b]) for a, b in pairwise(cuts)]
    ratios = {cuts[k]: levels[k] / levels[k - 1] for k in range(1, len(levels))}
    low, high = min(values) / 1.15, max(values) * 1.15
    points = []
    for k, (value, runs) in enumerate(zip(values, commits, strict=True)):
        run = runs[-1][1]
        commit = run["commit"]
        label = commit["id"][:7] + "+" * commit["modified"]
        tip = f"{quantity(value, measure)} at {label}: {commit['subject']} ({run['software']})"
        x, y = _WIDTH * (k + 0.5) / len(values), _HEIGHT * math.log(high / value, high / low)
        points.append(
            Point(round(x, 1), round(y, 1), label, tip, ratios.get(k), commit["modified"])
        )
    title = name if measure == "seconds" else f"{name} (peak memory)"
    return Plot(title, points, quantity(low, measure), quantity(high, measure))


def quantity(value: float, measure: str = "seconds") -> str:
    size, unit = next((u for u in _UNITS[measure] if value >= u[0]), _UNITS[measure][-1])
    return f"{float(f'{value / size:.3g}'):g} {unit}"


def target(ratio: float, floor: float | None) -> str:
    """A table's cell for the floor that a ratio should reach."""
    return "–" if floor is None else f"{floor}×{'' if ratio >= floor else ' **missed**'}"
