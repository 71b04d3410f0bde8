"""Makes pytest run the chosen benchmarks and nothing else, whatever its everyday settings are."""

import json
import os
from pathlib import Path
from typing import Any

import pytest

ORDERS: dict[str, Any] = {}
# Projects often switch benchmarks off in `addopts`, or switch on what spoils a timing.
_OVERRIDES: dict[str, Any] = {
    "benchmark_skip": False,
    "benchmark_disable": False,
    "benchmark_autosave": None,
    "benchmark_save": None,
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "maxfail": 0,
    "numprocesses": 0,  # pytest-xdist
    "no_cov": True,  # pytest-cov
}
_errors: dict[str, str] = {}


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Any:
    ORDERS.update(json.loads(Path(os.environ["INFOBENCH_ORDERS"]).read_bytes()))
    patterns = early_config.getini("python_files")
    found = [file for file in ORDERS["candidates"] if any(map(Path(file).match, patterns))]
    early = early_config.known_args_namespace
    early.file_or_dir = ORDERS["paths"] or found
    if not early.file_or_dir:
        raise pytest.UsageError(
            f"no file named {' or '.join(patterns)} uses the `benchmark` fixture; give its path"
        )
    vars(early).update(_OVERRIDES)
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Any:
    config.args = config.known_args_namespace.file_or_dir
    vars(config.option).update(_OVERRIDES)
    return (yield)


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _errors[report.nodeid] = report.longreprtext.strip().splitlines()[-1].removeprefix("E   ")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> Any:
    config.option.markexpr = _marks(config)
    items[:] = [item for item in items if "benchmark" in getattr(item, "fixturenames", ())]
    result = yield
    listing = {
        "ids": [item.nodeid for item in items],
        "marks": config.option.markexpr,
        "settings": config.inipath and str(config.inipath),
        "errors": _errors,
    }
    Path(ORDERS["listing"]).write_text(json.dumps(listing), "utf-8")
    return result


def _marks(config: Any) -> str:
    """The expression of marks for the wanted set, from `BENCH_SETS` in a conftest.py."""
    if ORDERS["marks"] is not None:
        return ORDERS["marks"]
    declared = {"default": "", "all": ""}
    for _, plugin in config.pluginmanager.list_name_plugin():
        declared |= getattr(plugin, "BENCH_SETS", {})
    if ORDERS["set"] not in declared:
        raise pytest.UsageError(f"no conftest.py has {ORDERS['set']!r} in its BENCH_SETS")
    return declared[ORDERS["set"]]
