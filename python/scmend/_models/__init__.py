"""The imputation methods, and the steps that Python, R and the command line share.

A call runs ``validate_options``, then ``fit_or_apply``, and reads its output from ``Imputation``.
"""

from scmend._models.base import Model
from scmend._models.batch_key import filter_sample_names, is_auto, select_sample_columns
from scmend._models.compact import CompactResult
from scmend._models.fitting import fit_or_apply, validate_input
from scmend._models.identity import check_same_model, check_same_output
from scmend._models.options import FitOptions, split_options, validate_options
from scmend._models.output import Imputation, OutputForm, describe_fit
from scmend._models.posterior import (
    PosteriorSummary,
    RateDistributions,
    check_has_posterior,
    has_posterior,
    map_distributions,
)
from scmend._models.registry import load, read_model
from scmend._models.result import Result

__all__ = [
    "CompactResult",
    "FitOptions",
    "Imputation",
    "Model",
    "OutputForm",
    "PosteriorSummary",
    "RateDistributions",
    "Result",
    "check_has_posterior",
    "check_same_model",
    "check_same_output",
    "describe_fit",
    "filter_sample_names",
    "fit_or_apply",
    "has_posterior",
    "is_auto",
    "load",
    "map_distributions",
    "read_model",
    "select_sample_columns",
    "split_options",
    "validate_input",
    "validate_options",
]
