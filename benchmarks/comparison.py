"""The command that runs scenarios with each method, and prints one column for each method."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence

import pandas as pd

from benchmarks import experiments, peers
from benchmarks.tables import print_table, silence_warnings

#: A function of a method and a seed.
type Scenario = Callable[[str, int], experiments.Scores]

#: The methods that run by default.
METHOD_TITLES = {"scmend": "scmend", "counts": "Counts"} | {
    method: peers.TITLES[method]
    for method in ("magic", "alra", "recode", "bipca", "scvi", "neighbors")
}
_ALL_TITLES = METHOD_TITLES | {"scmend-draw": 'scmend, `estimate="draw"`'}
#: The title and the format specification of each score.
_SCORE_FORMATS = {
    "gain": ("Held-out gain", ".4f"),
    "protein_correlation": ("Correlation with proteins", ".3f"),
    "mixture_error": ("Error on RNA mixtures", ".3f"),
    "cd4_auc": ("AUC of CD4", ".3f"),
    "foxp3_auc": ("AUC of FOXP3", ".3f"),
    "null_significant": ("Significant", ".1%"),
    "null_markers": ("Markers", ".1%"),
    "null_correlated": ("Correlated pairs", ".1%"),
    "scanpy_significant": ("Significant in scanpy", ".1%"),
    "scanpy_markers": ("Markers in scanpy", ".1%"),
    "effect_retained": ("Log fold change retained", ".1%"),
    "control_significant": ("Significant in the control type", ".1%"),
    "control_change": ("Log2 fold change in the control type", ".3f"),
    "significant_count": ("Significant genes", ".1f"),
    "off_mean": ("Mean in the other donors", ".3f"),
    "median_retained": ("Log fold change retained, median", ".1%"),
    "min_retained": ("Log fold change retained, minimum", ".1%"),
    "subtype_significant": ("Significant between subtypes", ".1%"),
    "subtype_markers": ("Markers of a subtype", ".1%"),
    "leakage": ("Leakage", ".3f"),
    "markers_retained": ("Marker counts retained", ".1%"),
    "largest_step": ("Largest step", ".3f"),
    "trend_error": ("Trend error", ".3f"),
    "peak_retained": ("Pax4's peak retained", ".1%"),
    "mixing": ("Mixing of the conditions", ".3f"),
    "type_accuracy": ("Cell type accuracy", ".3f"),
}


def _compute_mean_scores(scenario: Scenario, method: str, seed_count: int) -> pd.Series:
    """Average the scores over ``seed_count`` seeds. The slower peers run with one seed."""
    seeds = range(seed_count if method.startswith(("counts", "scmend")) else 1)
    try:
        return pd.DataFrame(scenario(method, seed) for seed in seeds).mean()
    except experiments.InputTooLargeError:
        return pd.Series(dtype=float)


def _generate_rows(
    scenarios: Mapping[str, Scenario], methods: Sequence[str], seed_count: int
) -> Iterator[list[str]]:
    for name, scenario in scenarios.items():
        means = {method: _compute_mean_scores(scenario, method, seed_count) for method in methods}
        for score, values in pd.DataFrame(means).iterrows():
            title, specification = _SCORE_FORMATS[score]
            cells = (
                "not run" if means[method].empty else format(value, specification)
                for method, value in values.items()
            )
            yield [name, title, *cells]


def run_comparison(title: str, scenarios: Mapping[str, Scenario], seed_count: int) -> None:
    """Print the table for the scenarios and methods on the command line."""
    parser = argparse.ArgumentParser(epilog=" ".join(scenarios))
    parser.add_argument("prefixes", nargs="*", help="prefixes of scenario names (default: all)")
    parser.add_argument("--methods", nargs="+", choices=_ALL_TITLES, default=[*METHOD_TITLES])
    parser.add_argument(
        "--seeds", type=int, default=seed_count, help="seeds for scmend and the counts"
    )
    arguments = parser.parse_args()
    for prefix in arguments.prefixes:
        if not any(name.startswith(prefix) for name in scenarios):
            parser.error(f"no scenario name starts with {prefix!r}; --help lists them")
    prefixes = tuple(arguments.prefixes) or ""
    selected = {name: scenario for name, scenario in scenarios.items() if name.startswith(prefixes)}
    silence_warnings()
    header = ["Scenario", "Score", *map(_ALL_TITLES.get, arguments.methods)]
    print_table(title, header, _generate_rows(selected, arguments.methods, arguments.seeds))
