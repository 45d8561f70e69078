"""Sphinx's settings, for ``make docs``."""

import os
from pathlib import Path

import scanpy as sc

from benchmarks.datasets import DATA_DIRECTORY


def prepare_tutorial_data() -> bool:
    """Provide pbmc3k to the tutorial's kernel, and return whether it is available.

    scanpy verifies its download's checksum, so the local copy cannot go in its data directory.
    A failed download raises an error if ``CI`` is set.
    """
    path = DATA_DIRECTORY / "pbmc3k.h5ad"
    if not path.is_file():
        sc.settings.datasetdir = Path(__file__).parents[1] / "build" / "data"
        try:
            sc.datasets.pbmc3k()
        except ExceptionGroup:
            if os.environ.get("CI"):
                raise
            print(f"The tutorial is not run: the download failed, and {path} does not exist.")
            return False
        path = sc.settings.datasetdir / "pbmc3k_raw.h5ad"
    os.environ["SCMEND_TUTORIAL_DATA"] = str(path.resolve())
    return True


project = "scmend"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
autodoc_typehints = "none"
napoleon_use_rtype = False
nb_execution_mode = "force" if prepare_tutorial_data() else "off"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_merge_streams = True
# myst-nb would show each update of a progress bar on its own line.
os.environ["TQDM_MININTERVAL"] = str(nb_execution_timeout)
nb_output_stderr = "remove"
