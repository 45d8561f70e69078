"""Memory limits and CPU quotas of the Linux control groups (v1 and v2) that contain the process.

joblib and dask read only one level of the hierarchy, and schedulers such as SLURM set their limits
on an ancestor of the process's cgroup.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROC_DIRECTORY = Path("/proc/self")
#: The limit's file, and the fields of memory.stat that exclude reclaimable page cache; v2, then v1.
_MEMORY_FILES = {
    "memory.max": ("anon", "shmem"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}
#: The files that hold the quota and the period; v2, then v1.
_CPU_FILES = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")


def get_cgroup_available_memory() -> float:
    """Return the minimum number of bytes left under any memory limit, or infinity."""
    available = math.inf
    for directory in _find_cgroup_directories("memory"):
        for limit_file, usage_fields in _MEMORY_FILES.items():
            # Without a limit, the file is missing or contains "max".
            with suppress(OSError, ValueError):
                limit = int((directory / limit_file).read_text())
                statistics = dict(map(str.split, _read_lines(directory / "memory.stat")))
                usage = sum(int(statistics.get(field, 0)) for field in usage_fields)
                available = min(available, max(limit - usage, 0))
    return available


def get_cpu_quota() -> float:
    """Return the smallest CPU quota, rounded up to a number of CPUs, or infinity."""
    cpu_count = math.inf
    for directory in _find_cgroup_directories("cpu"):
        for file_names in _CPU_FILES:
            # Without a quota, the file is missing or contains "max" (v2) or -1 (v1).
            with suppress(OSError, ValueError):
                text = " ".join((directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


def _find_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of the process's cgroups for ``controller``, and their ancestors."""
    cgroup_paths = {}
    for line in _read_lines(_PROC_DIRECTORY / "cgroup"):
        _, controllers, path_text = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = Path(path_text)
    for line in _read_lines(_PROC_DIRECTORY / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        file_system_type, *_, options = file_system.split(" ")
        cgroup_path = cgroup_paths.get(file_system_type)
        if cgroup_path and (file_system_type == "cgroup2" or controller in options.split(",")):
            # A container mounts only its own subtree, which starts at mount_root.
            mount_root, mount_point = map(_unescape_path, mount.split(" ")[3:5])
            for path in (cgroup_path, *cgroup_path.parents):
                if path.is_relative_to(mount_root):
                    yield mount_point / path.relative_to(mount_root)


def _read_lines(path: Path) -> list[str]:
    """Return the lines of ``path``; none if it is unreadable, as on other operating systems."""
    with suppress(OSError):
        return [os.fsdecode(line) for line in path.read_bytes().split(b"\n") if line]
    return []


def _unescape_path(field: str) -> Path:
    """Decode the octal escapes that mountinfo uses for whitespace and backslashes."""
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field))
