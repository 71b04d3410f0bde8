"""The software and the machine behind a run."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version

import psutil
from llvmlite.binding import get_host_cpu_name

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "pandas", "matplotlib")


def provenance(infobench_version: str, package_digest: str) -> dict[str, str]:
    memory = psutil.virtual_memory().total / 2**30
    return {
        "Date": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "infobench": infobench_version,
        "Source": package_digest[:12],
        "Python": platform.python_version(),
        "Libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
        "Machine": (
            f"{platform.system()} {platform.machine()}, {get_host_cpu_name()}, "
            f"{psutil.cpu_count()} cores, {memory:.0f} GiB"
        ),
    }
