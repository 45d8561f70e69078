"""Read a command's input file, and convert its options to Python values."""

import logging
from pathlib import Path
from typing import Any

from anndata import AnnData

from scmend import _anndata, _io
from scmend._cli.interface import DROPOUT_VALUES
from scmend._utils.errors import Message, Shape
from scmend._utils.logging import logger


def read_counts(source: Path, options: dict[str, Any]) -> _io.LoadedFile:
    """Read ``source``, and log what was read.

    The reader's options are removed from ``options``, and "layer" is set if the counts are in raw.
    """
    check_counts = options.get("check_counts", True)
    is_rds = _io.get_file_format(source) == "rds"
    loaded = _io.read_count_file(
        source,
        cell_axis=options.pop("cell_axis", None),
        # DeepImpute's own command assumes rows, and its command lines must keep working.
        default_cell_axis="rows" if options.get("method") == "deepimpute" else None,
        genome=options.pop("genome", None),
        assay=options.pop("layer", None) if is_rds else None,
        check_counts=check_counts,
    )
    adata = loaded.adata
    if 0 in adata.shape:
        raise ValueError(Message(t"{source} is empty: it holds {Shape(adata.shape)}."))
    if "layer" not in options and check_counts and _anndata.are_counts_only_in_raw(adata):
        logger.info(Message("reading raw, the only matrix that holds counts."))
        options["layer"] = "raw"
    if options.get("layer") == "raw" and "raw" not in adata.layers and adata.raw is not None:
        adata = _add_raw_layer(adata)
    orientation = f", with cells in {loaded.cell_axis}" if loaded.cell_axis else ""
    msg = (
        t"read {adata.n_obs:,} cells ({adata.obs_names[0]!r}, ...) x {adata.n_vars:,} genes "
        t"({adata.var_names[0]!r}, ...) from {source}{orientation}."
    )
    # As a warning, a table's orientation is shown even with --quiet.
    logger.log(logging.WARNING if loaded.cell_axis else logging.INFO, Message(msg))
    return loaded._replace(adata=adata)


def _add_raw_layer(adata: AnnData) -> AnnData:
    raw = adata.raw
    if not raw.var_names.equals(adata.var_names):
        msg = "raw has other genes, so the output has its genes, and not X or the layers."
        logger.warning(Message(msg))
        mappings = {name: dict(getattr(adata, name)) for name in ("uns", "obsm", "obsp")}
        adata = AnnData(obs=adata.obs, var=raw.var, varm=dict(raw.varm), **mappings)
    adata.layers["raw"] = raw.X
    return adata


def convert_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return ``options`` with the values that Python spells differently converted."""
    options = dict(options)
    if "dropout" in options:
        options["dropout"] = DROPOUT_VALUES[options["dropout"]]
    if (columns := tuple(options.get("batch_key", ()))) in (("auto",), ("none",)):
        options["batch_key"] = "auto" if columns == ("auto",) else None
    if "genes" in options:
        options["genes"] = [name.strip() for name in options["genes"].split(",")]
    return options
