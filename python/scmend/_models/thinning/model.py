"""The fitted default model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock, sum_columns
from scmend._kernels.glm import CellTerms
from scmend._matrix import CellGroups, PredictFunction, ValidatedCounts
from scmend._matrix.primitives import cap_values, sum_rows
from scmend._models.base import Model, ModelCodec
from scmend._models.posterior import PosteriorFunction
from scmend._models.serialization import ArchiveReader
from scmend._models.thinning import serialization
from scmend._models.thinning.encoder import compute_retained_fraction
from scmend._models.thinning.fit import fit_parameters
from scmend._models.thinning.margins import MarginCalculator
from scmend._models.thinning.migration import migrate_version_3
from scmend._models.thinning.parameters import CellParameters, Parameters
from scmend._models.thinning.posterior import PosteriorPredictor
from scmend._models.thinning.prediction import DropoutPredictor, Predictor
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.tree_utils import tree_concatenate
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice


@dataclass(frozen=True)
class ThinningOptions:
    """The options of the fit."""

    dropout: bool | str = "auto"

    def __post_init__(self) -> None:
        dropout = bool(self.dropout) if isinstance(self.dropout, np.bool_) else self.dropout
        check_choice("dropout", dropout, ("auto", True, False))


class ThinningCodec(ModelCodec["ThinningModel"]):
    """The stored form of a :class:`ThinningModel`."""

    def to_arrays(self, model: ThinningModel) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the header entries and the arrays of a saved model."""
        arrays = serialization.parameters_to_arrays(model.parameters)
        return {"groups": model.group_names}, arrays | {"draw_seed": np.int64(model.draw_seed)}

    def from_arrays(
        self, is_gene: BoolArray, gene_names: pd.Index | None, arrays: ArchiveReader
    ) -> ThinningModel:
        """Restore the model that ``to_arrays`` stored."""
        groups = arrays.header.get("groups")
        is_valid = isinstance(groups, list) and all(isinstance(name, list) for name in groups)
        arrays.require(is_valid, "its groups are missing")
        group_names = tuple(tuple(map(str, name)) for name in groups or ())
        if arrays.header["version"] == 3:
            arrays.add_arrays(migrate_version_3(arrays))
        parameters = serialization.parameters_from_arrays(arrays, len(group_names))
        seed = int(arrays.read_array("draw_seed", np.int64, minimum=0))
        return ThinningModel(is_gene, gene_names, parameters, group_names, seed)

    def get_cell_fields(self, model: ThinningModel) -> list[tuple[Any, ...]]:
        """Return the NumPy fields of one cell's record."""
        return serialization.get_cell_fields(model.parameters)

    def cells_to_arrays(self, cells: CellParameters) -> dict[str, Any]:
        """Return the per-cell parameters by field name."""
        return serialization.cells_to_arrays(cells)

    def cells_from_arrays(self, model: ThinningModel, arrays: ArchiveReader) -> CellParameters:
        """Restore the per-cell parameters that ``cells_to_arrays`` stored."""
        return serialization.cells_from_arrays(arrays, model.parameters)


@dataclass(frozen=True, eq=False, repr=False)
class ThinningModel(Model):
    """A count-split encoder, a tree of cell populations and a negative binomial posterior."""

    method = "thinning"
    estimates = ("posterior", "smooth", "draw")
    codec = ThinningCodec()
    options_class = ThinningOptions
    supports_groups = True

    parameters: Parameters
    group_names: tuple[tuple[str, ...], ...]
    draw_seed: int
    #: Whether raking restored the gene totals. It describes the training cells, so is not saved.
    totals_converged: bool = True

    @classmethod
    def from_counts(
        cls,
        validated: ValidatedCounts,
        groups: CellGroups,
        options: ThinningOptions,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> tuple[Self, CellParameters]:
        """Fit the model, and return it with the parameters of the training cells."""
        parameters, cells, converged = fit_parameters(
            validated, groups, rng, context, dropout=options.dropout
        )
        if not converged:
            logger.warning(
                Message(
                    "the gene totals did not converge, so the imputed totals of some genes may "
                    "differ from the observed totals by more than 2%."
                )
            )
        gene_names = validated.counts.gene_names
        seed = int(rng.integers(2**63))
        return cls(validated.is_gene, gene_names, parameters, groups.names, seed, converged), cells

    def encode_cells(
        self, validated: ValidatedCounts, groups: CellGroups, context: ExecutionContext
    ) -> CellParameters:
        """Return the parameters of cells whose counts have the model's columns."""
        parameters = self.parameters
        count_cap = parameters.count_cap
        calculator = MarginCalculator(parameters)

        def encode_block(rows: CSRBlock, group: IntArray) -> CellParameters:
            library_size = sum_rows(cap_values(rows, count_cap))
            latent, exposure, leaf = parameters.cell_encoder.encode(rows, count_cap, library_size)
            stratum = parameters.stratum_offsets[leaf] + group
            cells = CellTerms(latent, exposure, library_size, leaf, stratum)
            return CellParameters(cells, calculator.compute_margins(rows, cells)[0])

        codes = groups.reindex_codes(self.group_names)
        counts = parameters.cell_encoder.prepare_counts(validated, context)
        return tree_concatenate(list(counts.map_blocks(encode_block, context, codes)))

    def create_predict_function(self, genes: IntArray, estimate: str) -> PredictFunction:
        """Return the function that computes the distinct columns ``genes`` for any cells."""
        if (correction := self.parameters.dropout_correction) is None:
            return Predictor(self.parameters, genes, estimate, self.draw_seed)
        smooth = Predictor(self.parameters, genes, "smooth", self.draw_seed)
        return DropoutPredictor(smooth, correction, estimate)

    def create_posterior_function(self, genes: IntArray) -> PosteriorFunction:
        """Return the function that computes the distributions of the distinct columns ``genes``."""
        return PosteriorPredictor(self.parameters, genes)

    def get_latent(self, cells: CellParameters) -> FloatArray:
        """Return the centered embedding (n_cells, k), for neighbor graphs."""
        return self.parameters.cell_encoder.embed(cells.terms.latent)

    def gene_summary(self) -> dict[str, FloatArray | BoolArray]:
        """Return whether each gene varies, and the weight of its count in a typical cell."""
        parameters = self.parameters
        genes = parameters.structured
        is_expressed = parameters.count_cap > 0
        structured, differs_by_group = np.zeros((2, len(is_expressed)), bool)
        structured[genes.columns] = True
        differs_by_group[genes.columns] = genes.differs_by_group
        odds = parameters.dispersion * parameters.typical_count
        weights = np.where(structured, odds / (1 + odds), parameters.unstructured.count_weight)
        if (correction := parameters.dropout_correction) is not None:
            true_count = parameters.typical_count * (1 + correction.relative_increase)
            odds = correction.model.dispersion * true_count
            weights = np.where(correction.keeps_counts, 1, odds / (1 + odds))
        return {
            "structured": structured,
            "differs_by_group": differs_by_group,
            "own_weight": np.where(is_expressed, weights, 1).astype(np.float32),
        }

    def findings(self) -> dict[str, Any]:
        """Return whether there is dropout and, if so, its curve and the increase of the totals.

        ``totals_converged`` is present, and false, only if the gene totals did not converge.
        """
        if (correction := self.parameters.dropout_correction) is None:
            convergence = {} if self.totals_converged else {"totals_converged": False}
            return {"dropout": False, **convergence}
        log_odds, slope = map(float, correction.model.coefficients)
        return {
            "dropout": True,
            "dropout_log_odds": log_odds,
            "dropout_slope": slope,
            "dropout_rise": correction.relative_increase,
        }

    def describe(self) -> str:
        """Return what the model found, for the summary message."""
        text = f"structure in {len(self.parameters.structured.columns):,} genes"
        if (correction := self.parameters.dropout_correction) is None:
            return text
        increase = correction.relative_increase
        return f"{text}, and dropout: restoring it raises the totals by {increase:.0%}"

    def compute_coverage(self, is_present: BoolArray) -> float:
        """Return the fraction of the counts, or of the input genes if less, in these columns."""
        inputs = self.parameters.cell_encoder.encoder.columns
        return min(
            compute_retained_fraction(self.parameters.typical_count, is_present),
            compute_retained_fraction(np.ones(len(inputs)), is_present[inputs] & (inputs >= 0)),
        )

    def compute_abundances(self, rows: CSRBlock) -> tuple[FloatArray, FloatArray]:
        """Return the mean training counts of the expressed genes, and their totals in ``rows``."""
        count_cap = self.parameters.count_cap
        totals = sum_columns(cap_values(rows, count_cap), len(count_cap))
        return self.parameters.typical_count[count_cap > 0], totals[count_cap > 0]

    def reindex_genes(self, model_columns: IntArray) -> Self:
        """Return the model for other columns, given each one's column here or -1."""
        return replace(self, parameters=self.parameters.reindex_genes(model_columns))

    def reseed(self, rng: np.random.Generator) -> Self:
        """Return the same model with other posterior draws."""
        return replace(self, draw_seed=int(rng.integers(2**63)))
