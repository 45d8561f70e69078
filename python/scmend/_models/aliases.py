"""Translate the option names of the published DeepImpute into scmend's."""

from collections.abc import Mapping
from typing import Any

from scmend._models.base import Model
from scmend._models.deepimpute import DeepImputeModel, create_architecture
from scmend._utils.errors import Message, Parameter
from scmend._utils.validation import check_choice

#: The output file of the published command line, if none is given.
DEEPIMPUTE_OUTPUT_NAME = "imputed.csv"


def get_estimate_aliases(model_class: type[Model]) -> tuple[str, ...]:
    """Return the other names that ``model_class`` accepts for the parameter ``estimate``."""
    return ("policy",) if model_class is DeepImputeModel else ()


def resolve_estimate_alias(
    model_class: type[Model], estimate: str | None, method_options: Mapping[str, Any]
) -> str | None:
    """Return ``estimate``, or the value of its alias in ``method_options``."""
    for alias in get_estimate_aliases(model_class):
        if estimate is not None and alias in method_options:
            msg = t"{Parameter(alias)} is an alias of {Parameter('estimate')}. Pass one of them."
            raise TypeError(Message(msg))
        if (estimate := method_options.get(alias, estimate)) is not None:
            subject = Message(t"{Parameter('estimate')} or {Parameter(alias)}")
            check_choice(subject, estimate, model_class.estimates)
    return estimate


def translate_deepimpute_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``flags`` with those of DeepImpute's command line replaced by its Python options."""
    options = dict(flags)
    if (limit := options.pop("limit", "auto")) != "auto":
        options["NN_lim"] = int(limit) if limit.isdecimal() else limit
    layer_options = {
        name: options.pop(name) for name in ("hidden_neurons", "dropout_rate") if name in options
    }
    if layer_options:
        options["architecture"] = create_architecture(**layer_options)
    return options
