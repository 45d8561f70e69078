"""A signal during a write leaves no temporary directory."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from zarr.storage import LocalStore

import scmend
from scmend._cli import main
from scmend._utils.atomic import write_atomically


@pytest.fixture(autouse=True)
def _restore_default_handlers():
    """Undo the SIG_IGN that a background job, or one under nohup, inherits."""
    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    previous = {number: signal.signal(number, handler) for number, handler in defaults.items()}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("interface", "number"),
    [("python", signal.SIGINT), ("cli", signal.SIGTERM), ("cli", signal.SIGHUP)],
)
def test_a_zarr_write_in_progress_does_not_recreate_the_directory(
    interface, number, adata, tmp_path, monkeypatch
):
    write_key = LocalStore.set
    is_finished = threading.Event()

    async def write_after_signal(self, key, value):
        is_delayed = key == "obs/zarr.json" and not is_finished.is_set()
        if is_delayed:
            os.kill(os.getpid(), number)
            time.sleep(0.3)
        await write_key(self, key, value)
        if is_delayed:
            is_finished.set()

    monkeypatch.setattr(LocalStore, "set", write_after_signal)
    adata.layers["imputed"] = np.ones(adata.shape)
    path = tmp_path / "out.zarr"
    if interface == "python":
        with pytest.raises(KeyboardInterrupt):
            scmend.write(path, adata)
    else:
        with pytest.raises(SystemExit, match="130"):
            main(["simulate", "--cells", "50", "--genes", "50", "-o", str(path)])
    assert is_finished.wait(30)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "handler", "return_code", "expected_text"),
    [
        ("SIGTERM", "SIG_DFL", -signal.SIGTERM, "old"),
        ("SIGHUP", "SIG_DFL", -signal.SIGHUP, "old"),
        ("SIGHUP", "SIG_IGN", 0, "new"),
    ],
)
def test_a_signal_keeps_its_effect_on_a_program(
    name, handler, return_code, expected_text, tmp_path
):
    program = f"""
import signal, sys
from scmend._utils.atomic import write_atomically
signal.signal(signal.{name}, signal.{handler})
with write_atomically(sys.argv[1]) as path:
    path.write_text("new")
    signal.raise_signal(signal.{name})
"""
    (path := tmp_path / "out.csv").write_text("old")
    assert subprocess.call([sys.executable, "-c", program, path]) == return_code
    assert {x: x.read_text() for x in tmp_path.iterdir()} == {path: expected_text}


def test_a_second_signal_does_not_interrupt_the_cleanup(tmp_path, monkeypatch):
    remove_tree = shutil.rmtree

    def remove_after_signal(*args, **kwargs):
        signal.raise_signal(signal.SIGINT)
        remove_tree(*args, **kwargs)

    monkeypatch.setattr(shutil, "rmtree", remove_after_signal)
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out.csv"):
        signal.raise_signal(signal.SIGINT)
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
