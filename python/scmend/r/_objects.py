"""Convert SummarizedExperiment and Seurat objects to AnnData, and store results in them."""

from os import PathLike
from pathlib import Path
from typing import Any

from anndata import AnnData

from scmend._utils.types import FloatArray

_GENE_FIELDS = ("structured", "differs_by_group", "own_weight", "filled")


def read_rds(path: str | PathLike[str], *, assay: str | None = None) -> AnnData:
    """Read a SingleCellExperiment, a SummarizedExperiment or a Seurat object from an .rds file.

    R must have the package that defines the object's class.

    Parameters
    ----------
    path
        A file that ``saveRDS`` wrote.
    assay
        The assay of counts. ``None`` selects ``"counts"``, or a Seurat object's default assay.

    Returns
    -------
    An AnnData with these fields. Other assays are not read.

    ``X``
        The counts as a CSR matrix of shape (n_cells, n_genes), with split layers joined.
    ``obs``, ``var``
        The atomic columns of the cell and gene metadata.
    ``obsm``
        The reductions, as ``X_pca`` and so on, each of shape (n_cells, n_dimensions).

    Raises
    ------
    ModuleNotFoundError
        If rpy2 is not installed.
    OSError
        If ``path`` cannot be opened.
    ValueError
        If the file holds no supported object, or the object has no such ``assay``.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.r.read_rds("object.rds", assay="RNA")  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    # R reports only "cannot open the connection" for a missing or unreadable file.
    path.open("rb").close()
    from scmend.r._session import call_r  # The import starts R.

    return convert_to_anndata(call_r("read_object", str(path)), assay)[0]


def is_r_object(value: object) -> bool:
    """Return whether ``value`` is an rpy2 object, without importing rpy2."""
    return type(value).__module__.startswith("rpy2.")


def convert_to_anndata(
    container: Any, assay: str | None, key_added: str | None = None
) -> tuple[AnnData, str]:
    """Return the counts and annotations of ``container``, and the name of the counts' assay.

    Raise ``ValueError`` if a result cannot be stored under ``key_added``.
    """
    from scmend.r._session import call_r, convert_from_r

    fields = convert_from_r(call_r("extract_anndata_fields", container, assay, key_added))
    for axis in ("obs", "var"):
        fields[axis].index = fields[f"{axis}_names"] or fields[axis].index.astype(str)
    obsm = {f"X_{name.lower()}": values.T for name, values in fields["reductions"].items()}
    return AnnData(fields["counts"], fields["obs"], fields["var"], obsm=obsm), fields["assay"][0]


def store_in_r_object(container: Any, adata: AnnData, assay: str, key: str) -> Any:
    """Return a copy of ``container`` with the fields that ``pp.impute`` wrote to ``adata``."""
    from rpy2.robjects import RS4

    from scmend.r._session import call_r

    parameters = adata.uns[key]["params"]
    result = {
        "values": adata.layers[key],
        "latent": adata.obsm[f"X_{key}_latent"].T,
        "identifier": adata.obs[f"{key}_model_id"].iloc[0],
        "gene_summary": {name: adata.var[f"{key}_{name}"].to_numpy() for name in _GENE_FIELDS},
        "parameters": parameters,
        "fit": adata.uns[key]["fit"],
        "version": adata.uns[key]["version"],
        "is_log": parameters["scale"] != "counts",
    }
    return RS4(call_r("store_in_container", container, result, assay, key))


def get_r_size_factors(container: Any, assay: str) -> FloatArray | None:
    """Return the size factors (n_cells,) of the normalized values of ``container``, if any."""
    from scmend.r._session import call_r, convert_from_r

    factors = convert_from_r(call_r("get_size_factors", container, assay))
    return None if factors is None else factors.ravel()
