"""Validate a command's output path before any work."""

import os
from collections.abc import Collection
from pathlib import Path

from scmend import _io
from scmend._io.writing import check_replaceable
from scmend._utils.errors import Message, Value


def get_output_format(output: Path) -> str:
    """Return "h5ad", "zarr" or "text", or raise ``ValueError`` for any other output."""
    file_format = _io.get_file_format(output)
    if file_format != "text" and output.suffix not in (".h5ad", ".zarr"):
        msg = t"--output must end in .h5ad, .zarr, .csv or .tsv; got {Value(output.name)}."
        raise ValueError(Message(msg))
    return str(file_format)


def check_output(output: Path, inputs: Collection[Path | None], *, force: bool) -> None:
    """Raise an error if ``output`` would replace an input or an existing file, or is unwritable."""
    target = output.resolve()
    for source in filter(None, inputs):
        if _overlaps_input(target, source.resolve()):
            msg = t"{output} would overwrite the input {source}. Choose another output."
            raise ValueError(Message(msg))
    if output.exists() and not force:
        raise FileExistsError(Message(t"{output} exists. Pass --force to replace it."))
    check_replaceable(output)
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        msg = t"Cannot write {output}: the directory {target.parent} is missing or not writable."
        raise FileNotFoundError(Message(msg))


def _overlaps_input(target: Path, source: Path) -> bool:
    if source.is_relative_to(target) or (target.exists() and target.samefile(source)):
        return True
    file_format = _io.get_file_format(source)
    if file_format == "zarr":
        return target.is_relative_to(source)
    # A new file may be written beside a matrix, unless it is named like one of its label files.
    if file_format == "Matrix Market":
        return target.parent == source.parent and _io.is_label_file_name(target)
    return target.is_relative_to(source) and _io.is_label_file_name(target)
