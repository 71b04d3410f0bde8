"""Runs beside the peers: one is kept for each kind of processor."""

import os
import platform
import re
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name

from infobench.bench.history import hardware, read_run, software, write_run
from infobench.bench.repository import BenchError
from infobench.bench.suite import NothingSelected, Results, Selection, run_for_table
from infobench.kernels.lanes import register_bytes
from infobench.kernels.threads import thread_count

_PEERS = ("scikit-learn", "jax", "fastjsd", "faiss-cpu", "torch", "pot", "pynndescent")
# Some machines set these. They slow a current OpenBLAS, and can speed up an old one.
_BLAS_SETTINGS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def measure_peers(checkout: Path, selection: Selection) -> tuple[Results, bool]:
    """As `run_for_table`. Where BLAS has settings, its users also run without, and keep their best.

    BLAS reads them when it is loaded, so that takes a second process. The peer's better run is
    told by the ratio, which a change in the machine's load between the two does not move.
    """
    results, passed = run_for_table(checkout, selection)
    if any(name in os.environ for name in _BLAS_SETTINGS):
        with suppress(NothingSelected):
            again, passed_again = run_for_table(
                checkout, replace(selection, set="blas"), _BLAS_SETTINGS
            )
            passed &= passed_again
            for name in results.keys() & again.keys():
                results[name] = min(results[name], again[name], key=lambda row: row["ratio"])
    return results, passed


def processor_kind() -> str:
    """The model, the threads, and the width that our kernels are compiled for."""
    model = re.sub(r"\W", "_", get_host_cpu_name().replace("generic", platform.machine()))
    return f"{model}-{8 * register_bytes()}bit-{thread_count()}threads"


def save_peers(folder: Path, commit: dict[str, Any], results: Results) -> Path:
    machine = f"{hardware()}, our vectors {8 * register_bytes()} bits wide"
    libraries = ", ".join([software(), *filter(None, map(_installed, _PEERS))])
    path = folder / "peers" / f"{processor_kind()}.json"
    return write_run(path, commit, machine, libraries, results)


def saved_peers(folder: Path) -> dict[str, dict[str, Any]]:
    """Each kind's run, under a name such as "znver3, 256-bit, 2 threads"."""
    runs = {
        re.sub(r"-(\d+)bit-(\d+)threads$", r", \1-bit, \2 threads", path.stem): read_run(path)
        for path in sorted((folder / "peers").glob("*.json"))
    }
    if not runs:
        raise BenchError(f"{folder / 'peers'} holds no saved run; make one with bench --peers")
    return runs


def _installed(name: str) -> str:
    try:
        return f"{name} {version(name)}"
    except PackageNotFoundError:
        return ""
