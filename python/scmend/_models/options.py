"""Validate the options of a fit before any counts are read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from scmend._models.aliases import get_estimate_aliases, resolve_estimate_alias
from scmend._models.base import Model
from scmend._models.registry import MODEL_CLASSES, load
from scmend._utils.devices import resolve_device
from scmend._utils.errors import Argument, Message, Parameter, Value
from scmend._utils.parallel import resolve_n_jobs
from scmend._utils.types import SeedLike
from scmend._utils.validation import check_choice, create_rng

_DEFAULT_METHOD = "thinning"


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The result of :func:`validate_options`."""

    model_class: type[Model]
    #: A fitted model to apply, or ``None`` to fit one.
    model: Model | None
    #: The method-specific options as the user passed them, to record with the result.
    method_options: Mapping[str, Any]
    #: An instance of ``model_class.options_class``.
    method_config: Any
    estimate: str
    check_counts: bool
    device: str
    n_jobs: int | None
    rng: SeedLike


def validate_options(
    *,
    method: str | None = None,
    model: Model | str | PathLike[str] | None = None,
    estimate: str | None = None,
    check_counts: bool = True,
    device: str = "auto",
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    method_options: Mapping[str, Any] | None = None,
    parameter_names: Collection[str] = (),
    has_output: bool = True,
) -> FitOptions:
    """Validate the options that :func:`scmend.pp.impute` documents, and load ``model``.

    ``parameter_names`` are the caller's own parameters, which are suggested for a misspelled
    name in ``method_options``. Without ``has_output``, no alias of ``estimate`` is accepted.
    """
    if method is not None:
        check_choice("method", method, MODEL_CLASSES)
    model = load(model) if isinstance(model, str | PathLike) else model
    model_class = _resolve_model_class(method, model)
    method_options = method_options or {}
    option_names = _get_option_names(model_class)
    aliases = get_estimate_aliases(model_class) if has_output else ()
    for name in method_options:
        if name not in option_names:
            _check_option_of_other_method(name, model_class)
            choices = (*parameter_names, *option_names, *aliases)
            check_choice(Message("option"), name, choices, TypeError)
        elif model is not None:
            msg = t"{Parameter(name)} is an option of the fit, and {Parameter('model')} is fitted "
            raise TypeError(Message(msg + t"already. Omit one of them."))
    method_config = model_class.options_class(
        **{name: value for name, value in method_options.items() if name not in aliases}
    )
    estimate = resolve_estimate_alias(model_class, estimate, method_options)
    resolve_device(device)
    resolve_n_jobs(n_jobs)
    create_rng(rng)
    return FitOptions(
        model_class=model_class,
        model=model,
        method_options=method_options,
        method_config=method_config,
        estimate=model_class.resolve_estimate(estimate),
        check_counts=check_counts,
        device=device,
        n_jobs=n_jobs,
        rng=rng,
    )


def split_options(options: Mapping[str, Any], parameter_names: Collection[str]) -> dict[str, Any]:
    """Convert a flat mapping to keyword arguments of :func:`validate_options`.

    Entries that are not in ``parameter_names`` are method-specific.
    """
    arguments = {name: value for name, value in options.items() if name in parameter_names}
    method_options = {name: value for name, value in options.items() if name not in arguments}
    return {**arguments, "method_options": method_options, "parameter_names": parameter_names}


def _resolve_model_class(method: str | None, model: object) -> type[Model]:
    if model is None:
        return MODEL_CLASSES[method or _DEFAULT_METHOD]
    if not isinstance(model, Model):
        msg = t"{Parameter('model')} must be a Model or a path; got {type(model).__name__}."
        raise TypeError(Message(msg))
    if method not in (None, model.method):
        msg = (
            t"Got {Argument('method', method)}, but the model is {Value(model.method)}. "
            t"Omit {Parameter('method')}."
        )
        raise ValueError(Message(msg))
    return type(model)


def _get_option_names(model_class: type[Model]) -> list[str]:
    return [option.name for option in fields(model_class.options_class)]


def _check_option_of_other_method(name: str, model_class: type[Model]) -> None:
    for method, other_class in MODEL_CLASSES.items():
        if name in _get_option_names(other_class):
            msg = (
                t"{Parameter(name)} is an option of {Argument('method', method)}, "
                t"not of {Value(model_class.method)}."
            )
            raise TypeError(Message(msg))
