"""The title, number format and description of each metric, and the titles of methods."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple


class MetricInfo(NamedTuple):
    """How the report and the plots display one column of the score table."""

    title: str
    #: The direction in which the metric improves.
    direction: Literal["higher", "lower"]
    format_spec: str
    #: The minimum upper limit of its axis, so that a negligible value does not fill the plot.
    min_axis_limit: float
    description: str

    def format_value(self, value: float) -> str:
        """Format ``value`` for display; NaN is ``"n/a"``."""
        return "n/a" if math.isnan(value) else format(value, self.format_spec)


METRICS = {
    "held_out_gain": MetricInfo(
        "Held-out gain",
        "higher",
        ".3f",
        0.02,
        "The log-likelihood of the held-out 10% of molecules, relative to the mean expression "
        "profile, in nats per molecule. The estimate is first rescaled to the observed totals and "
        "mixed with that profile at the best weight.",
    ),
    "gain_as_is": MetricInfo(
        "Gain as is",
        "higher",
        ".3f",
        0.02,
        "The held-out gain without rescaling or mixing, which penalizes overconfidence.",
    ),
    "masked_mse": MetricInfo(
        "Masked error",
        "lower",
        ".3f",
        0.1,
        "The mean squared error of log1p values at positive entries that were set to zero. "
        "No true zero is tested, so a method that inflates every zero scores well.",
    ),
    "masked_r": MetricInfo("Masked r", "higher", ".3f", 1, "Pearson's r at the same entries."),
    "false_markers": MetricInfo(
        "False markers",
        "lower",
        ".1%",
        0.2,
        "The fraction of simulated null genes that scanpy's Wilcoxon test calls as markers, at a "
        "log2 fold change above 0.25. A low rate does not make tests on imputed values valid.",
    ),
    "false_correlations": MetricInfo(
        "False correlations", "lower", ".1%", 0.1, "The fraction of null gene pairs with |r| > 0.3."
    ),
    "lineage_markers": MetricInfo(
        "False subtype markers",
        "lower",
        ".1%",
        0.2,
        "The same test between the subtypes of one lineage, for simulated genes that are equally "
        "high in all of them.",
    ),
    "effect_retained": MetricInfo(
        "Effect retained",
        "higher",
        ".0%",
        1,
        "The fraction of a simulated treatment's log fold change that remains, in the one lineage "
        "that responds to it.",
    ),
    "effect_spillover": MetricInfo(
        "Effect spillover",
        "lower",
        ".0%",
        0.2,
        "The fraction of that log fold change that appears in the other lineage.",
    ),
    "leakage": MetricInfo(
        "Leakage",
        "lower",
        ".2f",
        1.5,
        "The estimated over the held-out expression of your markers, in the cell types where they "
        "are off. 1 is no leakage.",
    ),
    "seconds": MetricInfo("Seconds", "lower", ".1f", 1, "The method's run time on these cells."),
    "ari": MetricInfo(
        "ARI",
        "higher",
        ".2f",
        1,
        "The adjusted Rand index of k-means clusters and your labels; 1 is perfect agreement.",
    ),
    "ami": MetricInfo("AMI", "higher", ".2f", 1, "Their adjusted mutual information."),
    "fowlkes_mallows": MetricInfo(
        "Fowlkes-Mallows", "higher", ".2f", 1, "Their Fowlkes-Mallows index."
    ),
    "silhouette": MetricInfo(
        "Silhouette",
        "higher",
        ".2f",
        0.5,
        "The mean silhouette width of your labels. Any smoothing increases it.",
    ),
}


def get_display_names(row_names: Collection[str]) -> list[str]:
    """Return ``row_names`` with the default method as "scmend", unless a row has that name."""
    aliases = {} if "scmend" in row_names else {"thinning": "scmend"}
    return [aliases.get(name, name) for name in row_names]
