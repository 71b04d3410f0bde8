"""Saved runs, and the machines that they were made on."""

import hashlib
import json
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from llvmlite.binding import get_host_cpu_name

from infobench.bench.repository import HISTORY, BenchError
from infobench.bench.suite import Results
from infobench.kernels.threads import thread_count
from infobench.tables.drafts import replacing

# Format 1 has no `failures`, and names its results without their files.
FORMAT = 2
UNITS = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "peak_bytes": ((1e9, "GB"), (1e6, "MB")),
}
_FIELDS = {"format", "date", "commit", "machine", "software", "results"}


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


def history_folder(checkout: Path) -> Path:
    """A new one tells git to ignore it. One that is in use stays as its owner has it."""
    folder = checkout / HISTORY
    folder.mkdir(exist_ok=True)
    if not any(folder.iterdir()):
        (folder / ".gitignore").write_text("*\n")
    return folder


def save_run(
    folder: Path, commit: dict[str, Any], results: Results, failures: Mapping[str, str] = {}
) -> Path:
    """`failures` says, for each benchmark that the commit could not run, why."""
    path = folder / "runs" / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{commit['id'][:10]}.json"
    return write_run(path, commit, machine(), software(), results, failures)


def write_run(
    path: Path,
    commit: dict[str, Any],
    machine: str,
    software: str,
    results: Results,
    failures: Mapping[str, str] = {},
) -> Path:
    run = {
        "format": FORMAT,
        "date": datetime.now(UTC).isoformat(),
        "commit": commit,
        "machine": machine,
        "software": software,
        "results": results,
        "failures": failures,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(run, indent=1) + "\n", "utf-8")
    return path


def read_run(path: Path) -> dict[str, Any]:
    try:
        run = json.loads(path.read_bytes())
        stored = run["format"]
    except ValueError, KeyError, TypeError:
        run, stored = {}, FORMAT
    if stored not in (1, FORMAT):
        raise BenchError(f"{path} has format {stored}; this infobench reads formats up to {FORMAT}")
    if not run.keys() >= _FIELDS:
        raise BenchError(f"{path} is not a saved run; move it away")
    return {"failures": {}} | run


def saved_runs(folder: Path) -> list[dict[str, Any]]:
    """In the order in which they were made."""
    return list(map(read_run, sorted((folder / "runs").glob("*.json"))))


def quantity(value: float, measure: str = "seconds") -> str:
    size, unit = next((u for u in UNITS[measure] if value >= u[0]), UNITS[measure][-1])
    return f"{float(f'{value / size:.3g}'):g} {unit}"


def target(ratio: float, floor: float | None) -> str:
    """A table's cell for the floor that a ratio should reach."""
    return "–" if floor is None else f"{floor}×{'' if ratio >= floor else ' **missed**'}"
