"""Summarize a method's metrics as a recommendation. docs/evidence.md lists the thresholds."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from scmend._evaluation.metric_info import METRICS

type _Scores = Mapping[str, float]
type _Comparison = Literal["better than", "worse than", "about as well as"]

_MIN_GAIN_DIFFERENCE = 0.005
#: An upper bound on the standard deviation of the gain for one held-out molecule.
_GAIN_STD_PER_MOLECULE = 2.0
_MIN_RELATIVE_MSE_DECREASE = 0.25
_MAX_FALSE_MARKER_INCREASE = 0.05
_MAX_FALSE_CORRELATION_INCREASE = 0.01
#: Wider than for null genes: there are only 50, and a lineage's border is not exactly known.
_MAX_LINEAGE_MARKER_INCREASE = 0.15
_MIN_EFFECT_RETAINED = 0.6
_MAX_SPILLOVER_INCREASE = 0.1
_MAX_LEAKAGE = 1.25
_MAX_ARI_DECREASE = 0.05


class Verdict(NamedTuple):
    """A grade, a one-sentence recommendation and the evidence for it."""

    grade: Literal["helps", "neutral", "caution"]
    headline: str
    reasons: list[str]


class _Check(NamedTuple):
    has_failed: bool
    #: What the method does if the check fails, as a predicate for the headline.
    failure: str
    evidence: str


def compute_verdict(
    scores: _Scores, baseline: _Scores, n_held_out: float, *, has_dropout: bool
) -> Verdict:
    """Compare a method's ``scores`` with ``baseline``, the scores of the counts."""
    if has_dropout:
        comparison, reason = _compare_masked_errors(scores, baseline)
    else:
        comparison, reason = _compare_gains(scores, baseline, n_held_out)
    checks = _check_side_effects(scores, baseline, has_dropout=has_dropout)
    failed_checks = [check for check in checks if check.has_failed]
    reasons = [
        *(f"Failed: {check.evidence}" for check in failed_checks),
        reason,
        *(check.evidence for check in checks if not check.has_failed),
    ]
    if "ari" in scores:
        reasons.append(
            f"Clusters agree with your labels at an ARI of {scores['ari']:.2f} "
            f"({baseline['ari']:.2f} from the counts)."
        )
    if failed_checks:
        headline = f"Take care: imputation {failed_checks[0].failure} in this data."
        advice = "" if comparison == "better than" else " Use the counts."
        return Verdict("caution", headline + advice, reasons)
    if comparison == "worse than":
        return Verdict("caution", "Imputation makes this data worse. Use the counts.", reasons)
    if comparison == "about as well as":
        return Verdict("neutral", "Imputation adds little to this data. Use the counts.", reasons)
    if "ari" in scores and scores["ari"] < baseline["ari"] - _MAX_ARI_DECREASE:
        headline = "Imputation helps this data, but clusters match your labels less well."
        return Verdict("neutral", headline, reasons)
    return Verdict("helps", "Imputation helps this data.", reasons)


def _classify_improvement(improvement: float, lower: float, upper: float) -> _Comparison:
    if improvement > upper:
        return "better than"
    return "worse than" if improvement < lower else "about as well as"


def _compare_gains(
    scores: _Scores, baseline: _Scores, n_held_out: float
) -> tuple[_Comparison, str]:
    gain = scores["held_out_gain"]
    baseline_gain = baseline["held_out_gain"]
    margin = max(_MIN_GAIN_DIFFERENCE, _GAIN_STD_PER_MOLECULE / math.sqrt(n_held_out))
    comparison = _classify_improvement(gain - baseline_gain, -margin, margin)
    return comparison, (
        f"Imputed values predict held-out molecules {comparison} the counts do: a gain of "
        f"{gain:.3f} against {baseline_gain:.3f}."
    )


def _compare_masked_errors(scores: _Scores, baseline: _Scores) -> tuple[_Comparison, str]:
    mse = scores["masked_mse"]
    baseline_mse = baseline["masked_mse"]
    margin = _MIN_RELATIVE_MSE_DECREASE * baseline_mse
    return _classify_improvement(baseline_mse - mse, 0, margin), (
        "The counts have dropout. It also removes held-out molecules, so they cannot measure its "
        f"correction. At masked entries, the mean squared log error is {mse:.2f}, against "
        f"{baseline_mse:.2f} without imputation."
    )


def _check_side_effects(scores: _Scores, baseline: _Scores, *, has_dropout: bool) -> list[_Check]:
    """Return the checks that can reject a method, the most serious first. NaN never fails."""

    def check_increase(metric: str, margin: float, failure: str, template: str) -> _Check:
        evidence = (
            f"{METRICS[metric].title}: not tested, because there are too few cells or cell types."
            if math.isnan(scores[metric])
            else f"{template.format(scores[metric])} ({baseline[metric]:.1%} in the counts)."
        )
        return _Check(scores[metric] > baseline[metric] + margin, failure, evidence)

    checks = [
        check_increase(
            "false_markers",
            _MAX_FALSE_MARKER_INCREASE,
            "invents signal",
            "Of the simulated null genes, {:.1%} are called as markers",
        ),
        check_increase(
            "false_correlations",
            _MAX_FALSE_CORRELATION_INCREASE,
            "invents signal",
            "Of the null gene pairs, {:.1%} are correlated",
        ),
    ]
    # Restored zeros distort the simulated effects, which have no dropout. Dropout also removes the
    # held-out molecules that leakage is measured against.
    if has_dropout:
        return checks
    checks.append(
        check_increase(
            "lineage_markers",
            _MAX_LINEAGE_MARKER_INCREASE,
            "invents signal",
            "Of the simulated lineage genes, {:.1%} are called as markers of subtypes",
        )
    )
    if not math.isnan(retained := scores["effect_retained"]):
        evidence = f"A simulated treatment keeps {retained:.0%} of its effect in its lineage."
        checks.append(_Check(retained < _MIN_EFFECT_RETAINED, "loses effects", evidence))
    checks.append(
        check_increase(
            "effect_spillover",
            _MAX_SPILLOVER_INCREASE,
            "spreads effects to other cell types",
            "Of the treatment's effect, {:.1%} appears in the other lineage",
        )
    )
    if not math.isnan(leakage := scores["leakage"]):
        evidence = f"Where markers are off, they have {leakage:.2f} times their held-out level."
        checks.append(_Check(leakage > _MAX_LEAKAGE, "leaks markers between cell types", evidence))
    return checks
