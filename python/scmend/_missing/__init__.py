"""Impute missing values (NaN) in tables, time series and records. Zeros count as observed."""

from scmend._missing.api import SERIES_METHODS, FillResult, check_fill_memory, fill_table
from scmend._missing.columns import is_identifier, validate_kinds
from scmend._missing.pooling import pool_by_rubins_rules

__all__ = [
    "SERIES_METHODS",
    "FillResult",
    "check_fill_memory",
    "fill_table",
    "is_identifier",
    "pool_by_rubins_rules",
    "validate_kinds",
]
