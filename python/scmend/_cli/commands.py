"""The commands and their options.

Each option has the name of the Python parameter that it sets, and is passed on only if it is given,
so the Python defaults apply. A test compares the defaults in the help text with the signatures.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from scmend._utils.garbage_collection import pause_garbage_collection

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _combine_options(*decorators: _Decorator) -> _Decorator:
    """Combine click decorators into one, keeping their order in the help text."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _create_output_option(suffixes: str, *, required: bool = True) -> _Decorator:
    path_type = click.Path(path_type=Path)
    help_text = f"The output file: {suffixes}."
    return click.option("-o", "--output", type=path_type, required=required, help=help_text)


_MATRIX_SUFFIXES = ".h5ad, .zarr, .csv or .tsv; text may add .gz"
_input_argument = click.argument(
    "source", metavar="INPUT", type=click.Path(exists=True, path_type=Path)
)
_count_file_options = _combine_options(
    _input_argument,
    click.option(
        "--cell-axis",
        type=click.Choice(["rows", "columns"]),
        help="The axis of a table that holds the cells. Required unless the labels identify it.",
    ),
    click.option("--genome", help="The genome to read from a 10x .h5 file."),
    click.option("--layer", help="The layer or assay of counts. Default: X, 'counts' or raw."),
    click.option(
        "--no-check-counts",
        "check_counts",
        flag_value=False,
        default=True,
        help="Accept values that look normalized.",
    ),
)
_input_options = _combine_options(
    _count_file_options,
    click.option(
        "--batch-key",
        multiple=True,
        help="A column of sample labels. Differences between samples are preserved. Repeatable. "
        "Default: auto, the columns with names such as sample or donor; none uses no groups.",
    ),
)
_method_options = _combine_options(
    click.option("--method", help="thinning or deepimpute. Default: thinning."),
    click.option(
        "--dropout",
        type=click.Choice(["auto", "yes", "no"]),
        help="thinning: correct zero inflation. Default: auto.",
    ),
)
_deepimpute_options = _combine_options(
    click.option("--limit", metavar="N|auto", help="deepimpute: the number of genes to impute."),
    click.option(
        "--minVMR",
        "minVMR",
        type=float,
        help="deepimpute: or their minimum variance-to-mean ratio.",
    ),
    click.option(
        "--subset",
        "cell_subset",
        type=float,
        help="deepimpute: the fraction or number of training cells.",
    ),
    click.option("--learning-rate", type=float, help="deepimpute: the learning rate of Adam."),
    click.option("--batch-size", type=int, help="deepimpute: cells per training step."),
    click.option("--max-epochs", type=int, help="deepimpute: the maximum number of epochs."),
    click.option("--hidden-neurons", type=int, help="deepimpute: the hidden layer's width."),
    click.option("--dropout-rate", type=float, help="deepimpute: the hidden dropout rate."),
    click.option(
        "--output-neurons", "sub_outputdim", type=int, help="deepimpute: genes per sub-network."
    ),
    click.option("--n_pred", type=int, help="deepimpute: the number of candidate predictors."),
    click.option("--policy", help="deepimpute: restore (the default) or max."),
)
_threads_option = click.option(
    "--threads", "--cores", "n_jobs", type=int, help="Default: all cores."
)
_common_options = _combine_options(
    click.option("--seed", "rng", type=click.IntRange(0), help="The random seed. Default: 0."),
    click.option("--force", is_flag=True, help="Replace the output if it exists."),
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
)


@contextmanager
def _enter_command(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the provided ``options`` as Python values, with error handling active."""
    from scmend._cli.error_handling import handle_cli_errors
    from scmend._cli.interface import create_interface

    provided = {name: value for name, value in options.items() if value not in (None, ())}
    interface = create_interface(click.get_current_context().command)
    with handle_cli_errors(interface, quiet=provided.pop("quiet"), output=provided.get("output")):
        yield provided


@contextmanager
def _freeze_imports() -> Iterator[None]:
    """Exempt the objects of the first imports from garbage collection.

    They live as long as the process. Traversing them, also at exit, takes a tenth of a short run.
    """
    with pause_garbage_collection():
        yield
        if not gc.get_freeze_count():
            gc.freeze()


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="scmend", message="scmend %(version)s")
def commands() -> None:
    """Recover the expression behind single-cell RNA counts.

    \b
    Examples:
      scmend simulate -o counts.h5ad
      scmend evaluate counts.h5ad -o report.html
      scmend impute counts.h5ad -o imputed.h5ad
    """  # noqa: D301 (click's marker for text that is not rewrapped)


@commands.command()
@_create_output_option(_MATRIX_SUFFIXES, required=False)
@_input_options
@_method_options
@click.option("--estimate", help="posterior (the default), smooth or draw.")
@click.option("--scale", help="counts or log1p. Default: counts.")
@click.option(
    "--target-sum",
    type=float,
    help="The library size for log1p. Default: X's size factors, or else the median.",
)
@click.option("--genes", metavar="A,B,...", help="Write only these. All genes inform the fit.")
@click.option("--key-added", help="The new layer of an h5ad or zarr output. Default: imputed.")
@click.option("--compact", is_flag=True, help="Store the model instead of that layer.")
@click.option(
    "--model",
    type=click.Path(exists=True, path_type=Path),
    help="A saved model, to use instead of fitting.",
)
@click.option("--device", help="cpu or cuda.")
@_threads_option
@_common_options
@_deepimpute_options
def impute(**options: Any) -> None:
    """Impute a file of raw counts.

    INPUT is an h5ad, h5mu, zarr, loom, .rds or 10x .h5 file, a Matrix Market file or its directory,
    or a CSV or TSV table. An h5ad or zarr output keeps the counts and all annotations, and
    gains the layer "imputed". A text output has only the values, in the orientation of the
    input table, or else with cells in rows.

    \b
    Examples:
      scmend impute filtered_feature_bc_matrix -o imputed.h5ad
      scmend impute atlas.h5ad -o markers.csv --batch-key donor --genes CD3E,MS4A1
      scmend impute counts.tsv.gz -o imputed.tsv.gz --cell-axis columns --scale log1p
      scmend impute counts.csv -o imputed.csv --method deepimpute --limit 2000
    """  # noqa: D301
    with _enter_command(options) as arguments:
        with _freeze_imports():
            from scmend._cli.impute import run_impute
        run_impute(**arguments)


@commands.command()
@_create_output_option(".html")
@_input_options
@_method_options
@click.option("--compare", multiple=True, help="Another method to score. Repeatable.")
@click.option("--label-key", help="A column of known cell types.")
@click.option("--genes", metavar="A,B,...", help="The genes to show.")
@click.option("--max-cells", type=int, help="Larger inputs are subsampled. Default: 5000.")
@_threads_option
@_common_options
def evaluate(**options: Any) -> None:
    """Report whether imputation helps a file of counts.

    It writes one page that opens with a verdict, and prints the scores as TSV. INPUT is as for
    impute.

    \b
    Example:
      scmend evaluate counts.h5ad -o report.html --label-key cell_type > scores.tsv
    """  # noqa: D301
    with _enter_command(options) as arguments:
        with _freeze_imports():
            from scmend._cli.evaluate import run_evaluate
        run_evaluate(**arguments)


@commands.command()
@_create_output_option(".csv or .tsv, which may add .gz")
@_count_file_options
@click.option("--groupby", required=True, help="The column of groups.")
@click.option("--groups", multiple=True, help="A group to test. Repeatable. Default: all.")
@click.option("--reference", help="The group to compare with. Default: rest.")
@click.option(
    "--sample-key",
    multiple=True,
    help="A column of sample labels. Repeatable. Default: auto, the columns with names such as "
    "sample or donor; none makes cells the units.",
)
@click.option("--within", help="A column, such as the cell type. Each level is tested separately.")
@click.option("--covariates", multiple=True, help="A column to adjust for. Repeatable.")
@_threads_option
@_common_options
def compare(**options: Any) -> None:
    """Test for differential expression between groups of cells.

    It tests the counts, and writes a row for each comparison and gene. INPUT is as for impute, and
    must have cell annotations.

    \b
    Example:
      scmend compare counts.h5ad -o genes.csv --groupby condition --reference control
    """  # noqa: D301
    with _enter_command(options) as arguments:
        with _freeze_imports():
            from scmend._cli.compare import run_compare
        run_compare(**arguments)


@commands.command()
@_input_argument
@_create_output_option(".csv or .tsv, which may add .gz; or .h5ad, like the input")
@click.option(
    "--method", help="midas, iterative, bilstm, brits or conv_autoencoder. Default: midas."
)
@click.option("--draws", "n_draws", type=int, help="midas: the number of multiple imputations.")
@click.option(
    "--kind",
    "kinds",
    metavar="COLUMN=KIND",
    multiple=True,
    help="continuous, ordinal, categorical or ignore. Repeatable.",
)
@click.option("--time", help="The time column of a series. By default it is detected.")
@click.option("--period", type=int, help="The period of a series, in rows. By default, one day.")
@click.option(
    "--missing",
    multiple=True,
    help="A missing value marker, instead of NA, NaN and the like. Repeatable.",
)
@click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    help="The decimal mark. By default it is detected between semicolons, and else a point.",
)
@click.option("--layer", help="The layer of an h5ad file. Default: X.")
@click.option("--key-added", help="The new layer of an h5ad file. Default: filled.")
@_threads_option
@_common_options
def fill(**options: Any) -> None:
    """Fill the missing values of a table or a time series.

    INPUT is a CSV or TSV table with a header, or an h5ad file, which gains the layer "filled". A
    zero is observed, and observed entries are written unchanged. Draws are concatenated, and
    numbered in a first column. Each column's error on held-out values is printed as TSV.

    \b
    Examples:
      scmend fill survey.csv -o filled.csv --draws 20 --kind site=categorical
      scmend fill temperature.csv -o filled.csv --method bilstm > errors.tsv
    """  # noqa: D301
    with _enter_command(options) as arguments:
        with _freeze_imports():
            from scmend._cli.fill import run_fill
        run_fill(**arguments)


@commands.command()
@_create_output_option(_MATRIX_SUFFIXES)
@click.option("--cells", "n_cells", type=int, help="The number of cells. Default: 2000.")
@click.option("--genes", "n_genes", type=int, help="The number of genes. Default: 4000.")
@click.option("--depth", type=float, help="The median library size. Default: 59874.")
@click.option("--dropout", is_flag=True, help="Add zero inflation.")
@_common_options
def simulate(**options: Any) -> None:
    """Simulate five groups of cells, by the Splat model.

    An h5ad or zarr output has the truth in its layers. A text output has cells in rows.

    \b
    Example:
      scmend simulate -o counts.h5ad --cells 1000 --depth 5000
    """  # noqa: D301
    with _enter_command(options) as arguments:
        with _freeze_imports():
            from scmend._cli.simulate import run_simulate
        run_simulate(**arguments)


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. A user error prints one line, without click's usage text."""
    try:
        raise SystemExit(commands.main(arguments, "scmend", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        raise SystemExit(error.exit_code) from None
    except click.ClickException as error:
        click.echo(f"scmend: error: {' '.join(error.format_message().splitlines())}", err=True)
        raise SystemExit(error.exit_code) from None
    except click.Abort:
        click.echo("scmend: interrupted; nothing was written.", err=True)
        raise SystemExit(130) from None
