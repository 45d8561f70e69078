"""Stream a matrix to CSV or TSV."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from scmend._io.text import escape_formulas, get_output_delimiter, open_text_output
from scmend._utils.indexing import iter_slices
from scmend._utils.logging import create_progress_bar
from scmend._utils.types import FloatArray

#: The number of values that are computed per block.
_BLOCK_SIZE = 2**24


def write_table(
    path: Path,
    read_rows: Callable[[slice], FloatArray],
    row_names: pd.Index,
    column_names: pd.Index,
    index_label: str,
) -> None:
    """Write the blocks that ``read_rows`` returns, with enough digits to round-trip float32."""
    delimiter = get_output_delimiter(path)
    header = escape_formulas([index_label, *column_names])
    labels = escape_formulas(row_names)
    with (
        open_text_output(path) as file,
        create_progress_bar("writing", len(labels)) as progress_bar,
    ):
        file.buffer.write(_encode_fields(header, delimiter) + b"\n")
        for rows in iter_slices(len(labels), _BLOCK_SIZE // len(column_names)):
            block = np.ascontiguousarray(read_rows(rows), np.float32)
            for label, values in zip(labels[rows], block, strict=True):
                # A JSON array without its brackets: ten times as fast as pandas or NumPy.
                numbers = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
                numbers = numbers.replace(b",", delimiter.encode())
                file.buffer.write(_encode_fields([label, ""], delimiter) + numbers + b"\n")
            progress_bar.update(len(block))


def _encode_fields(fields: list[str], delimiter: str) -> bytes:
    """Return one record, quoted as needed and without a line ending."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerow(fields)
    return buffer.getvalue().removesuffix("\r\n").encode()
