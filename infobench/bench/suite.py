"""Finds the pytest-benchmark suite in a checkout, and runs it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

type Results = dict[str, dict[str, Any]]

BENCHMARKS = Path("tests", "benchmarks")
_NOTHING_SELECTED, _BAD_USAGE = 5, 4  # pytest's exit statuses


class BenchError(ValueError):
    """The benchmarks cannot run as they were asked for."""


class NothingSelected(BenchError):
    pass


@dataclass(frozen=True)
class Selection:
    """The core set, unless a keyword, `everything`, `peers` or `cores` asks for others."""

    keyword: str | None = None
    everything: bool = False
    peers: bool = False
    cores: int | None = None
    explain: bool = False
    only_blas: bool = False

    @property
    def arguments(self) -> list[str]:
        wider = self.keyword or self.everything
        marks = "peers" if self.peers else "not (peers or simulated)" if wider else "core"
        options = ["-k", self.keyword] if self.keyword else []
        if self.only_blas:
            marks += " and blas"
        if self.cores:
            marks = "simulated"
            options += [f"--cores={self.cores}", *["--explain"] * self.explain]
        return [str(BENCHMARKS), "-m", marks, *options]


def find_checkout() -> Path:
    """infobench's checkout, if the current folder is in it and in no other repository."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / BENCHMARKS).is_dir() and (folder / "infobench").is_dir():
            if find_spec("pytest_benchmark") is None:
                raise BenchError('the benchmarks need the dev extra: pip install -e ".[dev]"')
            return folder
        if (folder / ".git").exists():
            break
    raise BenchError(
        f"{here} is not in a clone of infobench, and bench measures only infobench's own "
        f"{BENCHMARKS}; run it there"
    )


def git(checkout: Path, *arguments: str, **options: Any) -> str:
    command = ["git", "--no-optional-locks", "-C", str(checkout), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    except FileNotFoundError:
        raise BenchError("git is not installed") from None
    if done.returncode:
        raise BenchError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def pytest_process(
    tree: Path, arguments: Sequence[str], plugins: Path | None = None, **options: Any
) -> subprocess.Popen[str]:
    """pytest on the package in `tree`, whichever copy is installed. None in `env` unsets."""
    path = os.pathsep.join(str(folder) for folder in (tree, plugins) if folder)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    changed = os.environ | {"PYTHONPATH": path} | options.pop("env", {})
    environment = {name: value for name, value in changed.items() if value is not None}
    return subprocess.Popen([*command, *arguments], cwd=tree, env=environment, text=True, **options)


def benchmark_name(node_id: str) -> str:
    return node_id.partition("::")[2].removeprefix("test_")


def run_suite(
    checkout: Path, selection: Selection, unset: Sequence[str] = ()
) -> tuple[Results, bool]:
    """Each benchmark's median `seconds` and further figures, and whether none failed."""
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "run.json")
        shown = ["--benchmark-columns=median,iqr,rounds", "--benchmark-sort=name"]
        has_table = selection.peers or selection.cores
        shown += ["--benchmark-quiet"] if has_table else ["--benchmark-group-by=func"]
        shown += ["--benchmark-max-time=0.25", "--benchmark-min-rounds=3"]
        arguments = [*selection.arguments, *shown, f"--benchmark-json={saved}"]
        with pytest_process(checkout, arguments, env=dict.fromkeys(unset)) as process:
            status = process.wait()
        if status == _NOTHING_SELECTED:
            raise NothingSelected("no benchmark matches")
        if status == _BAD_USAGE:
            raise BenchError("pytest could not start; its reason is above")
        text = saved.read_text("utf-8") if saved.exists() else ""
    results = {
        benchmark_name(entry["fullname"]): {"seconds": entry["stats"]["median"]}
        | entry["extra_info"]
        for entry in (json.loads(text)["benchmarks"] if text else [])
    }
    return results, status == 0
