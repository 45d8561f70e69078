"""The kernel cache never serves stale machine code, and is never required."""

import os
import shutil
import subprocess
import sys

import pytest

from scmend._kernels import jit

pytestmark = pytest.mark.slow

HELPER_SOURCE = """
from jit import jit_inline

@jit_inline
def get_constant():
    return {}
"""
KERNEL_SOURCE = """
from jit import jit_kernel
from helpers import get_constant

@jit_kernel
def read_constant():
    return get_constant()
"""


@pytest.fixture
def directory(tmp_path):
    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "kernels.py").write_text(KERNEL_SOURCE)
    return tmp_path


def run_kernel(directory, constant, setup=""):
    """Return the kernel's result and its number of cache hits, from a new process."""
    (directory / "helpers.py").write_text(HELPER_SOURCE.format(constant))
    program = f"""{setup}
from kernels import read_constant
print(read_constant(), read_constant.stats.cache_hits.total())
"""
    home = str(directory / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", program]
    output = subprocess.check_output(command, cwd=directory, env=environment, text=True)
    return tuple(map(int, output.split()))


def test_a_changed_helper_is_recompiled_even_after_a_failed_save(directory):
    assert run_kernel(directory, 1) == (1, 0)
    # The limit admits the index but not the machine code, like a nearly full quota.
    (index_path,) = directory.rglob("*.nbi")
    max_bytes = index_path.stat().st_size + 100
    limit_file_size = f"from resource import *; setrlimit(RLIMIT_FSIZE, ({max_bytes},) * 2)"
    assert run_kernel(directory, 2, limit_file_size) == (2, 0)
    assert run_kernel(directory, 2) == (2, 0)
    assert run_kernel(directory, 2) == (2, 1)


def test_kernels_run_without_a_writable_cache_directory(directory):
    # Unlike permissions, a file at the directory's path also stops root.
    (directory / "__pycache__").touch()
    (directory / "home").touch()
    assert run_kernel(directory, 1) == (1, 0)


def test_an_unreadable_index_is_a_cache_miss(directory):
    run_kernel(directory, 1)
    (index_path,) = directory.rglob("*.nbi")
    index_path.unlink()
    index_path.mkdir()
    assert run_kernel(directory, 1) == (1, 0)
