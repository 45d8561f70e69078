"""Errors and log messages in the command line's terms, and the defaults in its help text."""

import inspect
import re

import click
import pytest

import scmend
from scmend._cli import main
from scmend._cli.commands import commands
from scmend._cli.error_handling import handle_cli_errors
from scmend._cli.interface import create_interface
from scmend._utils.errors import Argument, Function, Message, Parameter
from scmend._utils.logging import logger


@pytest.mark.parametrize(
    ("command", "field", "expected"),
    [
        ("impute", Parameter("n_jobs"), "--threads"),
        ("impute", Parameter("NN_lim"), "--limit"),
        ("impute", Parameter("sub_outputdim"), "--output-neurons"),
        ("impute", Argument("check_counts", value=False), "--no-check-counts"),
        ("impute", Argument("dropout", value=True), "--dropout yes"),
        ("impute", Argument("target_sum", 100), "--target-sum 100"),
        ("impute", Function("scmend.pp.fill_missing"), "scmend fill"),
        ("simulate", Argument("dropout", value=True), "--dropout"),
        ("simulate", Parameter("n_genes"), "--genes"),
        ("fill", Parameter("kinds"), "--kind"),
    ],
)
def test_errors_and_logs_use_option_names(command, field, expected, capsys):
    interface = create_interface(commands.commands[command])
    with handle_cli_errors(interface, quiet=False):
        logger.info(Message(t"{field}"))
    assert capsys.readouterr().err == f"scmend: {expected}\n"
    with pytest.raises(click.ClickException) as caught, handle_cli_errors(interface, quiet=False):
        raise KeyError(Message(t"{field}"))
    assert caught.value.message == expected


@pytest.mark.parametrize("name", ["batch_size.h5ad", "n_draws  mask_var.csv"])
def test_paths_are_reported_verbatim(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    with pytest.raises(SystemExit, match="1"):
        main(["simulate", "-o", name])
    assert capsys.readouterr().err == f"scmend: error: {name} exists. Pass --force to replace it.\n"


@pytest.mark.parametrize("error_type", [ValueError, TypeError, KeyError, RuntimeError])
def test_programming_error_propagates(error_type, tmp_path, monkeypatch):
    def raise_error(**_):
        raise error_type

    monkeypatch.setattr("scmend._simulate.simulate", raise_error)
    with pytest.raises(error_type):
        main(["simulate", "-o", str(tmp_path / "counts.csv")])


@pytest.mark.parametrize(
    ("command", "function", "expected_names"),
    [
        ("impute", scmend.pp.impute, {"scale", "key_added", "rng"}),
        ("evaluate", scmend.report, {"method", "max_cells", "rng"}),
        ("compare", scmend.tl.compare_groups, {"groups", "reference", "rng"}),
        ("fill", scmend.pp.fill_missing, {"method", "key_added", "rng"}),
        ("simulate", scmend.simulate, {"n_cells", "n_genes", "depth", "rng"}),
    ],
)
def test_help_shows_the_python_defaults(command, function, expected_names):
    parameters = inspect.signature(function).parameters
    options = {option.name: option for option in commands.commands[command].params}
    for name in expected_names:
        text = re.search(r"Default: (\w+)\.$", options[name].help)[1]
        default = parameters[name].default
        assert type(default)(text) == default
