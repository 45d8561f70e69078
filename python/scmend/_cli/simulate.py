"""``scmend simulate``."""

from pathlib import Path
from typing import Any

from scmend import _io, _simulate
from scmend._cli.outputs import check_output, get_output_format
from scmend._io.writing import write_anndata
from scmend._utils.errors import Message, Shape
from scmend._utils.logging import logger


def run_simulate(*, output: Path, force: bool, **options: Any) -> None:
    """Write simulated counts."""
    file_format = get_output_format(output)
    check_output(output, [], force=force)
    adata = _simulate.simulate(**options)
    if file_format == "text":
        _io.write_table(
            output, lambda rows: adata.X[rows].toarray(), adata.obs_names, adata.var_names, ""
        )
    else:
        write_anndata(output, adata)
    logger.info(Message(t"wrote {Shape(adata.shape)} to {output}."))
