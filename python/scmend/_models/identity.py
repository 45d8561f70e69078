"""Identifiers of imputations, which show whether cells of several calls can be combined.

An identifier is ``<model checksum>:<estimate>:<scale>``, followed by ``:<target_sum>`` if the
library sizes were normalized to that.
"""

import zlib
from collections.abc import Collection

import numpy as np

from scmend._matrix import OutputScale
from scmend._models.base import Model
from scmend._utils.errors import Function, Message, Parameter, Value
from scmend._utils.validation import format_names

SEPARATE_IMPUTATION_REMEDY = Message(
    t"Run {Function('scmend.pp.impute')} on the concatenated object. Alternatively, fit one model "
    t"with {Function('scmend.fit')}, and pass it as {Parameter('model')} when you impute each part."
)


def create_identifier(model: Model, estimate: str, scale: OutputScale) -> str:
    """Return the identifier of an output of ``model``, as it was fitted or loaded."""
    # The seed of the draws does not affect the latent representation.
    checksum = zlib.crc32(model.reseed(np.random.default_rng(0)).to_bytes())
    parameters = scale.parameters
    identifier = f"{checksum:08x}:{estimate}:{parameters['scale']}"
    if "target_sum" in parameters and "size_factors" not in parameters:
        identifier += f":{parameters['target_sum']:g}"
    return identifier


def check_same_model(key: str, identifiers: Collection[str | None]) -> None:
    """Raise ``ValueError`` unless one model imputed all cells. ``None`` is a cell without any."""
    if None in identifiers:
        finding = t"Only some of the cells have the imputation {Value(key)}"
    elif (n_models := len({str(value).partition(":")[0] for value in identifiers})) > 1:
        finding = (
            t"The cells of {Value(key)} were imputed separately, by {n_models} models, so their "
            t"latent representations and parameters are not comparable"
        )
    else:
        return
    raise ValueError(Message(t"{finding}. {SEPARATE_IMPUTATION_REMEDY}"))


def check_same_output(key: str, identifiers: Collection[str | None]) -> None:
    """Raise ``ValueError`` unless all cells have the same model, estimate and scale."""
    check_same_model(key, identifiers)
    if len(identifiers) > 1:
        settings = sorted(str(value).partition(":")[2] for value in identifiers)
        msg = (
            t"The cells of {Value(key)} were imputed with different settings: "
            t"{format_names(settings)}. Pass the same {Parameter('estimate')}, "
            t"{Parameter('scale')} and {Parameter('target_sum')} for each part, or run "
            t"{Function('scmend.pp.impute')} on the concatenated object."
        )
        raise ValueError(Message(msg))
