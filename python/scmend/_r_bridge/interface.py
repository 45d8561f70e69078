"""R's names and conventions, in which errors and log records are rendered."""

import json
import math

from scmend._utils.errors import Interface

#: Parameters whose R name has dots in place of underscores.
_DOTTED_PARAMETERS = (
    "check_counts",
    "deep_split",
    "max_cells",
    "min_correlation",
    "min_overlap",
    "min_size",
    "n_clusters",
    "n_components",
    "n_draws",
    "n_markers",
    "n_repeats",
    "n_top_genes",
    "reference_key",
    "sample_key",
    "size_factors",
    "subset_size",
)


def _format_literal(value: object) -> str:
    """Format ``None``, a bool, a number or a string as R code."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case float() if math.isnan(value):
            return "NA"
        case float():
            # R passes 3 as 3.0.
            return repr(value).removesuffix(".0").replace("inf", "Inf")
        case _:
            return json.dumps(value, ensure_ascii=False)


R_INTERFACE = Interface(
    "r",
    parameters={
        "batch_key": "block",
        "groups": "block",
        "label_key": "labels",
        "n_jobs": "num.threads",
        "rng": "seed",
        **{name: name.replace("_", ".") for name in _DOTTED_PARAMETERS},
    },
    functions={
        "scmend.fit": "fit_model()",
        "scmend.pp.fill_missing": "fill_missing()",
        "scmend.pp.impute": "impute_sce() or RunImpute()",
        "scmend.tl.compare_groups": "compare_groups()",
    },
    assignment=" = ",
    format_value=_format_literal,
    first_index=1,
    is_transposed=True,
)
