"""Groups of cells, such as donors or conditions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.logging import logger
from scmend._utils.types import IntArray
from scmend._utils.validation import format_names

#: A model stores one parameter for each group and gene.
_MAX_GROUP_COUNT = 5000


@dataclass(frozen=True)
class CellGroups:
    """Each cell's integer group code, and each group's labels as strings."""

    codes: IntArray
    names: tuple[tuple[str, ...], ...]

    @classmethod
    def from_labels(cls, labels: Any, n_cells: int) -> CellGroups:
        """Encode one label per cell, or a table of labels. Missing labels form their own group.

        Codes follow the order of first appearance, so renaming a group does not change them.
        """
        if labels is None:
            return cls(np.zeros(n_cells, np.int64), ((),))
        if not pd.api.types.is_list_like(labels):
            msg = Message(
                t"{Parameter('groups')} must be one label for each cell, or a table of them; "
                t"got {Value(labels)}."
            )
            raise TypeError(msg)
        # Sorting makes the group names independent of the order of the columns.
        table = pd.DataFrame(labels).sort_index(axis=1, key=lambda names: names.astype(str))
        if len(table) != n_cells:
            msg = Message(
                t"Expected one label per cell; got {len(table):,} group labels for "
                t"{n_cells:,} cells."
            )
            raise ValueError(msg)
        columns = [column.factorize()[0] for _, column in table.items()]
        codes = pd.MultiIndex.from_arrays(columns).factorize()[0].astype(np.int64)
        first_rows = np.unique(codes, return_index=True)[1]
        if len(first_rows) > _MAX_GROUP_COUNT or len(first_rows) > max(n_cells / 2, 20):
            msg = Message(
                t"The labels define {len(first_rows):,} groups of {n_cells:,} cells. Groups must "
                t"be samples such as donors or conditions: at most {_MAX_GROUP_COUNT:,}, with two "
                t"cells each on average."
            )
            raise ValueError(msg)
        names = table.iloc[first_rows].astype(object).itertuples(index=False)
        return cls(codes, tuple(tuple(map(str, name)) for name in names))

    def select_rows(self, row_indices: IntArray) -> CellGroups:
        """Return the groups of the cells at ``row_indices``, without those that become empty."""
        codes, retained_codes = pd.factorize(self.codes[row_indices])
        return CellGroups(
            codes.astype(np.int64), tuple(self.names[code] for code in retained_codes)
        )

    def reindex_codes(self, model_groups: tuple[tuple[str, ...], ...]) -> IntArray:
        """Return each cell's index in ``model_groups``, or its length for an unseen group."""
        if self.names == model_groups:
            return self.codes
        if self.names == ((),):
            logger.warning(
                Message(
                    "the model was fitted with groups, and these cells have none: "
                    "all get the pooled level."
                )
            )
        elif model_groups != ((),) and (
            unseen := [name for name in self.names if name not in model_groups]
        ):
            logger.warning(
                Message(
                    t"the model was fitted with the groups {format_names(model_groups)}; "
                    t"cells in {format_names(unseen)} get the pooled level."
                )
            )
        code_by_name = {name: code for code, name in enumerate(model_groups)}
        code_map = np.array([code_by_name.get(name, len(model_groups)) for name in self.names])
        return code_map[self.codes]
