"""Find the RNA modality of a MuData, without importing mudata."""

import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd

from scmend._matrix import is_expression_type
from scmend._utils.errors import Message
from scmend._utils.validation import format_names


def is_mudata(data: object) -> bool:
    """Return whether ``data`` is a MuData."""
    return "mudata" in sys.modules and isinstance(data, sys.modules["mudata"].MuData)


def select_rna_modality(var_tables: Mapping[str, pd.DataFrame]) -> str:
    """Return the key of the one modality whose name, or else feature type, is gene expression."""
    names = [name for name in var_tables if is_expression_type([name])[0]] or [
        name
        for name, var in var_tables.items()
        if is_expression_type(var.get("feature_types", [])).any()
    ]
    if len(names) != 1:
        msg = (
            t"Exactly one modality must be named 'rna' or 'gex', or have the feature type 'Gene "
            t"Expression'; got {format_names(var_tables)}. Pass the AnnData of the RNA modality."
        )
        raise ValueError(Message(msg))
    return names[0]


def get_rna_modality(data: Any) -> Any:
    """Return the RNA modality of a MuData, and any other object unchanged."""
    if not is_mudata(data):
        return data
    return data.mod[select_rna_modality({name: adata.var for name, adata in data.mod.items()})]
