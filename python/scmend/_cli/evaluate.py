"""``scmend evaluate``."""

from pathlib import Path
from typing import Any

import click

from scmend._cli.inputs import convert_options, read_counts
from scmend._cli.outputs import check_output
from scmend._report import report


def run_evaluate(
    source: Path, *, output: Path, force: bool, compare: tuple[str, ...] = (), **options: Any
) -> None:
    """Write the report, and print its scores as TSV."""
    check_output(output, [source], force=force)
    options = convert_options(options)
    adata = read_counts(source, options).adata
    table = report(adata, output, others={name: name for name in compare}, **options)
    click.echo(table.to_csv(sep="\t", float_format="%.4g", lineterminator="\n"), nl=False)
