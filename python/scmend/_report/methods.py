"""The methods paragraph of the report."""

from collections.abc import Mapping
from typing import Any

from scmend._utils.errors import Argument, Interface, Parameter
from scmend._utils.version import VERSION

_DESCRIPTIONS = {
    "thinning": "It learns a latent representation of the cells by count splitting, and fits a "
    "negative binomial model to each gene.",
    "deepimpute": "Its implementation of DeepImpute (Arisdakessian et al. 2019) predicts genes "
    "from correlated genes with neural networks.",
}


def describe_method(parameters: Mapping[str, Any], interface: Interface) -> str:
    """Return a paragraph with scmend's version, and ``parameters`` as ``interface`` spells them."""
    arguments = ", ".join(
        Argument(name, value).render(interface)
        for name, value in parameters.items()
        if name != "batch_key"
    )
    sentences = [
        f"Expression was estimated from raw counts with scmend {VERSION} ({arguments}).",
        _DESCRIPTIONS[parameters["method"]],
    ]
    if columns := parameters.get("batch_key"):
        names = " and ".join(f"“{name}”" for name in columns)
        parameter = Parameter("batch_key").render(interface)
        sentences.append(f"Differences by {names} were modeled ({parameter}), and not removed.")
    return " ".join(sentences)
