import pytest

from scmend._evaluation import compute_verdict

BASELINE = {
    "held_out_gain": 0.1,
    "masked_mse": 1.0,
    "false_markers": 0.02,
    "false_correlations": 0.0,
    "lineage_markers": 0.0,
    "effect_retained": 1.0,
    "effect_spillover": 0.01,
    "leakage": 1.0,
    "ari": 0.8,
}


@pytest.mark.parametrize(
    ("changes", "grade", "headline"),
    [
        ({"held_out_gain": 0.106}, "helps", "helps this data."),
        ({"held_out_gain": 0.104}, "neutral", "adds little"),
        ({"held_out_gain": 0.096}, "neutral", "adds little"),
        ({"held_out_gain": 0.094}, "caution", "worse"),
        ({"held_out_gain": 0.2, "false_markers": 0.06}, "helps", "helps this data."),
        ({"held_out_gain": 0.2, "false_markers": 0.08}, "caution", "invents signal"),
        ({"held_out_gain": 0.2, "false_correlations": 0.02}, "caution", "invents signal"),
        ({"held_out_gain": 0.2, "lineage_markers": 0.14}, "helps", "helps this data."),
        ({"held_out_gain": 0.2, "lineage_markers": 0.16}, "caution", "invents signal"),
        ({"held_out_gain": 0.2, "effect_retained": 0.61}, "helps", "helps this data."),
        ({"held_out_gain": 0.2, "effect_retained": 0.59}, "caution", "loses effects"),
        ({"held_out_gain": 0.2, "effect_spillover": 0.1}, "helps", "helps this data."),
        ({"held_out_gain": 0.2, "effect_spillover": 0.12}, "caution", "spreads effects"),
        ({"held_out_gain": 0.2, "leakage": 1.24}, "helps", "helps this data."),
        ({"held_out_gain": 0.2, "leakage": 1.26}, "caution", "leaks markers"),
        ({"held_out_gain": 0.2, "lineage_markers": float("nan")}, "helps", "helps this data."),
        ({"held_out_gain": 0.2, "ari": 0.7}, "neutral", "less well"),
    ],
)
def test_verdict_follows_the_documented_thresholds(changes, grade, headline):
    verdict = compute_verdict(BASELINE | changes, BASELINE, 10**6, has_dropout=False)
    assert verdict.grade == grade
    assert headline in verdict.headline


def test_verdict_margin_grows_with_fewer_held_out_molecules():
    scores = BASELINE | {"held_out_gain": 0.115}
    assert compute_verdict(scores, BASELINE, 10**4, has_dropout=False).grade == "neutral"


@pytest.mark.parametrize(("mse", "grade"), [(0.7, "helps"), (0.8, "neutral"), (1.1, "caution")])
def test_verdict_with_dropout_uses_the_masked_error(mse, grade):
    scores = BASELINE | {
        "masked_mse": mse,
        "held_out_gain": 0,
        "leakage": 2,
        "effect_retained": 0.5,
    }
    assert compute_verdict(scores, BASELINE, 10**6, has_dropout=True).grade == grade
