"""The page that plots each benchmark over commits, with the largest changes first."""

import math
import statistics
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from infobench.bench.history import UNITS, quantity, saved_runs
from infobench.bench.statistics import THRESHOLD, steps
from infobench.bench.suite import names_of
from infobench.tables.drafts import replacing

type Run = dict[str, Any]

_WIDTH, _HEIGHT = 300, 90  # of a plot, without its labels


class Point(NamedTuple):
    """A commit's place in a plot. It has no `y` if the benchmark could not run there."""

    x: float
    y: float | None
    commit: dict[str, Any]
    text: str
    step: float | None = None  # the ratio to the level before, if a new one starts here


class Plot(NamedTuple):
    name: str
    id: str
    points: list[Point]
    low: str
    high: str

    @property
    def largest_step(self) -> float:
        return max((abs(math.log(point.step)) for point in self.points if point.step), default=0)


class Section(NamedTuple):
    """A machine's plots, and a reason for each commit that could run no benchmark on it."""

    machine: str
    plots: list[Plot]
    broken: list[tuple[dict[str, Any], str]]


def write_page(folder: Path, threshold: float = THRESHOLD) -> Path:
    """Draw every saved run, with a section for each machine, the last one used first."""
    machines: dict[str, list[Run]] = defaultdict(list)
    for run in reversed(saved_runs(folder)):
        machines[run["machine"]].append(run)
    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    sections = [_section(machine, runs, threshold) for machine, runs in machines.items()]
    page = pages.get_template("history.html").render(
        sections=sections, width=_WIDTH, height=_HEIGHT
    )
    path = folder / "history.html"
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", "replace")
    return path


def _place(run: Run) -> tuple[Any, ...]:
    """Runs of one commit share a point; each run with uncommitted changes has its own."""
    commit = run["commit"]
    return (*commit["order"], commit["id"], run["date"] if commit["modified"] else "")


def _section(machine: str, runs: list[Run], threshold: float) -> Section:
    keys = {key for run in runs for key in (*run["results"], *run["failures"])}
    names = names_of([key for key in keys if "::" in key])
    ids = {name: node_id for node_id, name in names.items()}  # format 1 has only names
    values: dict[tuple[str, str], dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
    failures: dict[str, dict[Any, str]] = defaultdict(dict)
    latest: dict[Any, Run] = {}
    for run in runs:
        latest.setdefault(place := _place(run), run)
        for key, figures in run["results"].items():
            for measure in UNITS.keys() & figures.keys():
                values[ids.get(key, key), measure][place].append(figures[measure])
        for key, reason in run["failures"].items():
            failures[key].setdefault(place, reason)
    plots = []
    for (key, measure), timed in values.items():
        name = names.get(key, key) + " (peak memory)" * (measure == "peak_bytes")
        found = {**failures[key], **{place: statistics.median(v) for place, v in timed.items()}}
        series = [(latest[place], found[place]) for place in sorted(found)]
        plots.append(Plot(name, key, *_draw(series, measure, threshold)))
    has_run = {_place(run) for run in runs if run["results"]}
    broken = [
        (latest[place]["commit"], statistics.mode(latest[place]["failures"].values() or [""]))
        for place in sorted(latest.keys() - has_run)
    ]
    return Section(machine, sorted(plots, key=lambda p: (-p.largest_step, p.name)), broken)


def _draw(
    series: list[tuple[Run, Any]], measure: str, threshold: float
) -> tuple[list[Point], str, str]:
    """The points, and the ends of the axis. The series has a number or a reason for each run."""
    least = UNITS[measure][-1][0] / 100
    timed = {k: max(v, least) for k, (_, v) in enumerate(series) if not isinstance(v, str)}
    positions, values = list(timed), list(timed.values())
    cuts = [0, *steps(values, threshold), len(values)]
    levels = [statistics.median(values[a:b]) for a, b in pairwise(cuts)]
    ratios = {positions[cuts[k]]: levels[k] / levels[k - 1] for k in range(1, len(levels))}
    low, high = min(values) / 1.15, max(values) * 1.15
    points, software = [], None
    for k, (run, value) in enumerate(series):
        x, commit = round(_WIDTH * (k + 0.5) / len(series), 1), run["commit"]
        where = f"at {commit['id'][:7]}{'+' * commit['modified']}: {commit['subject']}"
        if k in timed:
            y = round(_HEIGHT * math.log(high / timed[k], high / low), 1)
            text = f"{quantity(value, measure)} {where}"
            text += f" ({run['software']})" * (run["software"] != software)
            points.append(Point(x, y, commit, text, ratios.get(k)))
            software = run["software"]
        else:
            points.append(Point(x, None, commit, f"Cannot run {where} ({value})"))
    return points, quantity(low, measure), quantity(high, measure)
