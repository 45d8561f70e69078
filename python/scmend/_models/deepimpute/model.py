"""The DeepImpute implementation of the ``Model`` interface."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock
from scmend._matrix import CellGroups, PredictFunction, ValidatedCounts
from scmend._models.base import Model, ModelCodec
from scmend._models.deepimpute.features import compute_mean_logs
from scmend._models.deepimpute.fit import compute_hidden_layer, fit_networks
from scmend._models.deepimpute.options import DeepImputeOptions
from scmend._models.deepimpute.parameters import SubNetworks
from scmend._models.deepimpute.prediction import OutputLayerPredictor
from scmend._models.deepimpute.serialization import deserialize_networks, serialize_networks
from scmend._models.serialization import ArchiveReader
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_LATENT_CHUNK_SIZE = 4096


class DeepImputeCodec(ModelCodec["DeepImputeModel"]):
    """The stored form of a :class:`DeepImputeModel` and of its per-cell parameters."""

    @override
    def to_arrays(self, model: DeepImputeModel) -> tuple[dict[str, Any], dict[str, Any]]:
        return serialize_networks(model.networks)

    @override
    def from_arrays(
        self, is_gene: BoolArray, gene_names: pd.Index | None, arrays: ArchiveReader
    ) -> DeepImputeModel:
        return DeepImputeModel(is_gene, gene_names, deserialize_networks(arrays))

    @override
    def get_cell_fields(self, model: DeepImputeModel) -> list[tuple[Any, ...]]:
        return [("hidden", "<f2", model.networks.hidden_shape)]

    @override
    def cells_to_arrays(self, cells: FloatArray) -> dict[str, Any]:
        return {"hidden": cells}

    @override
    def cells_from_arrays(self, model: DeepImputeModel, arrays: ArchiveReader) -> FloatArray:
        return arrays.read_array("hidden", np.float16, "cells", "networks", "neurons")


@dataclass(frozen=True, eq=False, repr=False)
class DeepImputeModel(Model):
    """DeepImpute's fitted sub-networks. The per-cell parameters are their last hidden layer."""

    method = "deepimpute"
    estimates = ("restore", "max", "smooth")
    codec = DeepImputeCodec()
    options_class = DeepImputeOptions
    supports_groups = False

    networks: SubNetworks

    @classmethod
    @override
    def from_counts(
        cls,
        validated: ValidatedCounts,
        groups: CellGroups,
        options: DeepImputeOptions,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> tuple[Self, FloatArray]:
        networks = fit_networks(validated, options, rng, context)
        model = cls(validated.is_gene, validated.counts.gene_names, networks)
        return model, model.encode_cells(validated, groups, context)

    @override
    def encode_cells(
        self, validated: ValidatedCounts, groups: CellGroups, context: ExecutionContext
    ) -> FloatArray:
        return compute_hidden_layer(self.networks, validated.counts, context)

    @override
    def create_predict_function(self, genes: IntArray, estimate: str) -> PredictFunction:
        return OutputLayerPredictor(self.networks, genes, estimate)

    @override
    def get_latent(self, cells: FloatArray) -> FloatArray:
        """Return the principal components of the last hidden layer."""
        hidden = cells.reshape(len(cells), -1)
        axes = self.networks.principal_axes
        chunks = np.array_split(hidden, math.ceil(len(hidden) / _LATENT_CHUNK_SIZE))
        return np.vstack([chunk.astype(np.float32) @ axes for chunk in chunks])

    @property
    @override
    def is_imputed(self) -> BoolArray:
        """Whether each column is a target."""
        return np.isin(np.arange(len(self.is_gene)), self.networks.targets)

    @override
    def gene_summary(self) -> dict[str, FloatArray | BoolArray]:
        """Mark the targets as structured. The default policy gives a positive count full weight."""
        n_genes = len(self.is_gene)
        return {
            "structured": self.is_imputed,
            "differs_by_group": np.zeros(n_genes, bool),
            "own_weight": np.ones(n_genes, np.float32),
        }

    @override
    def findings(self) -> dict[str, Any]:
        """Return the number of epochs and the validation metrics, by their published names."""
        return {
            "trained_epochs": self.networks.n_epochs,
            "test_correlation": self.networks.validation_correlation,
            "test_mse": self.networks.validation_mse,
        }

    @override
    def describe(self) -> str:
        return f"{self.is_imputed.sum():,} target genes"

    @override
    def compute_coverage(self, is_present: BoolArray) -> float:
        """Return the fraction of the predictors that are under ``is_present``."""
        predictors = self.networks.predictors
        return float(is_present[predictors[predictors >= 0]].mean())

    @override
    def compute_abundances(self, rows: CSRBlock) -> tuple[FloatArray, FloatArray]:
        """Return the predictors' back-transformed mean logs, in training and in ``rows``."""
        is_present = self.networks.predictors >= 0
        columns, first_indices = np.unique(self.networks.predictors[is_present], return_index=True)
        training_means = self.networks.predictor_means[is_present][first_indices]
        query_means = compute_mean_logs(rows, len(self.is_gene))[columns]
        return np.expm1(training_means), np.expm1(query_means)

    @override
    def reindex_genes(self, mapping: IntArray) -> Self:
        return replace(self, networks=self.networks.reindex_genes(mapping, len(self.is_gene)))
