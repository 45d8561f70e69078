"""``scmend impute``."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scmend import _anndata, _io
from scmend._cli.inputs import convert_options, read_counts
from scmend._cli.outputs import check_output, get_output_format
from scmend._io.writing import write
from scmend._matrix import ImputedMatrix, check_scale
from scmend._models import split_options, validate_options
from scmend._models.aliases import DEEPIMPUTE_OUTPUT_NAME, translate_deepimpute_flags
from scmend._utils.errors import Message
from scmend._utils.types import IntArray

_FIT_FLAGS = ("method", "model", "estimate", "check_counts", "device", "n_jobs", "rng")
_READER_FLAGS = ("cell_axis", "genome")
_LAYER_FLAGS = ("layer", "batch_key", "scale", "target_sum")


def run_impute(
    source: Path,
    *,
    output: Path | None = None,
    force: bool,
    compact: bool,
    key_added: str | None = None,
    **flags: Any,
) -> None:
    """Read the counts in ``source``, fit them, and stream the imputed values to ``output``."""
    if output is None and flags.get("method") != "deepimpute":
        raise ValueError(Message("Name the output, such as -o imputed.h5ad."))
    output = output or Path(DEEPIMPUTE_OUTPUT_NAME)
    is_text = get_output_format(output) == "text"
    check_output(output, [source, flags.get("model")], force=force)
    if is_text and (compact or key_added is not None):
        raise ValueError(Message("--compact and --key-added only apply to an h5ad or zarr output."))
    flags = translate_deepimpute_flags(convert_options(flags))
    genes = flags.pop("genes", None)
    # Invalid flags raise before a large file is read.
    fit_flags = {
        name: value for name, value in flags.items() if name not in _READER_FLAGS + _LAYER_FLAGS
    }
    options = validate_options(**split_options(fit_flags, _FIT_FLAGS))
    check_scale(flags.get("scale", "counts"), flags.get("target_sum"))

    cell_axis = flags.get("cell_axis")
    loaded = read_counts(source, flags)
    adata = loaded.adata
    if cell_axis and not (loaded.cell_axis or is_text):
        msg = t"--cell-axis only applies to text tables; the format of {source} defines the axes."
        raise ValueError(Message(msg))
    columns = np.arange(adata.n_vars) if genes is None else _anndata.get_gene_indices(adata, genes)
    key = "imputed" if key_added is None else key_added
    if not is_text:
        _anndata.check_key(adata, "impute", key, flags.get("layer"))
    layer_options = {name: flags[name] for name in _LAYER_FLAGS if name in flags}
    layer, imputation = _anndata.impute_layer(adata, options, **layer_options)

    if is_text:
        cells_in_rows = (loaded.cell_axis or cell_axis) != "columns"
        _write_text(
            output, loaded, imputation.matrix, columns, options.n_jobs, cells_in_rows=cells_in_rows
        )
        target = str(output)
    else:
        values = imputation.compute_values("lazy")
        _anndata.store_imputation(adata, imputation, values, key=key, layer=layer, compact=True)
        write(output, adata, key=key, genes=genes, compact=compact, n_jobs=options.n_jobs)
        target = f"the {'compact form' if compact else 'layer'} {key!r} of {output}"
    if genes is not None:
        imputation = replace(imputation, mask=np.isin(np.arange(adata.n_vars), columns))
    imputation.log_summary(_anndata.format_layer_name(layer), target)


def _write_text(
    output: Path,
    loaded: _io.LoadedFile,
    matrix: ImputedMatrix,
    genes: IntArray,
    n_jobs: int | None,
    *,
    cells_in_rows: bool,
) -> None:
    """Write the columns ``genes`` of ``matrix`` as a table, with the labels of ``loaded``."""
    cell_names = loaded.adata.obs_names
    gene_names = loaded.adata.var_names[genes]
    compute_block = partial(matrix.compute_block, n_jobs=n_jobs)

    def compute_rows(rows: Any) -> Any:
        return compute_block(rows, genes) if cells_in_rows else compute_block(None, genes[rows]).T

    labels = (cell_names, gene_names) if cells_in_rows else (gene_names, cell_names)
    _io.write_table(output, compute_rows, *labels, loaded.index_label)
