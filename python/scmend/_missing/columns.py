"""Convert a DataFrame's columns to a numeric matrix, and imputed values back to their dtypes."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice, format_names

_KINDS = ("continuous", "ordinal", "categorical", "ignore")
#: A rating scale from 0 to 10 is inferred to be ordinal.
_MAX_ORDINAL_LEVELS = 11
_MAX_INFERRED_LEVELS = 100
_MAX_DECLARED_LEVELS = 1000
_MIN_ROWS_PER_LEVEL = 3
#: Squares of larger values could overflow float64.
_MAX_MAGNITUDE = 1e150
_IDENTIFIER_PATTERN = re.compile(
    r"(?i:(^|[\W_])ids?$|^(person|patient|subject|sample|cell|donor|row)id$|^unnamed: 0$|^$)"
    r"|[a-z]I[dD]$"
)
#: Results of ``pandas.api.types.infer_dtype``.
_NUMERIC_TYPES = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_LABEL_TYPES = ("string", "boolean", "empty")


class NumericColumns(NamedTuple):
    """The modeled columns of a frame. Categories are integer codes, and missing values are NaN."""

    #: The index of each modeled column in the frame.
    indices: IntArray
    kinds: list[str]
    #: float64 (n_rows, n_modeled_columns).
    values: FloatArray

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, declared_kinds: Mapping[Hashable, str]) -> Self:
        """Convert all columns but the ignored ones, inferring each kind that is not declared."""
        indices = []
        kinds = []
        columns = []
        for index, (name, column) in enumerate(frame.items()):
            if (kind := declared_kinds.get(name)) == "ignore":
                continue
            numbers = _to_float_array(column) if is_numeric(column) else None
            if (kind := kind or _infer_kind(name, column, numbers)) != "ignore":
                indices.append(index)
                kinds.append(kind)
                columns.append(_encode_column(name, kind, column, numbers))
        if not indices:
            msg = Message(
                t"The table has no numeric or categorical column to fill. Declare the kind of a "
                t"column with {Parameter('kinds')}."
            )
            raise ValueError(msg)
        values = np.stack(columns, 1)
        if len(empty_columns := frame.columns[indices][np.isnan(values).all(0)]):
            names = format_names(empty_columns)
            msg = Message(t"These columns have no observed value: {names}. Drop them.")
            raise ValueError(msg)
        return cls(np.array(indices), kinds, values)

    def insert_estimates(self, estimates: FloatArray, mask: BoolArray) -> FloatArray:
        """Return ``values`` with the entries under ``mask`` replaced by rounded ``estimates``.

        Discrete columns round to the nearest observed level, and continuous columns round to an
        integer if all their observed values are integers.
        """
        filled = np.where(mask, estimates, self.values)
        for j in np.flatnonzero(mask.any(0)):
            observed = drop_nan(self.values[:, j])
            imputed = filled[mask[:, j], j]
            if self.kinds[j] != "continuous":
                levels = np.sort(pd.unique(observed))
                imputed = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, imputed)]
            elif (observed == observed.round()).all():
                imputed = imputed.round()
            filled[mask[:, j], j] = imputed
        return filled

    def to_frame(self, frame: pd.DataFrame, filled: FloatArray) -> pd.DataFrame:
        """Return a copy of ``frame`` with its missing values taken from ``filled``."""
        arrays = [column.array for _, column in frame.items()]
        for index, kind, original, completed in zip(
            self.indices, self.kinds, self.values.T, filled.T, strict=True
        ):
            if not (is_missing := np.isnan(original)).any():
                continue
            dtype = arrays[index].dtype
            if kind != "continuous":
                # Copying an observed entry of the same level preserves any dtype.
                levels, first_rows = np.unique(original, return_index=True)
                level_rows = first_rows[np.searchsorted(levels, completed)]
                source_rows = np.where(is_missing, level_rows, np.arange(len(original)))
                arrays[index] = arrays[index].take(source_rows)
            elif isinstance(dtype, pd.SparseDtype):
                arrays[index] = pd.array(completed, dtype)
            else:
                numpy_dtype = getattr(dtype, "numpy_dtype", float)
                arrays[index] = arrays[index].copy()
                arrays[index][is_missing] = completed[is_missing].astype(numpy_dtype)
        series = {j: pd.Series(array, dtype=array.dtype) for j, array in enumerate(arrays)}
        result = pd.DataFrame(series).set_axis(frame.index).set_axis(frame.columns, axis=1)
        result.attrs = frame.attrs
        return result


def validate_kinds(kinds: Mapping[Any, str] | None, names: pd.Index) -> dict[Hashable, str]:
    """Return ``kinds`` as a dict, after checking its values, and its keys against ``names``."""
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        msg = Message(t"{Parameter('kinds')} must map column names to kinds; got {Value(kinds)}.")
        raise TypeError(msg)
    for name, kind in kinds.items():
        check_column_exists(name, names, "kinds")
        check_choice(Message(t"kind for {Value(name)}:"), kind, _KINDS)
    return dict(kinds)


def check_column_exists(name: Hashable, names: pd.Index, parameter: str) -> None:
    """Raise ``KeyError`` unless ``name``, which was passed in ``parameter``, is in ``names``."""
    if not pd.api.types.is_hashable(name):
        msg = Message(t"{Parameter(parameter)} must be a column name; got {Value(name)}.")
        raise TypeError(msg)
    if name not in names:
        check_choice(Message(t"column in {Parameter(parameter)}"), name, names, KeyError)


def is_identifier(name: Hashable) -> bool:
    """Return whether ``name`` is that of an ID column, such as id, patient_id or sampleID."""
    return isinstance(name, str) and bool(_IDENTIFIER_PATTERN.search(name))


def is_numeric(column: pd.Series) -> bool:
    """Return whether ``column`` holds real numbers, which may be Python objects."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column.dropna()) in _NUMERIC_TYPES
    return column.dtype.kind in "iuf"


def drop_nan(values: FloatArray) -> FloatArray:
    """Return the entries of a vector that are not NaN."""
    return values[~np.isnan(values)]


def _to_float_array(column: pd.Series) -> FloatArray:
    values = column.to_numpy(np.float64, na_value=np.nan)
    # R's NA is a signaling NaN, on which NumPy arithmetic warns.
    return np.where(np.isnan(values), np.nan, values)


def _infer_kind(name: Hashable, column: pd.Series, numbers: FloatArray | None) -> str:
    """Return the kind of ``column``. ``numbers`` has its values if it is numeric."""
    if is_identifier(name) or (column.dtype == object and not column.count()):
        return "ignore"
    if numbers is not None:
        observed = drop_nan(numbers)
        max_levels = min(_MAX_ORDINAL_LEVELS, len(observed) // _MIN_ROWS_PER_LEVEL)
        return "ordinal" if len(pd.unique(observed)) <= max_levels else "continuous"
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    has_labels = is_categorical or pd.api.types.infer_dtype(column.dropna()) in _LABEL_TYPES
    if not has_labels or (n_levels := column.nunique()) > _MAX_INFERRED_LEVELS:
        return "ignore"
    if is_categorical and column.dtype.ordered:
        return "ordinal"
    max_levels = max(column.count() // _MIN_ROWS_PER_LEVEL, 2)
    return "categorical" if n_levels <= max_levels else "ignore"


def _encode_column(
    name: Hashable, kind: str, column: pd.Series, numbers: FloatArray | None
) -> FloatArray:
    """Return ``numbers``, or else the category codes of ``column``, if they are valid ``kind``."""
    if numbers is None:
        numbers = _compute_category_codes(name, kind, column)
    if (is_too_large := np.abs(numbers) > _MAX_MAGNITUDE).any():
        label = column.index[is_too_large].tolist()[0]
        msg = Message(
            t"Column {name!r} holds {numbers[is_too_large][0]} at {label!r}. Values must be finite "
            t"and at most {_MAX_MAGNITUDE:g} in magnitude. Mark those that stand for no "
            t"measurement, such as the log of zero, as missing."
        )
        raise ValueError(msg)
    if kind != "continuous" and (n_levels := column.nunique()) > _MAX_DECLARED_LEVELS:
        msg = Message(
            t"Column {name!r} has {n_levels:,} distinct values, and the limit for {Value(kind)} "
            t"is {_MAX_DECLARED_LEVELS:,}. Change its entry in {Parameter('kinds')}."
        )
        raise ValueError(msg)
    return numbers


def _compute_category_codes(name: Hashable, kind: str, column: pd.Series) -> FloatArray:
    msg = Message(
        t"Column {name!r} cannot be {kind}: it holds {column.dtype} values. Convert it, or change "
        t"its entry in {Parameter('kinds')}."
    )
    is_ordered = getattr(column.dtype, "ordered", False) or column.dtype.kind == "b"
    if kind == "continuous" or (kind == "ordinal" and not is_ordered):
        raise ValueError(msg)
    try:
        codes, _ = pd.factorize(column, sort=True)
    except TypeError as error:
        raise TypeError(msg) from error
    return np.where(codes < 0, np.nan, codes)
