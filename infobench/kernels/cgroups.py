"""What a container or a batch job allows this process, where that is less than the machine has."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the usage, and the prefix in memory.stat: in version 2 of cgroups, then in version 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def spare_bytes() -> float:
    """The memory left under the tightest limit. Cached files count as free: they give way."""
    spare = math.inf
    for group in _groups("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # absent, or "max"
                left = int((group / limit).read_text()) - int((group / usage).read_text())
                spare = min(spare, max(left + _cached_bytes(group, prefix), 0))
    return spare


@cache
def allowed_cores() -> float:
    """The tightest quota of processor time, in whole cores."""
    cores = math.inf
    for group in _groups("cpu"):
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):
                words = " ".join((group / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def _cached_bytes(group: Path, prefix: str) -> int:
    with suppress(OSError):
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return 0


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, since SLURM limits the job and not its step."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:  # not Linux
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            root = _MOUNT / controller if controllers else _MOUNT
            yield from (root / group for group in (own, *own.parents))
