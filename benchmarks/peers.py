"""Run each method in a separate process, and each third-party method in a separate venv."""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

_BENCHMARK_DIRECTORY = Path(__file__).parent
#: Arguments of each ``pip install`` that makes a peer's environment.
_PIP_ARGUMENTS = {
    # The latest scprep asks for a pandas that no longer builds.
    "magic": [["magic-impute==3.0.0", "scprep==1.1.0"]],
    "alra": [["halra==0.1.*"]],
    "recode": [["screcode==2.2.*"]],
    "bipca": [["bipca==1.1.*"]],
    "scvi": [["scvi-tools==1.5.*"]],
    "pydeseq2": [["pydeseq2==0.7.*"]],
    "readers": [["pandas==3.1.*", "pyarrow==27.*", "polars==2.2.*"]],
    "miceforest": [["miceforest==6.0.5", "lightgbm<4.7", "pandas<3"]],
    # DeepImpute's own pins no longer resolve.
    "deepimpute": [
        ["tensorflow-cpu==2.15.*", "numpy<2", "pandas<2", "scikit-learn"],
        ["--no-deps", "deepimpute==1.2"],
    ],
}
#: TensorFlow 2.15, the last with the Keras that DeepImpute calls, has no build for a later one.
_PYTHON_COMMANDS = {"deepimpute": "python3.11"}
#: These environments also see the project's packages, which saves installing torch (3 GB) again.
_SHARING_METHODS = {"recode", "bipca", "scvi"}
TITLES = {
    "scmend": "scmend",
    "scmend-deepimpute": "scmend's DeepImpute",
    "magic": "MAGIC",
    "alra": "ALRA",
    "deepimpute": "DeepImpute",
    "recode": "RECODE",
    "bipca": "BiPCA",
    "scvi": "scVI",
    "neighbors": "Neighbor averaging",
}


class RunResult(NamedTuple):
    """An estimate, its run time, and its peak and added memory in bytes."""

    estimate: np.ndarray
    seconds: float
    peak: int
    added: int
    #: The wall time of the whole process, including imports.
    process_seconds: float


def get_interpreter(method: str) -> Path:
    """Return the Python executable for ``method``, and create its venv if necessary."""
    if method not in _PIP_ARGUMENTS:
        return Path(sys.executable)
    venv_directory = _BENCHMARK_DIRECTORY.parent / ".peers" / method
    python = venv_directory / "bin" / "python"
    marker_file = venv_directory / "installed"
    if not marker_file.exists():
        subprocess.run(
            [_PYTHON_COMMANDS.get(method, sys.executable), "-m", "venv", venv_directory], check=True
        )
        if method in _SHARING_METHODS:
            site_directory = next(venv_directory.glob("lib/*/site-packages"))
            (site_directory / "project.pth").write_text(
                f"{distribution('torch').locate_file('')}\n"
            )
        for arguments in _PIP_ARGUMENTS[method]:
            subprocess.run([python, "-m", "pip", "install", "-q", *arguments], check=True)
        marker_file.touch()
    return python


def run_method(method: str, counts: sparse.csr_matrix, **options: float) -> RunResult:
    """Impute ``counts`` in a new process."""
    # The OpenBLAS in NumPy 1 crashes DeepImpute on some newer processors without this.
    extra_environment = {"OPENBLAS_CORETYPE": "Haswell"} if method == "deepimpute" else {}
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "counts.npz")
        output_path = Path(directory, "estimate.npy")
        sparse.save_npz(input_path, counts, compressed=False)
        # -P keeps this directory's modules from shadowing a peer's.
        command = [
            get_interpreter(method),
            "-P",
            _BENCHMARK_DIRECTORY / "run_method.py",
            method,
            input_path,
            output_path,
        ]
        command.append(json.dumps(options))
        start = time.perf_counter()
        process = subprocess.run(
            command, check=False, capture_output=True, text=True, env=os.environ | extra_environment
        )
        process_seconds = time.perf_counter() - start
        if process.returncode:
            msg = f"{method} failed with exit status {process.returncode}.\n{process.stderr}"
            raise RuntimeError(msg)
        return RunResult(
            np.load(output_path),
            **json.loads(process.stdout.splitlines()[-1]),
            process_seconds=process_seconds,
        )


def run_miceforest(
    values: np.ndarray, n_draws: int, n_iterations: int, seed: int
) -> tuple[np.ndarray, float]:
    """Run miceforest in a new process; return the completed tables and the run time."""
    options = json.dumps({"n_draws": n_draws, "n_iterations": n_iterations, "seed": seed})
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "values.npy")
        output_path = Path(directory, "draws.npy")
        np.save(input_path, values)
        command = [
            get_interpreter("miceforest"),
            "-P",
            _BENCHMARK_DIRECTORY / "run_miceforest.py",
            input_path,
            output_path,
            options,
        ]
        output = subprocess.check_output(command, text=True)
        return np.load(output_path), float(output.splitlines()[-1])
