"""Memory limits and CPU quotas, on fake cgroup trees."""

import math
import os

import pytest

from scmend._utils import cgroups, parallel
from scmend._utils.memory import check_memory

V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def create_tree(tmp_path, monkeypatch):
    def create_files(membership, mounts, files):
        """``mounts`` has a tuple (root, directory, type, options) for each mount."""
        lines = [b"1 0 8:1 / /caf\xe9 rw - ext4 /dev/sda rw"]
        for root, directory, file_system, options in mounts:
            point = str(tmp_path / directory).replace(" ", r"\040")
            lines.append(f"2 1 0:3 {root} {point} rw shared:4 - {file_system} x {options}".encode())
        (tmp_path / "mountinfo").write_bytes(b"\n".join(lines))
        for name, content in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "_PROC_DIRECTORY", tmp_path)
    parallel._get_cached_cpu_quota.cache_clear()
    yield create_files
    parallel._get_cached_cpu_quota.cache_clear()


def get_limits():
    return cgroups.get_cgroup_available_memory(), cgroups.get_cpu_quota()


def test_v2_limits_of_ancestors_apply(create_tree, monkeypatch):
    files = {
        "v 2/job/memory.max": 1000,
        "v 2/job/memory.stat": "anon 300\nfile 600\nshmem 100",
        "v 2/job/cpu.max": "250000 100000",
        "v 2/job/step/memory.max": 900,
        "v 2/job/step/memory.stat": "anon 100\nshmem 0",
        "v 2/job/step/task/memory.max": "max",
        "v 2/job/step/task/cpu.max": "max 100000",
        "v 2/other_job/memory.max": 1,
    }
    create_tree("0::/job/step/task", [("/", "v 2", "cgroup2", "rw")], files)
    assert get_limits() == (600, 3)
    check_memory((10, 15))
    with pytest.raises(MemoryError):
        check_memory((10, 16))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert [parallel.resolve_n_jobs(n_jobs) for n_jobs in (None, -1, 8)] == [3, 3, 8]


def test_v1_controllers_have_separate_hierarchies(create_tree):
    mounts = [
        ("/", "memory", "cgroup", "rw,memory"),
        ("/", "cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        ("/", "unified", "cgroup2", "rw"),
    ]
    files = {
        "memory/slurm/job/memory.limit_in_bytes": 1000,
        "memory/slurm/job/memory.stat": "rss 0\ntotal_rss 200\ntotal_cache 700",
        "memory/slurm/job/step/memory.limit_in_bytes": V1_UNLIMITED,
        "cpu,cpuacct/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/a:b/cpu.cfs_quota_us": 50000,
        "cpu,cpuacct/a:b/cpu.cfs_period_us": 100000,
    }
    create_tree("4:memory:/slurm/job/step\n3:cpu,cpuacct:/a:b\n2:cpuset:/x\n0::/", mounts, files)
    assert get_limits() == (800, 1)


@pytest.mark.parametrize("path", ["/", "/docker/abc"])
def test_a_container_mounts_only_its_subtree(create_tree, path):
    files = {"memory/memory.limit_in_bytes": 1000}
    create_tree(f"4:memory:{path}", [(path, "memory", "cgroup", "rw,memory")], files)
    assert get_limits() == (1000, math.inf)


@pytest.mark.usefixtures("create_tree")
def test_there_are_no_limits_without_cgroups():
    assert get_limits() == (math.inf, math.inf)
    assert parallel.resolve_n_jobs(None) == os.process_cpu_count()
