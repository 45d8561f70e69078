"""Validation of the arguments that several functions share."""

import math

import numpy as np
import pandas as pd
import pytest

from scmend._utils.errors import Interface, Message, Parameter, format_error
from scmend._utils.parallel import resolve_n_jobs
from scmend._utils.validation import check_choice, check_number, create_rng, format_names

CLI = Interface(
    "cli",
    parameters={"layer": "--layer", "n_draws": "--draws", "rng": "--seed", "n_jobs": "--threads"},
)


def get_cli_error(error_type, function, *args, **kwargs):
    with pytest.raises(error_type) as raised:
        function(*args, **kwargs)
    return format_error(raised.value, CLI)


def test_format_names_truncates_long_lists():
    assert format_names([]) == "none"
    assert format_names(pd.Index(["a", "b"])) == "'a', 'b'"
    assert format_names(np.arange(20)) == ", ".join(map(str, range(20)))
    assert format_names(np.arange(21)) == ", ".join(map(str, range(20))) + ", ..."


def test_check_choice_lists_choices_and_suggests_the_closest():
    check_choice("layer", "counts", ["counts", "layer"], KeyError)
    actual = get_cli_error(KeyError, check_choice, "layer", "count", ["counts", "layer"], KeyError)
    assert actual == "Unknown --layer 'count'. Valid: 'counts', 'layer'. Did you mean 'counts'?"


def test_check_choice_distinguishes_integers_from_booleans():
    subject = Message(t"flag for {Parameter('layer')}")
    actual = get_cli_error(ValueError, check_choice, subject, 1, [True, False])
    assert actual == "Unknown flag for --layer 1. Valid: True, False."


@pytest.mark.parametrize("value", [1, 5, 3.0, np.int8(2), np.float32(4)])
def test_check_number_accepts_integers_within_inclusive_bounds(value):
    assert check_number("n_draws", value, 1, 5, integer=True) is None


@pytest.mark.parametrize("value", [0, 6, 2.5, math.nan, math.inf, True, "3", None, [3]])
def test_check_number_names_parameter_bounds_and_value(value):
    actual = get_cli_error(ValueError, check_number, "n_draws", value, 1, 5, integer=True)
    assert actual == f"--draws must be an integer from 1 to 5; got {value!r}."


def test_check_number_rejects_infinity_without_a_maximum():
    actual = get_cli_error(ValueError, check_number, "df", math.inf, 0.5)
    assert actual == "df must be a number >= 0.5; got inf."


def test_create_rng_passes_generators_through_and_rejects_invalid_seeds():
    rng = np.random.default_rng(0)
    assert create_rng(rng) is rng
    actual = get_cli_error(ValueError, create_rng, -1)
    assert actual == "--seed must be a non-negative integer; got -1."


def test_resolve_n_jobs_rejects_zero():
    actual = get_cli_error(ValueError, resolve_n_jobs, 0)
    assert actual == "--threads must be a positive integer, or -1 for all cores; got 0."
