"""Run the comparisons of a plan, and collect the results in a table."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from scmend._differential.cell_test import GeneTests, run_cell_test
from scmend._differential.design import Comparison, ComparisonPlan
from scmend._differential.prediction import ChangePredictor
from scmend._differential.prior import ChangePrior, adjust_by_fdr
from scmend._differential.sample_test import run_sample_test
from scmend._differential.sums import CellSums, accumulate_sums
from scmend._matrix import ValidatedCounts
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: A gene with fewer counts in the compared cells is not tested.
_MIN_TOTAL_COUNT = 10
#: The variance of a log change between strata, which limits the weight of a large stratum.
_STRATUM_VARIANCE = 0.1
#: The value of each result column for a gene that is not tested.
_UNTESTED_VALUES = {
    "scores": 0.0,
    "logfoldchanges": np.nan,
    "pvals": 1.0,
    "pvals_adj": 1.0,
    "logfoldchanges_se": np.nan,
}
RESULT_COLUMNS = ("names", *_UNTESTED_VALUES)

#: The indices of the tested genes, their tests, and predictors of shape (n_genes, n_predictors).
type _Outcome = tuple[IntArray, GeneTests, FloatArray]


def compare_counts(
    validated: ValidatedCounts,
    plan: ComparisonPlan,
    rng: np.random.Generator,
    context: ExecutionContext,
    mask: BoolArray | None = None,
) -> pd.DataFrame:
    """Return one row for each comparison and gene, by descending score within a comparison.

    It makes one pass over the counts. With cells as the units, it also reads a sample of the cells.
    ``mask``, of shape (n_genes,), selects the rows and the family of the p-value adjustment.
    """
    sums = accumulate_sums(validated, plan.set_codes, context)
    predictor = None
    if plan.comparisons[0].design is None:
        predictor = ChangePredictor.from_counts(validated, plan.set_codes, rng, context)
    outcomes = list(
        context.map_tasks(
            lambda comparison: _run_comparison(comparison, sums, validated.is_gene, predictor),
            plan.comparisons,
        )
    )
    # Strata have different cells but the same samples, so only cells make them independent.
    if predictor is not None and plan.has_strata:
        outcomes = list(_add_stratum_predictors(plan, outcomes, validated.counts.n_genes))
    # Differences between samples are largest in the abundant genes that weights would favor.
    # The weights have mean 1 only over all genes.
    use_weights = predictor is not None and mask is None
    is_selected = validated.is_gene if mask is None else validated.is_gene & mask
    create_table = partial(
        _create_table, validated=validated, is_selected=is_selected, use_weights=use_weights
    )
    tables = context.map_tasks(create_table, outcomes)
    keys = [(comparison.stratum, comparison.group) for comparison in plan.comparisons]
    table = pd.concat(list(tables), keys=keys, names=["within", "group"])
    table = table.reset_index(["within", "group"]).reset_index(drop=True)
    for key in ("within", "group"):
        table[key] = pd.Categorical(table[key], table[key].unique())
    return table if plan.has_strata else table.drop(columns="within")


def _run_comparison(
    comparison: Comparison, sums: CellSums, is_gene: BoolArray, predictor: ChangePredictor | None
) -> _Outcome:
    design = comparison.design
    sums = sums.merge_sets(
        comparison.set_indices, comparison.arm_codes if design is None else design.units
    )
    genes = np.flatnonzero(is_gene & (sums.counts.sum(0) >= _MIN_TOTAL_COUNT))
    sums = sums.select_genes(genes)
    if not len(genes):
        return genes, GeneTests(*np.empty((len(GeneTests._fields), 0))), np.empty((0, 0))
    if design is not None:
        # Samples shift co-expressed genes together, so other genes predict a gene's noise.
        return genes, run_sample_test(sums, design), np.empty((len(genes), 0))
    assert predictor is not None
    result = run_cell_test(sums)
    arm_sets = [comparison.set_indices[comparison.arm_codes == arm] for arm in range(2)]
    return genes, result.tests, predictor.predict_changes(arm_sets, genes, result)


def _add_stratum_predictors(
    plan: ComparisonPlan, outcomes: list[_Outcome], n_columns: int
) -> Iterator[_Outcome]:
    """Append each gene's shrunken mean change in the other strata to its predictors."""

    def compute_terms(tests: GeneTests) -> FloatArray:
        precisions = 1 / (tests.null_errors**2 + _STRATUM_VARIANCE)
        return np.array([precisions * tests.log_changes, precisions])

    totals = {comparison.group: np.zeros((2, n_columns)) for comparison in plan.comparisons}
    for comparison, (genes, tests, _) in zip(plan.comparisons, outcomes, strict=True):
        totals[comparison.group][:, genes] += compute_terms(tests)
    for comparison, (genes, tests, predictors) in zip(plan.comparisons, outcomes, strict=True):
        changes, precisions = totals[comparison.group][:, genes] - compute_terms(tests)
        means = changes / (precisions + 1 / _STRATUM_VARIANCE)
        yield genes, tests, np.column_stack([predictors, means])


def _create_table(
    outcome: _Outcome, validated: ValidatedCounts, is_selected: BoolArray, *, use_weights: bool
) -> pd.DataFrame:
    genes, tests, predictors = outcome
    n_columns = validated.counts.n_genes
    values = np.tile(list(_UNTESTED_VALUES.values()), (n_columns, 1))
    if len(genes):
        prior = ChangePrior.from_tests(tests, predictors)
        changes, errors = np.array(prior.shrink_changes(tests)) / np.log(2)
        adjusted = np.ones(len(genes))
        family = is_selected[genes]
        adjusted[family] = (
            prior.adjust_p_values(tests) if use_weights else adjust_by_fdr(tests.p_values[family])
        )
        values[genes] = np.column_stack([tests.scores, changes, tests.p_values, adjusted, errors])
    table = pd.DataFrame(values, columns=list(_UNTESTED_VALUES))
    names = validated.counts.gene_names
    table.insert(0, "names", np.arange(n_columns) if names is None else names)
    return table[is_selected].sort_values("scores", ascending=False, kind="stable")


def log_summary(plan: ComparisonPlan, table: pd.DataFrame) -> None:
    """Log the units of the comparisons, and the number of significant genes."""
    descriptions = dict.fromkeys(
        Message("cells as units") if comparison.design is None else comparison.design.description
        for comparison in plan.comparisons
    )
    first, *others = descriptions
    units = sum((t", or {description}" for description in others), t"{first}")
    n_comparisons = len(plan.comparisons)
    noun = "comparison" if n_comparisons == 1 else "comparisons"
    msg = (
        t"made {n_comparisons:,} {noun} with {units}; "
        t"{(table['pvals_adj'] <= 0.05).sum():,} adjusted p-values are at most 0.05."
    )
    logger.info(Message(msg))
