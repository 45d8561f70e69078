"""The entry point from R, without R."""

import re
import traceback
from pathlib import Path

import numpy as np
import pytest

from scmend._r_bridge import Call
from scmend._r_bridge.interface import R_INTERFACE
from scmend._r_bridge.registry import REMOTE_FUNCTIONS
from scmend._utils.errors import Argument, MatrixIndex, Message, Parameter, Shape, Value
from scmend._utils.logging import logger

R_SOURCE = "".join(
    path.read_text("utf-8") for path in (Path(__file__).parents[3] / "R").glob("*.R")
)


def collect_events(monkeypatch, function):
    monkeypatch.setitem(REMOTE_FUNCTIONS, "test", function)
    call = Call("test", {})
    events = []
    try:
        while not events or "message" in events[-1]:
            if "pending" not in (event := call.poll_event()):
                events.append(event)
    finally:
        call.close()
    return events


def test_registry_has_exactly_the_functions_that_r_calls():
    called = re.findall(r'call_(?:python|with_\w+)\(\s*"(\w+)"', R_SOURCE)
    called += re.findall(r'check_identifiers\(.*"(\w+)"\)', R_SOURCE)
    assert set(called) == set(REMOTE_FUNCTIONS)


def test_every_translated_parameter_is_an_r_argument():
    for name in R_INTERFACE.parameters.values():
        assert re.search(rf"[(, ]{re.escape(name)} = ", R_SOURCE), name


@pytest.mark.parametrize("error_type", [ValueError, KeyError, FloatingPointError])
def test_user_error_translates_fields_but_not_user_text(monkeypatch, error_type):
    def raise_error():
        path = "/data/batch_key/m.npz"
        raise error_type(Message(t"{Parameter('batch_key')}: {path}, {MatrixIndex(0, 4)}"))

    expected = "block: /data/batch_key/m.npz, row 5, column 1"
    assert collect_events(monkeypatch, raise_error) == [{"error": expected}]


def test_log_record_is_rendered_for_r(monkeypatch):
    def log_summary():
        logger.warning(Message(t"{Shape((3, 2))}, {Argument('check_counts', value=False)}"))

    assert collect_events(monkeypatch, log_summary) == [
        {"message": "scmend: 2 genes x 3 cells, check.counts = FALSE\n"},
        {"value": None},
    ]


def test_programming_error_keeps_its_traceback(monkeypatch):
    def read_missing_key():
        return {}["key"]

    with pytest.raises(KeyError) as error_info:
        collect_events(monkeypatch, read_missing_key)
    assert traceback.extract_tb(error_info.tb)[-1].name == "read_missing_key"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, "NULL"),
        (True, "TRUE"),
        (3, "3"),
        (3.0, "3"),
        (0.25, "0.25"),
        (np.nan, "NA"),
        (-np.inf, "-Inf"),
        ('é "inf"\\', '"é \\"inf\\"\\\\"'),
    ],
)
def test_value_is_formatted_as_r_literal(value, expected):
    assert Value(value).render(R_INTERFACE) == expected
