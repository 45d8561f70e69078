"""The compact form: a result without its counts, as bytes that can be subset by cell and gene."""

import io
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scmend._matrix import ColumnFingerprints, CountMatrix, Fingerprint, RowFingerprints
from scmend._models.identity import SEPARATE_IMPUTATION_REMEDY
from scmend._models.registry import read_model
from scmend._models.result import Result
from scmend._models.serialization import ArchiveReader
from scmend._utils.context import open_context
from scmend._utils.errors import Message

# The field names and types below are the stored format.
#: Checksums of the model and of the counts identify the result that a record comes from.
_CHECKSUM_FIELDS = [("model", "<u4"), ("counts", "<u4")]
_CELL_FIELDS = [
    *_CHECKSUM_FIELDS,
    ("n_cells", "<i8"),
    ("total", "<f8"),
    ("position", "<i8"),
    ("hash", "<i8"),
    ("witness_gene", "<i4"),
    ("witness_count", "<f4"),
]
_GENE_FIELDS = [*_CHECKSUM_FIELDS, ("position", "<i8"), ("hash", "<i8"), ("n_fractional", "<i8")]
_MIXED_RESULTS_MESSAGE = Message(
    t"The stored cells, genes and model come from different results, as after concatenating "
    t"objects that were imputed separately, or with different genes or seeds. "
    t"{SEPARATE_IMPUTATION_REMEDY}"
)


class CompactResult(NamedTuple):
    """A serialized model, and one record per cell and per gene, in the model's format version."""

    model: NDArray[np.uint8]
    cells: NDArray[np.uint8]
    genes: NDArray[np.uint8]

    @classmethod
    def from_result(cls, result: Result) -> CompactResult:
        """Serialize a result that is not a subset."""
        codec = result.model.codec
        model_bytes = result.model.to_bytes()
        rows, columns = result.fingerprint
        checksums = {"model": zlib.crc32(model_bytes), "counts": zlib.crc32(rows.hashes.tobytes())}
        cell_values = {
            **checksums,
            "n_cells": len(result.library_size),
            "total": result.library_size,
            "position": rows.indices,
            "hash": rows.hashes,
            "witness_gene": rows.sampled_gene,
            "witness_count": rows.sampled_count,
            **codec.cells_to_arrays(result.cell_parameters),
        }
        gene_values = {
            **checksums,
            "position": columns.indices,
            "hash": columns.hashes,
            "n_fractional": columns.n_fractional,
        }
        cell_fields = _CELL_FIELDS + codec.get_cell_fields(result.model)
        return cls(
            np.frombuffer(model_bytes, np.uint8).copy(),
            _pack_records(cell_values, cell_fields, len(rows.indices)),
            _pack_records(gene_values, _GENE_FIELDS, len(columns.indices)),
        )

    def to_result(self, counts: CountMatrix, n_jobs: int | None = None) -> Result:
        """Restore the result. Reading ``counts`` that differ raises ``ChangedCountsError``."""
        model_bytes = np.asarray(self.model, np.uint8).tobytes()
        model = read_model(io.BytesIO(model_bytes))
        cell_values = _unpack_records(self.cells, _CELL_FIELDS + model.codec.get_cell_fields(model))
        gene_values = _unpack_records(self.genes, _GENE_FIELDS)
        model_checksums = np.concatenate([cell_values["model"], gene_values["model"]])
        if (model_checksums != zlib.crc32(model_bytes)).any() or np.ptp(gene_values["counts"]):
            raise ValueError(_MIXED_RESULTS_MESSAGE)
        cells = ArchiveReader({}, cell_values)
        genes = ArchiveReader({}, gene_values)
        cells.sizes["cells"], genes.sizes["genes"] = counts.shape
        n_cells = int(cells.read_array("n_cells", np.int64, "cells").max())
        n_genes = len(model.is_gene)
        fingerprint = Fingerprint(
            RowFingerprints(
                cells.read_array("position", np.int64, "cells", minimum=0, upper_bound=n_cells),
                cells.read_array("hash", np.int64, "cells"),
                cells.read_array(
                    "witness_gene", np.int32, "cells", minimum=-1, upper_bound=n_genes
                ),
                cells.read_array("witness_count", np.float32, "cells"),
            ),
            ColumnFingerprints(
                genes.read_array("position", np.int64, "genes", minimum=0, upper_bound=n_genes),
                genes.read_array("hash", np.int64, "genes"),
                genes.read_array("n_fractional", np.int64, "genes"),
            ),
        )
        # If the model was applied to several parts, the column hashes cover none of these rows.
        is_one_part = (cell_values["counts"] == gene_values["counts"][0]).all()
        hashed_shape = n_cells if is_one_part else 0, n_genes
        with open_context("checking the counts", n_jobs=n_jobs) as context:
            counts = counts.attach_fingerprint(fingerprint, hashed_shape, context)
        library_size = cells.read_array("total", np.float64, "cells", minimum=0)
        cell_parameters = model.codec.cells_from_arrays(model, cells)
        return Result(model, counts, library_size, cell_parameters, fingerprint)


def _pack_records(values: dict[str, Any], fields: list[Any], n_records: int) -> NDArray[np.uint8]:
    """Return the bytes of a structured array, of shape (n_records, record_size)."""
    records = np.empty(n_records, fields)
    for name, *_ in fields:
        records[name] = values[name]
    return records.view(np.uint8).reshape(n_records, -1)


def _unpack_records(packed: Any, fields: list[Any]) -> dict[str, Any]:
    """Return a contiguous array for each field that ``_pack_records`` stored."""
    packed = np.ascontiguousarray(packed)
    dtype = np.dtype(fields)
    if packed.dtype != np.uint8 or packed.shape[1:] != (dtype.itemsize,):
        raise ValueError(_MIXED_RESULTS_MESSAGE)
    records = packed.view(dtype)[:, 0]
    return {name: records[name].copy() for name, *_ in fields}
