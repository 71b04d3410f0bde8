"""The table of simulated speed-ups."""

from pathlib import Path
from typing import Any

from infobench.bench.cores import Recording
from infobench.bench.history import hardware, quantity, software, target
from infobench.bench.suite import Results
from infobench.tables.drafts import replacing

# On this many cores, a job that takes one core over `_LEAST_SECONDS` should reach the floor.
_FLOOR_CORES, _FLOOR, _LEAST_SECONDS = 16, 10, 0.2

_METHOD = """\
Written by `infobench bench --cores`. **These figures are simulated:** each task and the serial part
were timed on one thread, and the tasks then scheduled on {cores} cores. A ceiling is the time on
one core over that time. It leaves out memory bandwidth, the GIL and waking threads, so a real
machine stays below it; one that has the cores adds a column with the speed-up that it measured.
[Benchmarks](benchmarks.md#many-cores) gives the method.
"""


def figures(recording: Recording, cores: int, alone: float) -> dict[str, Any]:
    """`alone` is the time of the job as it is cut for one core, which may be less work."""
    return {
        "one_core_seconds": alone,
        "serial_share": recording.serial_seconds / alone,
        "tasks": sum(len(call.tasks) for call in recording.calls),
        "calls": len(recording.calls),
        "ceiling": alone / recording.seconds(cores),
        "floor": _FLOOR if cores == _FLOOR_CORES and alone > _LEAST_SECONDS else None,
    }


def summary(row: dict[str, Any]) -> str:
    return "{4:>5} (target {5}): {0} on one core, {1} serial, {2} tasks in {3} calls".format(
        *_cells(row)
    )


def write_cores(results: Results, cores: int, folder: Path) -> Path:
    has_cores = all(row.get("measured") for row in results.values())
    lines = [
        f"# On {cores} cores, simulated\n",
        _METHOD.format(cores=cores),
        f"Machine: {hardware()}. {software()}.\n",
        "| Job | One core | Serial share | Tasks | Parallel calls | Simulated ceiling | Target |"
        + " Measured |" * has_cores,
        "|---|--:|--:|--:|--:|--:|--:|" + "--:|" * has_cores,
        *(f"| `{name}` | {' | '.join(_cells(row))} |" for name, row in results.items()),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "cores.md") as draft:
        draft.write_text("\n".join(lines) + "\n", "utf-8")
    return folder / "cores.md"


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        quantity(row["one_core_seconds"]),
        f"{row['serial_share']:.1%}",
        str(row["tasks"]),
        str(row["calls"]),
        f"{row['ceiling']:.1f}×",
        target(row["ceiling"], row["floor"]),
        *([f"{row['measured']:.1f}×"] if row.get("measured") else []),
    ]
