"""The rule behind ``batch_key="auto"``: select the annotation columns that identify samples."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from scmend._matrix import CellGroups
from scmend._models.options import FitOptions

#: Matches a column name in lower case and without separators, such as "donorid" or "origident".
_SAMPLE_NAME_PATTERN = re.compile(
    r"(bio|biological|tech|technical|experimental|seq|sequencing|orig|original)?"
    r"(sample|specimen|donor|patient|subject|individual|batch|batche|library|replicate"
    r"|condition|treatment|stim|stimulation|origident)s?"
    r"(id|ids|uuid|name|label|key|code|index|number|num|no)?\d*"
)
#: A numeric column is continuous if its levels have fewer cells than this on average, or if it has
#: fractional values and more levels than a series of doses.
_MIN_CELLS_PER_NUMERIC_LEVEL = 10
_MAX_FRACTIONAL_LEVELS = 10


def is_auto(batch_key: object) -> bool:
    """Return whether ``batch_key`` is ``"auto"``. The list ``["auto"]`` names a column."""
    return isinstance(batch_key, str) and batch_key == "auto"


def filter_sample_names(names: Iterable[Any]) -> list[str]:
    """Return the distinct column names that conventionally identify samples."""
    return [
        name
        for name in dict.fromkeys(names)
        if isinstance(name, str)
        and _SAMPLE_NAME_PATTERN.fullmatch(re.sub(r"[\W_]", "", name.lower()))
    ]


def select_sample_columns(annotations: pd.DataFrame, options: FitOptions) -> pd.DataFrame | None:
    """Return the columns of per-cell ``annotations`` that define groups, or ``None``.

    It never raises: a column that cannot define groups is omitted.
    """
    if not options.model_class.supports_groups:
        return None
    annotations = annotations.loc[:, ~annotations.columns.duplicated()]
    names = sorted(
        name for name in filter_sample_names(annotations) if _is_discrete(annotations[name])
    )
    if options.model is None:
        selected = _select_partitions(annotations[names])
    else:
        selected = _match_groups(annotations[names], getattr(options.model, "group_names", ((),)))
    return annotations[[name for name in annotations if name in selected]] if selected else None


def _is_discrete(column: pd.Series) -> bool:
    """Return whether ``column`` holds labels. Numbers are parsed, since R sends them as text."""
    try:
        levels = pd.Series(column.dropna().unique()).astype(str)
    except TypeError:
        # The values are unhashable, such as lists.
        return False
    numbers = pd.to_numeric(levels, errors="coerce")
    if len(levels) <= _MAX_FRACTIONAL_LEVELS or numbers.isna().any():
        return True
    is_integer = bool((numbers % 1 == 0).all())
    return is_integer and len(levels) * _MIN_CELLS_PER_NUMERIC_LEVEL <= len(column)


def _select_partitions(candidates: pd.DataFrame) -> list[str]:
    """Return the columns that define distinct partitions, within the limits on groups."""
    codes = {name: candidates[name].factorize(use_na_sentinel=False)[0] for name in candidates}
    selected: list[str] = []
    # The coarsest column comes first, so that a limit excludes a library before a condition.
    for name in sorted(codes, key=lambda name: codes[name].max(initial=0)):
        # Codes are numbered by first appearance, so equal partitions have equal codes.
        is_duplicate = any((codes[name] == codes[other]).all() for other in selected)
        is_constant = not codes[name].any()
        if not (is_duplicate or is_constant) and _create_groups(candidates[[*selected, name]], 2):
            selected.append(name)
    return selected


def _match_groups(candidates: pd.DataFrame, group_names: tuple[tuple[str, ...], ...]) -> list[str]:
    """Return the columns under which the most cells belong to one of a model's groups.

    A model stores the labels of each group in the order of their column names, but not the names.
    """
    levels = {name: set(map(str, candidates[name].unique())) for name in candidates}
    names_by_index = [
        [name for name in levels if not levels[name].isdisjoint(labels)]
        for labels in zip(*group_names, strict=True)
    ]
    known_groups = set(group_names)
    best_names: list[str] = []
    best_count = 0
    for names in map(list, itertools.product(*names_by_index)):
        if (
            names
            and names == sorted(set(names))
            and (groups := _create_groups(candidates[names], 0))
        ):
            is_known = pd.Series([name in known_groups for name in groups.names]).to_numpy()
            if (count := is_known[groups.codes].sum()) > best_count:
                best_names = names
                best_count = count
    return best_names


def _create_groups(labels: pd.DataFrame, min_mean_size: int) -> CellGroups | None:
    """Return the groups of ``labels``, or ``None`` if there are too many."""
    try:
        groups = CellGroups.from_labels(labels, len(labels))
    except ValueError:
        return None
    return groups if len(groups.names) * min_mean_size <= len(labels) else None
