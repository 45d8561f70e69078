"""``scmend compare``."""

from pathlib import Path
from typing import Any

from scmend._cli.inputs import read_counts
from scmend._cli.outputs import check_output
from scmend._utils.atomic import write_atomically
from scmend._utils.errors import Message, Value
from scmend.tl import compare_groups

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def run_compare(source: Path, *, output: Path, force: bool, **options: Any) -> None:
    """Write the table of ``tl.compare_groups``."""
    suffix = Path(output.name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS:
        msg = t"--output must end in .csv or .tsv, and may add .gz; got {Value(output.name)}."
        raise ValueError(Message(msg))
    check_output(output, [source], force=force)
    if (columns := options.get("sample_key")) in (("auto",), ("none",)):
        options["sample_key"] = "auto" if columns == ("auto",) else None
    adata = read_counts(source, options).adata
    table = compare_groups(adata, key_added=None, **options)
    compression = "gzip" if output.suffix == ".gz" else None
    with write_atomically(output) as path:
        table.to_csv(path, sep=_SEPARATORS[suffix], index=False, compression=compression)
