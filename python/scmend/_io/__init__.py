"""Read and write h5ad, h5mu, zarr, 10x, loom, Matrix Market and delimited text files."""

from scmend._io.count_tables import read_table
from scmend._io.formats import LoadedFile, get_file_format, read_count_file, read_with_error_context
from scmend._io.matrix_layouts import is_label_file_name
from scmend._io.mixed_tables import read_mixed_table, write_mixed_table
from scmend._io.stores import read_h5ad
from scmend._io.text import escape_formulas
from scmend._io.text_writing import write_table

__all__ = [
    "LoadedFile",
    "escape_formulas",
    "get_file_format",
    "is_label_file_name",
    "read_count_file",
    "read_h5ad",
    "read_mixed_table",
    "read_table",
    "read_with_error_context",
    "write_mixed_table",
    "write_table",
]
