"""``scmend fill``."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from scmend import _io
from scmend._cli.outputs import check_output
from scmend._io.writing import write_anndata
from scmend._missing import SERIES_METHODS, fill_table, is_identifier
from scmend._utils.errors import Message, Value
from scmend.pp import fill_missing


def run_fill(
    source: Path, *, output: Path, force: bool, kinds: Sequence[str] = (), **options: Any
) -> None:
    """Write the completed table, and print the error report as TSV."""
    file_format = _io.get_file_format(source)
    if file_format not in ("text", "h5ad") or _io.get_file_format(output) != file_format:
        msg = t"{source} and {output} must both be CSV or TSV tables, or both be h5ad files."
        raise ValueError(Message(msg))
    check_output(output, [source], force=force)
    fill_file = _fill_h5ad if file_format == "h5ad" else _fill_text
    report = fill_file(source, output, kinds=_parse_kinds(kinds), **options)
    report.index = _io.escape_formulas(report.index)
    report.to_csv(sys.stdout, sep="\t", index_label="column", float_format="%.4g")


def _parse_kinds(pairs: Sequence[str]) -> dict[str, str]:
    kinds = {}
    for pair in pairs:
        column, separator, kind = pair.rpartition("=")
        if not separator:
            raise ValueError(Message(t"--kind must have the form COLUMN=KIND; got {Value(pair)}."))
        kinds[column] = kind
    return kinds


def _fill_h5ad(source: Path, output: Path, **options: Any) -> pd.DataFrame:
    if options.keys() & {"missing", "decimal"}:
        msg = "--missing and --decimal apply to text tables. In an h5ad file, NaN is missing."
        raise ValueError(Message(msg))
    adata = _io.read_with_error_context(source, "h5ad", partial(_io.read_h5ad, in_memory=True))
    _, report = fill_missing(adata, **options, return_report=True)
    write_anndata(output, adata)
    return report


def _fill_text(source: Path, output: Path, kinds: dict[str, str], **options: Any) -> pd.DataFrame:
    if options.keys() & {"layer", "key_added"}:
        raise ValueError(Message("--layer and --key-added apply only to h5ad files."))

    def is_text_column(name: str) -> bool:
        return kinds[name] in ("categorical", "ignore") if name in kinds else is_identifier(name)

    read_table = partial(
        _io.read_mixed_table,
        is_text=is_text_column,
        keep_empty_rows=options.get("method") in SERIES_METHODS,
        **{name: options.pop(name) for name in ("missing", "decimal") if name in options},
    )
    table = _io.read_with_error_context(source, "a table", read_table)
    draws, is_missing, report = fill_table(table.values, kinds=kinds, **options)
    _io.write_mixed_table(output, table, draws, is_missing, add_draw_column="n_draws" in options)
    return report
