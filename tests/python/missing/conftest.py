import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def mixed_table():
    """A complete table of 400 rows with columns of every dtype, which depend on one trait."""
    n_rows = 400
    rng = np.random.default_rng(0)
    trait = rng.normal(size=n_rows)

    def measure_trait():
        return trait + rng.normal(0, 0.3, n_rows)

    stages = ["low", "mid", "high", "top"]
    columns = {
        "patient_id": np.arange(n_rows) * 7.0,
        "note": [f"seen on day {i}" for i in range(n_rows)],
        "height": measure_trait().astype(np.float32),
        "dose": np.exp(2 * measure_trait()),
        "visits": pd.array(np.round(50 + 10 * measure_trait()), "Int16"),
        "pain": 25.0 * np.digitize(measure_trait(), [-1, 0, 1]),
        "stage": pd.cut(measure_trait(), [-99, -0.5, 0.5, 98, 99], labels=stages),
        "site": np.array(["b", "c", "a"], object)[np.digitize(measure_trait(), [-0.5, 0.5])],
        "smokes": pd.array(measure_trait() > 0, "boolean"),
        "when": pd.date_range("2020", periods=n_rows),
    }
    return pd.DataFrame(columns, [f"p{i}" for i in rng.permutation(n_rows)])


@pytest.fixture(scope="session")
def mask_at_random():
    """A function that returns a copy of a frame with 15% of its entries missing."""
    return lambda frame: frame.mask(np.random.default_rng(1).random(frame.shape) < 0.15)
