import pytest

from infobench.bench import backfill, comparison
from tests.bench.toys import commit, git, set_benchmarks, set_costs, write


@pytest.fixture
def repository(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    # The simulated clock has no noise, so these only save time.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_benchmark.plugin")
    monkeypatch.setattr(comparison, "_LARGEST_SHARE", 0)
    monkeypatch.setattr(backfill, "ROUNDS", 1)
    git("init", "-q")
    write(".gitignore", "__pycache__\nbuilt.py")
    set_costs(same=1, worse=1)
    set_benchmarks("same", "worse")
    commit()
    return folder
