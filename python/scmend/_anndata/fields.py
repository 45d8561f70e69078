"""Write results to an AnnData transactionally."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
from anndata import AnnData, WriteFeatures

from scmend._anndata.ownership import check_key, check_key_name, find_owned_fields, is_imputation
from scmend._utils.errors import Argument, Message

#: By attribute of an AnnData, the values to set. ``None`` deletes an entry.
type _Fields = Mapping[str, Mapping[str, Any]]


def check_obs_key(
    adata: AnnData,
    key_added: str,
    inputs: Collection[object],
    *,
    copy: bool,
    function_name: str,
) -> None:
    """Apply ``check_key`` for a function in ``tl``, which must not replace its ``inputs``."""
    check_key_name(key_added)
    argument = Argument("key_added", key_added)
    if any(str(name) == key_added or str(name).startswith(f"{key_added}_") for name in inputs):
        raise ValueError(Message(t"{argument} could overwrite the input. Choose another name."))
    owned_attributes = {field.attribute for field in find_owned_fields(adata, key_added)}
    if is_imputation(adata, key_added) or "layers" in owned_attributes:
        msg = t"{argument} names a layer, which may be the input. Choose another name."
        raise ValueError(Message(msg))
    check_key(adata, function_name, key_added, None)
    check_writable(adata, copy=copy)


def check_writable(adata: AnnData, *, copy: bool) -> None:
    """Raise ``ValueError`` for a backed object that anndata cannot copy or write to."""
    if adata.isbacked and (copy or adata.is_view):
        msg = (
            "A backed AnnData cannot be copied, and a view of one cannot be modified. Impute the "
            "whole object in place and subset it afterward, or call to_memory() first."
        )
        raise ValueError(Message(msg))


def drop_none_values(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return entries for ``uns`` without ``None`` values, which some anndata versions drop."""
    return {name: value for name, value in entries.items() if value is not None}


def serialize_table(table: Any) -> dict[str, Any]:
    """Convert a contingency table to arrays, since column names in ``uns`` cannot hold a slash."""
    return {
        "counts": table.to_numpy(),
        "rows": table.index.to_numpy(object),
        "columns": table.columns.to_numpy(object),
    }


def get_write_features(element: Any) -> WriteFeatures:
    """Return the anndata format features that writing ``element`` requires.

    Few readers support indexed keys, so they are enabled only if a key contains a slash.
    """
    if _has_key_with_slash(element):
        return WriteFeatures.ACCESSOR | WriteFeatures.INDEXED_KEYS
    return WriteFeatures.ACCESSOR


def _has_key_with_slash(element: Any) -> bool:
    if isinstance(element, AnnData):
        attributes = "obs", "var", "uns", "obsm", "varm", "obsp", "varp", "layers"
        children = [getattr(element, attribute) for attribute in attributes]
        if element.raw is not None:
            children += [element.raw.var, element.raw.varm]
        return any(map(_has_key_with_slash, children))
    if isinstance(element, pd.DataFrame):
        return any("/" in str(name) for name in (element.index.name, *element.columns))
    return isinstance(element, Mapping) and any(
        "/" in str(name) or _has_key_with_slash(child) for name, child in element.items()
    )


def write_fields(adata: AnnData, fields: _Fields, *, copy: bool) -> AnnData | None:
    """Set ``adata.<attribute>[name]`` for each field, in ``adata`` or in a copy that is returned.

    Each entry of ``fields["uns"]`` is a result's key; an earlier result under it is removed. If an
    exception interrupts the write, ``adata`` is restored.
    """
    updates = {attribute: dict(values) for attribute, values in fields.items()}
    for key, entry in fields["uns"].items():
        if entry is not None:
            for attribute, name in find_owned_fields(adata, key):
                updates.setdefault(attribute, {}).setdefault(name, None)
    target = adata.copy() if copy else adata
    _apply_updates(target, updates)
    return target if copy else None


def _apply_updates(adata: AnnData, updates: _Fields) -> None:
    previous_values = []
    try:
        for attribute, values in updates.items():
            for name, value in values.items():
                container = getattr(adata, attribute)
                previous_values.append((attribute, name, container.get(name)))
                _set_or_delete(container, name, value)
    except BaseException:
        # A view is unchanged, since its first write would have converted it to a copy.
        if not adata.is_view:
            for attribute, name, value in previous_values:
                _set_or_delete(getattr(adata, attribute), name, value)
        raise


def _set_or_delete(container: Any, name: str, value: Any) -> None:
    if value is not None:
        container[name] = value
    elif name in container:
        # The tables of ``read_lazy`` support deletion only through their xarray dataset.
        del (container.ds if hasattr(type(container), "ds") else container)[name]
