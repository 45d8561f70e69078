"""The command line's names for the parameters and functions in errors and log messages."""

import click

from scmend._utils.errors import Interface

#: Python parameters that a differently named click parameter sets.
_PARAMETER_ALIASES = {
    "NN_lim": "--limit",
    "architecture": "--hidden-neurons or --dropout-rate",
    "mask_var": "--genes",
    "others": "--compare",
    "path": "--output",
    "assay": "--layer",
}
_FUNCTIONS = {
    "scmend.pp.impute": "scmend impute",
    "scmend.pp.fill_missing": "scmend fill",
    "scmend.report": "scmend evaluate",
    "scmend.tl.evaluate": "scmend evaluate",
    "scmend.tl.compare_groups": "scmend compare",
    "scmend.simulate": "scmend simulate",
}
#: The values of ``--dropout``, and their Python equivalents.
DROPOUT_VALUES: dict[str, bool | str] = {"auto": "auto", "yes": True, "no": False}


def create_interface(command: click.Command) -> Interface:
    """Build the name table from the options of ``command``, whose click names are Python's."""
    parameters = dict(_PARAMETER_ALIASES)
    arguments: dict[tuple[str, object], str] = {
        ("dropout", value): f"--dropout {text}" for text, value in DROPOUT_VALUES.items()
    }
    for option in command.params:
        if not isinstance(option, click.Option) or option.name is None:
            continue
        flag = next(flag for flag in option.opts if flag.startswith("--"))
        parameters[option.name] = flag
        if option.is_flag:
            # A flag sets the opposite of its default.
            arguments[option.name, option.default is not True] = flag
    return Interface(
        "cli", parameters=parameters, arguments=arguments, functions=_FUNCTIONS, assignment=" "
    )
