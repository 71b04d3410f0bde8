import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

import infobench

# Prints a value, and whether anything had to be compiled for it.
PROBE = """
from numba.core import event
import infobench as ib
with event.install_recorder("numba:run_pass") as compiled:
    value = ib.triangular.term(0.75, 0.25)
print(float(value), bool(compiled.buffer))
"""


def run(code, folder, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "PYTHONPATH"))}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(
        command, cwd=folder, env=environment | variables, text=True
    ).split()


@pytest.fixture
def package(tmp_path):
    source, skipped = Path(infobench.__file__).parent, shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(source, tmp_path / "infobench", ignore=skipped))


def test_the_cache_is_used_and_never_stale(package):
    assert run(PROBE, package.parent) == ["0.25", "True"]
    assert run(PROBE, package.parent) == ["0.25", "False"]
    entries = len(list(package.rglob("*.nbc")))
    # A change in a file that defines neither the formula nor the loop.
    lanes = package / "kernels" / "lanes.py"
    lanes.write_text(lanes.read_text("utf-8").replace('"fdiv"', '"fadd"'), "utf-8")
    assert run(PROBE, package.parent) == ["0.75", "True"]
    assert len(list(package.rglob("*.nbc"))) == entries


def test_it_works_with_nowhere_to_write(package):
    # Files in the way stop even the superuser, whom permissions do not.
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    blocked = str(package / "__init__.py")
    assert run(PROBE, package.parent, HOME=blocked, XDG_CACHE_HOME=blocked) == ["0.25", "True"]
    assert not list(package.rglob("*.nbc"))


@pytest.mark.parametrize("register_bytes", [16, 64])
def test_other_register_widths_agree(register_bytes, tmp_path):
    """The widths of Arm and of AVX-512; LLVM maps either onto this processor."""
    code = f"""
import sys, numpy as np, infobench as ib
ib.pairwise
for name, module in sys.modules.items():
    if name.startswith("infobench.") and hasattr(module, "register_bytes"):
        module.register_bytes = lambda: {register_bytes}
X = np.random.default_rng(0).dirichlet(np.ones(37), 101)
print(*ib.pairwise(X, divergence="js")[100], *ib.js(X, X[100]))
"""
    X = np.random.default_rng(0).dirichlet(np.ones(37), 101)
    actual = run(code, Path(infobench.__file__).parents[1], NUMBA_CACHE_DIR=str(tmp_path))
    expected = jensenshannon(X, X[100:], axis=1) ** 2
    np.testing.assert_allclose(np.array(actual, float), np.tile(expected, 2), rtol=1e-10)


@pytest.mark.parametrize("part", ["", ".cli", ".harness.run.worker", ".geometry", ".datasets"])
def test_importing_loads_no_heavy_library(part):
    code = f"import sys, infobench{part}; print(*sys.modules)"
    loaded = run(code, Path(infobench.__file__).parents[1])
    assert not {"sklearn", "pandas", "matplotlib", "scipy.sparse"} & set(loaded)


def test_every_public_name_is_declared_for_type_checkers():
    public = {
        name
        for name in dir(infobench)
        if not name.startswith("_") and not isinstance(getattr(infobench, name), ModuleType)
    }
    assert public | {"bounds", "datasets", "geometry"} == set(infobench.__all__)


@pytest.mark.parametrize(
    "change",
    [
        "del caching.FunctionCache",
        "del caching.Cache._index_key",
        "caching.Cache._load_overload = caching.Cache._save_overload = None",
    ],
)
def test_a_changed_numba_costs_the_cache_and_nothing_else(change, tmp_path):
    code = f"from numba.core import caching, ccallback\n{change}\n{PROBE}"
    for _ in range(2):
        found = run(code, Path(infobench.__file__).parents[1], NUMBA_CACHE_DIR=str(tmp_path))
        assert found == ["0.25", "True"]
