"""Turn per-cell annotations into comparisons, each with its units and design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmend._utils.errors import Argument, Message, Parameter, PerInterface, Value
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice, format_names

_MIN_CELL_COUNT = 3
_NO_SAMPLES = PerInterface(t"{Argument('sample_key', None)}", cli="--sample-key none")
_CELL_REMEDY = Message(
    t"{_NO_SAMPLES} makes cells the units, and then the p-values describe these samples only."
)


class SampleDesign(NamedTuple):
    """The regression of one comparison's pseudobulk units."""

    #: The unit of each of the comparison's sets.
    units: IntArray
    #: The block of each unit. Each block has its own intercept.
    blocks: IntArray
    #: Of shape (n_units, n_columns). Column 0 is 1 for the group and 0 for the reference.
    matrix: FloatArray
    description: Message


class Comparison(NamedTuple):
    """One group against its reference, in one stratum."""

    stratum: str
    group: str
    set_indices: IntArray
    #: For each of these sets, 0 if it is in the group and 1 if it is in the reference.
    arm_codes: IntArray
    #: ``None`` if cells are the units.
    design: SampleDesign | None


@dataclass(frozen=True, eq=False)
class ComparisonPlan:
    """The comparisons, in terms of sets of cells that agree in all annotations."""

    #: The set of each cell, or -1 if the cell is left out.
    set_codes: IntArray
    comparisons: list[Comparison]
    has_strata: bool


class _UntestableError(ValueError):
    """Raised for a comparison that the data cannot support."""


def plan_comparisons(
    annotations: pd.DataFrame,
    has_counts: BoolArray,
    *,
    groupby: str,
    groups: Any,
    reference: Any,
    within: str | None,
    sample_keys: Sequence[str],
    covariates: Sequence[str],
) -> ComparisonPlan:
    """List the comparisons. Warn of those that cannot be tested, and raise if none can.

    Cells without counts, or with a missing value in a column that is used, are left out.
    """
    if within == groupby:
        msg = t"{Parameter('within')} and {Parameter('groupby')} are both {Value(groupby)}."
        raise ValueError(Message(msg))
    if covariates and not sample_keys:
        msg = (
            t"{Parameter('covariates')} require samples as the units. Set {Parameter('sample_key')}"
            t", or use {Parameter('within')} to compare cells at each level of a covariate."
        )
        raise ValueError(Message(msg))
    label_keys = [groupby, *([] if within is None else [within]), *sample_keys]
    numeric_keys = [
        key for key in covariates if annotations[key].dtype.kind in "iuf" and key not in label_keys
    ]
    label_keys += [key for key in covariates if key not in numeric_keys]
    set_codes, sets, cell_counts = _create_sets(annotations, has_counts, label_keys, numeric_keys)
    group_names, reference = _resolve_groups(sets[groupby], groups, reference)
    strata = pd.Series("", sets.index, "category") if within is None else sets[within]

    comparisons = []
    failures = []
    for stratum in strata.cat.categories:
        for group in group_names:
            is_group = (sets[groupby] == group).to_numpy()
            is_reference = ~is_group if reference is None else sets[groupby] == reference
            indices = np.flatnonzero((strata == stratum) & (is_group | is_reference))
            arm_codes = np.where(is_group[indices], 0, 1)
            try:
                _check_cell_counts(np.bincount(arm_codes, cell_counts[indices], 2))
                design = None
                if sample_keys:
                    design = _create_design(
                        sets.iloc[indices], arm_codes, cell_counts[indices], sample_keys, covariates
                    )
            except _UntestableError as error:
                location = t"" if within is None else t" in {Value(stratum)}"
                failures.append(t"{Value(group)}{location}: {error.args[0]}")
            else:
                comparisons.append(Comparison(stratum, group, indices, arm_codes, design))
    if not comparisons:
        raise ValueError(Message(t"Cannot test {failures[0]}"))
    for failure in failures:
        logger.warning(Message(t"skipped {failure}"))
    return ComparisonPlan(set_codes, comparisons, within is not None)


def _create_sets(
    annotations: pd.DataFrame, has_counts: BoolArray, label_keys: list[str], numeric_keys: list[str]
) -> tuple[IntArray, pd.DataFrame, IntArray]:
    """Return each cell's set, each set's labels and covariate means, and its number of cells."""
    label_keys = list(dict.fromkeys(label_keys))
    table = annotations[label_keys + numeric_keys].reset_index(drop=True)
    table[numeric_keys] = table[numeric_keys].astype(float).replace([np.inf, -np.inf], np.nan)
    is_missing = table.isna()
    is_used = has_counts & ~is_missing.any(axis=1).to_numpy()
    if not is_used.any():
        msg = t"No cell has both counts and a value in each of {format_names(table.columns)}."
        raise ValueError(Message(msg))
    if n_incomplete := np.count_nonzero(has_counts & ~is_used):
        names = format_names(table.columns[is_missing.any()])
        logger.warning(Message(t"left out {n_incomplete:,} cells with missing values in {names}."))
    table = table[is_used]
    for key in label_keys:
        labels = table[key].astype("category").cat.remove_unused_categories()
        table[key] = labels.cat.rename_categories(str)
    codes = table.groupby(label_keys, observed=True).ngroup().to_numpy()
    set_codes = np.full(len(is_used), -1)
    set_codes[is_used] = codes
    sets = table.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
    cell_counts = np.bincount(codes)
    for key in numeric_keys:
        sets[key] = np.bincount(codes, table[key]) / cell_counts
    return set_codes, sets, cell_counts


def _resolve_groups(labels: pd.Series, groups: Any, reference: Any) -> tuple[list[str], str | None]:
    """Return the groups to test, and the reference group or ``None`` for all other cells."""
    levels = list(labels.cat.categories)
    reference = str(reference)
    check_choice("reference", reference, ["rest", *levels])
    if isinstance(groups, str) and groups == "all":
        groups = levels
    names = list(map(str, groups)) if pd.api.types.is_list_like(groups) else [str(groups)]
    for name in names:
        check_choice(Message("group"), name, levels)
    reference = None if reference == "rest" else reference
    names = [name for name in dict.fromkeys(names) if name != reference]
    if not names:
        msg = t"There is no group to test other than {Argument('reference', reference or 'rest')}."
        raise ValueError(Message(msg))
    return names, reference


def _check_cell_counts(cell_counts: FloatArray) -> None:
    if cell_counts.min() < _MIN_CELL_COUNT:
        msg = (
            t"the group has {cell_counts[0]:,.0f} cells and its reference {cell_counts[1]:,.0f}; "
            t"each needs at least {_MIN_CELL_COUNT}."
        )
        raise _UntestableError(Message(msg))


def _create_design(
    sets: pd.DataFrame,
    arm_codes: IntArray,
    cell_counts: IntArray,
    sample_keys: Sequence[str],
    covariates: Sequence[str],
) -> SampleDesign:
    """Choose the column that defines the samples, and block on the other sample columns.

    If each level of a column lies in one arm, groups were assigned to its levels, and the coarsest
    such column defines the replicates. Otherwise the finest column does, and pairs the two arms.
    """
    codes = {key: sets[key].factorize()[0] for key in sample_keys}
    keys = sorted(codes, key=lambda key: codes[key].max())
    nested_keys = [key for key in keys if _is_constant_within(arm_codes, codes[key])]
    sample_key = nested_keys[0] if nested_keys else keys[-1]
    factors = [key for key in covariates if isinstance(sets[key].dtype, pd.CategoricalDtype)]
    unit_labels = [codes[sample_key], arm_codes, *(sets[key] for key in factors)]
    units = pd.MultiIndex.from_arrays(unit_labels).factorize()[0]
    first_sets = np.unique(units, return_index=True)[1]
    n_samples = [len(np.unique(codes[sample_key][arm_codes == arm])) for arm in range(2)]
    if max(n_samples) < 2 or (nested_keys and min(n_samples) < 2):
        cause = t"is confounded with the groups, so there are" if nested_keys else t"gives"
        msg = (
            t"{Value(sample_key)} {cause} no replicates: the group has {n_samples[0]} of its "
            t"levels and the reference {n_samples[1]}. Set {Parameter('sample_key')} to a column "
            t"with at least 2 samples in each of the two groups. {_CELL_REMEDY}"
        )
        raise _UntestableError(Message(msg))

    block_keys = [
        key
        for key in keys
        if key not in nested_keys and codes[key].any() and _is_constant_within(codes[key], units)
    ]
    blocks = codes[block_keys[-1]][first_sets] if block_keys else np.zeros_like(first_sets)
    columns = [1.0 - arm_codes[first_sets]]
    for key in (*block_keys[:-1], *covariates):
        if isinstance(sets[key].dtype, pd.CategoricalDtype):
            columns.extend(pd.get_dummies(sets[key].iloc[first_sets]).to_numpy(float).T)
        else:
            means = np.bincount(units, sets[key] * cell_counts) / np.bincount(units, cell_counts)
            columns.append(means / max(np.abs(means).max(), 1e-300))
    terms = format_names(list(dict.fromkeys([*block_keys, *covariates])))
    matrix = _reduce_design(np.transpose(columns), blocks, terms)
    description = t"samples ({Value(sample_key)}) as units"
    if not nested_keys:
        description = t"paired {description}"
    if adjusted_keys := [key for key in (*block_keys, *covariates) if key != sample_key]:
        description += t", adjusted for {format_names(list(dict.fromkeys(adjusted_keys)))}"
    return SampleDesign(units, blocks, matrix, Message(description))


def _is_constant_within(values: IntArray, codes: IntArray) -> bool:
    return bool((values == values[np.unique(codes, return_index=True)[1]][codes]).all())


def _reduce_design(matrix: FloatArray, blocks: IntArray, terms: Message) -> FloatArray:
    """Replace all columns but the first with a basis of their variation within ``blocks``."""
    centered = matrix - pd.DataFrame(matrix).groupby(blocks).transform("mean").to_numpy()
    vectors, singular_values, _ = np.linalg.svd(centered[:, 1:], full_matrices=False)
    basis = vectors[:, singular_values > 1e-8]
    contrast = centered[:, 0]
    if np.linalg.norm(contrast - basis @ (basis.T @ contrast)) < 1e-6:
        msg = (
            t"the groups are confounded with {terms}, so their effects cannot be separated. Change "
            t"{Parameter('covariates')} or {Parameter('sample_key')}. {_CELL_REMEDY}"
        )
        raise _UntestableError(Message(msg))
    if len(matrix) <= blocks.max() + basis.shape[1] + 2:
        msg = (
            t"no replicates remain among {len(matrix)} pseudobulk units after adjusting for "
            t"{terms}. Change {Parameter('covariates')} or {Parameter('sample_key')}. "
            t"{_CELL_REMEDY}"
        )
        raise _UntestableError(Message(msg))
    return np.column_stack([matrix[:, 0], basis * np.sqrt(len(matrix))])
