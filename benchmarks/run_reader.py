"""Time one reader of a CSV table: ``run_reader.py READER PATH DTYPE CELL_AXIS``.

It prints the seconds, the peak memory in bytes and the sum of the values, as JSON. Imports are
not timed. The third-party readers are given the column types, and return their own dense tables.
"""

import gzip
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

#: pyarrow has a cost for each column in each block, so its default of 1 MB is far slower.
_ARROW_BLOCK_BYTES = 2**27


class _Table(NamedTuple):
    path: Path
    count_names: list[str]
    dtype: str
    cell_axis: str


#: A function that reads the table, and one that sums its result.
type _Reader = tuple[Callable[[], Any], Callable[[Any], float]]


def _load_scmend(table: _Table) -> _Reader:
    from scmend import _io

    return (
        lambda: _io.read_count_file(table.path, cell_axis=table.cell_axis),
        lambda loaded: loaded.adata.X.data.sum(dtype=float),
    )


def _load_pandas(table: _Table) -> _Reader:
    import pandas as pd

    dtypes = dict.fromkeys(table.count_names, table.dtype)
    return (
        lambda: pd.read_csv(table.path, index_col=0, dtype=dtypes, na_filter=False),
        lambda frame: sum(column.to_numpy().sum(dtype=float) for _, column in frame.items()),
    )


def _load_pyarrow(table: _Table) -> _Reader:
    from pyarrow import compute, csv

    read_options = csv.ReadOptions(block_size=_ARROW_BLOCK_BYTES)
    dtypes = dict.fromkeys(table.count_names, table.dtype)
    convert_options = csv.ConvertOptions(column_types=dtypes, null_values=[])
    return (
        lambda: csv.read_csv(table.path, read_options, convert_options=convert_options),
        lambda frame: sum(compute.sum(column).as_py() for column in frame.columns[1:]),
    )


def _load_polars(table: _Table) -> _Reader:
    import polars as pl

    schema = {"name": pl.String} | dict.fromkeys(
        table.count_names, getattr(pl, table.dtype.title())
    )
    return (
        lambda: pl.read_csv(table.path, schema=schema),
        lambda frame: sum(column.cast(pl.Float64).sum() for column in frame.get_columns()[1:]),
    )


LOADERS = {
    "scmend": _load_scmend,
    "pandas": _load_pandas,
    "pyarrow": _load_pyarrow,
    "polars": _load_polars,
}


def main(reader: str, path: str, dtype: str, cell_axis: str) -> None:
    """Read the table at ``path``, and print the measurements."""
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as file:
        count_names = file.readline().rstrip().split(",")[1:]
    read_table, sum_values = LOADERS[reader](_Table(Path(path), count_names, dtype, cell_axis))
    start = time.perf_counter()
    result = read_table()
    seconds = time.perf_counter() - start
    # Unlike ru_maxrss, this excludes the parent's peak.
    peak_kb = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps([seconds, 1024 * int(peak_kb), float(sum_values(result))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
