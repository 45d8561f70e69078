"""Structured errors and log messages, and their rendering for each interface."""

import copy
import errno
import pickle
import threading
from pathlib import PurePosixPath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmend._utils.errors import (
    PYTHON,
    Argument,
    Function,
    Interface,
    MatrixIndex,
    Message,
    Parameter,
    PerInterface,
    Shape,
    Value,
    format_error,
)
from scmend._utils.logging import logger, suppress_info_logs, use_interface


def format_r_value(value):
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    return f'"{value}"' if isinstance(value, str) else str(value)


CLI = Interface(
    "cli",
    parameters={"n_jobs": "--threads", "batch_size": "--batch-size", "scale": "--scale"},
    arguments={("check_counts", False): "--no-check-counts"},
    functions={"scmend.pp.fill_missing": "scmend fill"},
    assignment=" ",
    format_value=str,
)
R = Interface(
    "r",
    parameters={"n_jobs": "num.threads", "check_counts": "check.counts", "batch_key": "block"},
    functions={"scmend.pp.fill_missing": "fill_missing()"},
    assignment=" = ",
    format_value=format_r_value,
    first_index=1,
    is_transposed=True,
)


def render_all(message):
    return [message.render(interface) for interface in (PYTHON, CLI, R)]


@pytest.mark.parametrize(
    ("field", "python", "cli", "r"),
    [
        (Parameter("n_jobs"), "n_jobs", "--threads", "num.threads"),
        (Parameter("method"), "method", "method", "method"),
        (Value(None), "None", "None", "NULL"),
        (Value(np.str_("a")), "'a'", "a", '"a"'),
        (Value([1, None]), "[1, None]", "[1, None]", "[1, None]"),
        (Argument("scale", "log1p"), "scale='log1p'", "--scale log1p", 'scale = "log1p"'),
        (Argument("n_jobs", np.int64(2)), "n_jobs=2", "--threads 2", "num.threads = 2"),
        (Argument("n_jobs", [2]), "n_jobs=[2]", "--threads [2]", "num.threads = [2]"),
        (
            Argument("check_counts", value=False),
            "check_counts=False",
            "--no-check-counts",
            "check.counts = FALSE",
        ),
        (
            Function("scmend.pp.fill_missing"),
            "scmend.pp.fill_missing",
            "scmend fill",
            "fill_missing()",
        ),
        (MatrixIndex(0, 7), "row 0, column 7", "row 0, column 7", "row 8, column 1"),
        (MatrixIndex(row=np.uint8(255)), "row 255", "row 255", "column 256"),
        (MatrixIndex(column=0), "column 0", "column 0", "row 1"),
        (Shape(), "cells x genes", "cells x genes", "genes x cells"),
        (
            Shape((1200, 3), ("samples", "genes")),
            "1,200 samples x 3 genes",
            "1,200 samples x 3 genes",
            "3 genes x 1,200 samples",
        ),
        (PerInterface("a", cli=""), "a", "", "a"),
        (PerInterface("a", r=t"set {Parameter('n_jobs')}"), "a", "a", "set num.threads"),
    ],
)
def test_field_is_rendered_for_each_interface(field, python, cli, r):
    message = Message(t"{field}")
    assert message == python
    assert render_all(message) == [python, cli, r]


@given(text=st.text(), number=st.floats())
def test_plain_values_are_formatted_as_in_f_strings(text, number):
    message = Message(t"{text} {text!r} {text!a:>9} {number} {number:,.2f} {{}}")
    expected = f"{text} {text!r} {text!a:>9} {number} {number:,.2f} {{}}"
    assert render_all(message) == [expected] * 3


@pytest.mark.parametrize(
    "text", ["batch_size.h5ad", PurePosixPath("/data/batch_key/m.npz"), "in row 1, column 2"]
)
def test_user_text_is_never_rewritten(text):
    assert render_all(Message(t"{text} exists.")) == [f"{text} exists."] * 3


def test_nested_messages_and_templates_keep_their_fields():
    template = t"set {Parameter('n_jobs')}"
    message = Message(t"{template}; {Message(template)}; {Message(Message(template))}")
    assert message.render(CLI) == "set --threads; set --threads; set --threads"


@pytest.mark.parametrize("error_type", [ValueError, KeyError, TypeError, MemoryError, OSError])
def test_errors_keep_their_fields_through_pickle_and_copy(error_type):
    # A lock cannot be pickled, so the message must not keep a reference to it.
    lock = threading.Lock()
    error = error_type(Message(t"{lock}: {Argument('n_jobs', lock)} at {MatrixIndex(0, 1)}."))
    for restored in (pickle.loads(pickle.dumps(error)), copy.deepcopy(error)):
        assert type(restored) is error_type
        assert str(restored) == str(error_type(f"{lock}: n_jobs={lock} at row 0, column 1."))
        assert format_error(restored, R) == f"{lock}: num.threads = {lock} at row 2, column 1."


@pytest.mark.parametrize("error", [ValueError("n_jobs"), KeyError(0), TypeError(), IndexError()])
def test_format_error_returns_none_for_programming_errors(error):
    assert format_error(error, CLI) is None


def test_format_error_reports_operating_system_errors():
    error = OSError(errno.ENOSPC, "No space left on device", "n_jobs.h5ad")
    assert format_error(error, CLI) == str(error)
    assert format_error(MemoryError(), CLI) == "MemoryError"


def test_log_messages_are_rendered_for_the_active_interface(capsys):
    message = Message(t"{Parameter('n_jobs')} uses 100% of {'%s'}")
    with use_interface(CLI):
        logger.info(message)
    logger.info(message)
    assert capsys.readouterr().err.splitlines() == [
        "scmend: --threads uses 100% of %s",
        "scmend: n_jobs uses 100% of %s",
    ]


def test_suppress_info_logs_keeps_warnings(capsys):
    with suppress_info_logs():
        logger.info("first")
        logger.warning("second")
    logger.info("third")
    assert capsys.readouterr().err.splitlines() == ["scmend: second", "scmend: third"]
