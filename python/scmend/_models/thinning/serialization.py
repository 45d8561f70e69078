"""The stored form of the parameters. The keys, types and axes here are the file format.

Arrays are stored without padding, so files do not depend on the SIMD width.
"""

from typing import Any, NamedTuple

import numpy as np

from scmend._kernels.glm import CellTerms, GeneTerms
from scmend._kernels.simd import pad_columns
from scmend._models.serialization import ArchiveReader
from scmend._models.thinning.cell_encoder import CellEncoder
from scmend._models.thinning.dropout import DropoutCorrection, DropoutModel, ZeroImputer
from scmend._models.thinning.encoder import Encoder
from scmend._models.thinning.leaves import LeafClassifier
from scmend._models.thinning.parameters import (
    CellParameters,
    Parameters,
    StructuredGenes,
    UnstructuredGenes,
)
from scmend._utils.types import FloatArray, IntArray


class _Field(NamedTuple):
    """How an attribute is stored."""

    key: str
    dtype: type
    axes: str
    minimum: float = -np.inf


_COLUMN_FIELDS = {
    "count_cap": _Field("columns.cap", np.float32, "genes", 0),
    "typical_count": _Field("columns.typical_count", np.float64, "genes", 0),
    "stratum_offsets": _Field("leaves.stratum_offsets", np.int64, "leaves", 0),
}
_UNSTRUCTURED_FIELDS = {
    "rate": _Field("flat.share", np.float64, "genes", 0),
    "dispersion": _Field("flat.dispersion", np.float64, "genes", 0),
    "count_weight": _Field("flat.own_share", np.float64, "genes", 0),
    "raking_factors": _Field("flat.total_factors", np.float64, "genes", 0),
}
_STRUCTURED_FIELDS = {
    "columns": _Field("structured.columns", np.int64, "structured", 0),
    "differs_by_group": _Field("structured.differs_by_group", np.bool_, "structured"),
    "loadings": _Field("structured.loadings", np.float32, "states structured"),
    "is_variable": _Field("structured.is_variable", np.bool_, "leaves structured"),
    "leaf_factors": _Field("structured.leaf_factors", np.float32, "leaves structured", 0),
    "dispersion": _Field("structured.dispersion", np.float32, "structured", 0),
    # The group factors and the raking factors. Only the genes with group effects need a table.
    "shared_factors": _Field("structured.shared_factors", np.float32, "pair structured", 0),
    "stratum_factors": _Field("structured.stratum_factors", np.float32, "pair strata effects", 0),
}
_ENCODER_FIELDS = {
    "columns": _Field("encoder.genes", np.int64, "inputs", -1),
    "target_sum": _Field("encoder.target_depth", np.float64, "", 0),
    "basis": _Field("encoder.basis", np.float32, "inputs components"),
    "feature_mean": _Field("encoder.centre", np.float32, "components+1"),
    "feature_std": _Field("encoder.spread", np.float32, "components+1", 0),
    "hidden_weights": _Field("encoder.hidden_weights", np.float32, "components+1 hidden"),
    "hidden_bias": _Field("encoder.hidden_bias", np.float32, "hidden"),
    "latent_weights": _Field("encoder.state_weights", np.float32, "hidden states"),
    "decoder_weights": _Field("encoder.decoder_weights", np.float32, "states inputs+1"),
    "decoder_bias": _Field("encoder.decoder_bias", np.float32, "inputs+1"),
    "metric": _Field("encoder.metric", np.float32, "states states"),
    "other_coverage": _Field("encoder.rest_present", np.float64, "", 0),
}
_EMBEDDING_FIELDS = {"embedding_mean": _Field("encoder.embedding_mean", np.float32, "states")}
_CLASSIFIER_FIELDS = {
    "count_weights": _Field("leaves.count_weights", np.float32, "inputs leaves"),
    "rates": _Field("leaves.rates", np.float32, "inputs leaves"),
    "bias": _Field("leaves.bias", np.float32, "leaves"),
}
_DROPOUT_FIELDS = {
    "coefficients": _Field("dropout.curve", np.float64, "pair"),
    "dispersion": _Field("dropout.dispersion", np.float64, "genes", 0),
    "keeps_counts": _Field("dropout.keeps_counts", np.bool_, ""),
    "relative_increase": _Field("dropout.rise", np.float64, ""),
}
_ZERO_IMPUTER_FIELDS = {
    "dispersion": _Field("filler.dispersion", np.float64, "genes", 0),
    "rate": _Field("filler.share", np.float64, "genes", 0),
}


def _to_arrays(fields: dict[str, _Field], values: dict[str, Any]) -> dict[str, Any]:
    return {field.key: np.asarray(values[name], field.dtype) for name, field in fields.items()}


def _read_fields(archive: ArchiveReader, fields: dict[str, _Field]) -> dict[str, Any]:
    arrays = {
        name: archive.read_array(key, dtype, *axes.split(), minimum=minimum)
        for name, (key, dtype, axes, minimum) in fields.items()
    }
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}


def encoder_to_arrays(encoder: Encoder) -> dict[str, Any]:
    """Return the encoder's arrays by their keys."""
    return _to_arrays(_ENCODER_FIELDS, vars(encoder))


def parameters_to_arrays(parameters: Parameters) -> dict[str, Any]:
    """Return all parameters by their keys."""
    genes = parameters.structured
    padded = vars(genes) | genes.terms._asdict()
    del padded["terms"]
    structured = {name: array[..., : len(genes.columns)] for name, array in padded.items()}
    tables = structured["group_factors"], structured["raking_factors"]
    structured["shared_factors"] = [table[-1] for table in tables]
    structured["stratum_factors"] = [table[:, genes.differs_by_group] for table in tables]
    cell_encoder = parameters.cell_encoder
    arrays = (
        _to_arrays(_COLUMN_FIELDS, vars(parameters))
        | _to_arrays(_UNSTRUCTURED_FIELDS, vars(parameters.unstructured))
        | _to_arrays(_STRUCTURED_FIELDS, structured)
        | encoder_to_arrays(cell_encoder.encoder)
        | _to_arrays(_EMBEDDING_FIELDS, vars(cell_encoder))
        | _to_arrays(_CLASSIFIER_FIELDS, vars(cell_encoder.classifier))
    )
    if (correction := parameters.dropout_correction) and (imputer := cell_encoder.zero_imputer):
        arrays |= _to_arrays(_DROPOUT_FIELDS, vars(correction) | vars(correction.model))
        arrays |= _to_arrays(_ZERO_IMPUTER_FIELDS, vars(imputer) | vars(imputer.model))
    return arrays


def parameters_from_arrays(archive: ArchiveReader, n_groups: int) -> Parameters:
    """Return the parameters, after checking every shape and index that the kernels rely on."""
    sizes = archive.sizes
    sizes["pair"] = 2
    encoder = Encoder(**_read_fields(archive, _ENCODER_FIELDS))
    classifier = LeafClassifier(**_read_fields(archive, _CLASSIFIER_FIELDS))
    is_consistent = all(sizes[axis] + 1 == sizes[f"{axis}+1"] for axis in ("inputs", "components"))
    archive.require(is_consistent, "the shapes of the encoder's layers are inconsistent")
    _check_columns(archive, encoder.columns)
    structured = _read_structured_genes(archive)
    columns = _read_fields(archive, _COLUMN_FIELDS)
    has_strata = (columns["stratum_offsets"] < sizes["strata"] - n_groups).all()
    archive.require(sizes["leaves"] > 0 and has_strata, "its leaves and strata are inconsistent")

    correction = None
    imputer = None
    if _DROPOUT_FIELDS["coefficients"].key in archive:
        fields = _read_fields(archive, _DROPOUT_FIELDS)
        model = DropoutModel(fields.pop("coefficients"), fields.pop("dispersion"))
        correction = DropoutCorrection(model, **fields)
        fields = _read_fields(archive, _ZERO_IMPUTER_FIELDS)
        imputer = ZeroImputer(
            DropoutModel(model.coefficients, fields["dispersion"]), fields["rate"]
        )
    embedding = _read_fields(archive, _EMBEDDING_FIELDS)
    return Parameters(
        cell_encoder=CellEncoder(encoder, classifier, zero_imputer=imputer, **embedding),
        structured=structured,
        unstructured=UnstructuredGenes(**_read_fields(archive, _UNSTRUCTURED_FIELDS)),
        dropout_correction=correction,
        **columns,
    )


def _read_structured_genes(archive: ArchiveReader) -> StructuredGenes:
    fields = _read_fields(archive, _STRUCTURED_FIELDS)
    _check_columns(archive, fields["columns"])
    differs_by_group = fields["differs_by_group"]
    archive.require(
        differs_by_group.sum() == archive.sizes["effects"], "its group effects are inconsistent"
    )

    def expand(index: int) -> FloatArray:
        table = np.tile(fields["shared_factors"][index], (archive.sizes["strata"], 1))
        table[:, differs_by_group] = fields["stratum_factors"][index]
        return pad_columns(table)

    leaf_terms = (pad_columns(fields[name]) for name in ("loadings", "is_variable", "leaf_factors"))
    return StructuredGenes(
        columns=fields["columns"],
        differs_by_group=differs_by_group,
        terms=GeneTerms(*leaf_terms, group_factors=expand(0)),  # type: ignore[misc]
        dispersion=pad_columns(fields["dispersion"]),
        raking_factors=expand(1),
    )


def _check_columns(archive: ArchiveReader, columns: IntArray) -> None:
    columns = columns[columns >= 0]
    is_valid = (columns < archive.sizes["genes"]).all() and len(set(columns)) == len(columns)
    archive.require(bool(is_valid), "it has a column index that is repeated or out of range")


def get_cell_fields(parameters: Parameters) -> list[tuple[Any, ...]]:
    """Return the fields of one cell's record."""
    return [
        ("states", "<f4", (len(parameters.structured.terms.loadings),)),
        ("exposure", "<f4"),
        ("cluster", "<i4"),
        ("group", "<i4"),
        ("depth", "<f8"),
        ("posterior_factors", "<f8", (2,)),
        ("smooth_factors", "<f8", (2,)),
    ]


def cells_to_arrays(cells: CellParameters) -> dict[str, Any]:
    """Return the cell parameters by the names of their fields."""
    return {
        "states": cells.terms.latent,
        "exposure": cells.terms.exposure,
        "cluster": cells.terms.leaf,
        "group": cells.terms.stratum,
        "depth": cells.terms.library_size,
        "smooth_factors": cells.row_factors[:, 0],
        "posterior_factors": cells.row_factors[:, 1],
    }


def cells_from_arrays(archive: ArchiveReader, parameters: Parameters) -> CellParameters:
    """Return the cell parameters, after checking that their leaves and strata exist."""
    genes = parameters.structured.terms

    def read_labels(key: str, table: FloatArray) -> IntArray:
        labels = archive.read_array(key, np.int32, "cells", minimum=0, upper_bound=len(table))
        return labels.astype(np.int64)

    terms = CellTerms(
        latent=archive.read_array("states", np.float32, "cells", "states"),
        exposure=archive.read_array("exposure", np.float32, "cells", minimum=0),
        library_size=archive.read_array("depth", np.float64, "cells", minimum=0),
        leaf=read_labels("cluster", genes.leaf_factors),
        stratum=read_labels("group", genes.group_factors),
    )
    row_factors = [
        archive.read_array(key, np.float64, "cells", "pair", minimum=0)
        for key in ("smooth_factors", "posterior_factors")
    ]
    return CellParameters(terms, np.stack(row_factors, 1))
