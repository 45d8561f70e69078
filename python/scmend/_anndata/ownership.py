"""Key ownership: a call replaces all fields that scmend wrote under its key, and no others."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from anndata import AnnData

from scmend._anndata.keywords import LayerKey
from scmend._utils.errors import Argument, Message, Parameter, PerInterface, Value

_SCANPY_KEYS = ("hvg", "leiden", "log1p", "neighbors", "pca", "rank_genes_groups", "umap")


class Field(NamedTuple):
    """The entry ``adata.<attribute>[name]``."""

    attribute: str
    name: str

    def exists_in(self, adata: AnnData) -> bool:
        """Return whether ``adata`` has this entry."""
        return self.name in getattr(adata, self.attribute)

    def __str__(self) -> str:
        return f"adata.{self.attribute}[{self.name!r}]"


class _Schema(NamedTuple):
    #: The entries of ``uns[key]`` that identify the result. Saved objects rely on them.
    signature: set[str]
    #: By attribute, the names of its other fields, with ``{}`` for the key.
    templates: dict[str, tuple[str, ...]]


_SCHEMAS = {
    "impute": _Schema(
        {"params", "n_vars"},
        {
            "layers": ("{}",),
            "obs": ("{}_model_id", "{}_size_factor"),
            "obsm": ("X_{}_latent", "{}_cells"),
            "var": ("{}_structured", "{}_differs_by_group", "{}_own_weight", "{}_filled"),
            "varm": ("{}_genes",),
        },
    ),
    "rspr": _Schema({"params", "sigma"}, {"layers": ("{}",)}),
    # Also for mask_counts.
    "split_counts": _Schema({"params", "complement_layer"}, {"layers": ("{}",)}),
    # uns[key]["layers"] names the completed layers.
    "fill_missing": _Schema({"params", "layers", "report"}, {"layers": ("{}_mask",)}),
    "cluster_fit": _Schema({"params", "accuracy"}, {"obsm": ("X_{}",)}),
    "compare_groups": _Schema({"params", "names", "logfoldchanges_se"}, {}),
    "consensus_clusters": _Schema(
        {"params", "genes", "markers", "table"},
        {"obs": ("{}", "{}_attached", "{}_group"), "obsm": ("X_{}", "{}_cuts")},
    ),
    "project_reference": _Schema(
        {"params", "types", "genes"},
        {"obs": ("{}", "{}_correlation", "{}_cluster"), "obsm": ("X_{}",)},
    ),
    "spread_labels": _Schema({"params", "n_labelled"}, {"obs": ("{}", "{}_score")}),
}


def is_imputation(adata: AnnData, key: str | None) -> bool:
    """Return whether ``pp.impute`` has written under this key."""
    return key is not None and f"{key}_filled" in adata.var


def list_result_fields(function_name: str, key: str) -> list[Field]:
    """Return the fields that ``function_name`` may write under ``key``."""
    by_attribute = {**_SCHEMAS[function_name].templates, "uns": ("{}",)}
    return [
        Field(attribute, template.format(key))
        for attribute, templates in by_attribute.items()
        for template in templates
    ]


def find_owned_fields(adata: AnnData, key: str) -> list[Field]:
    """Return the fields of ``adata`` that belong to a result of scmend's under ``key``."""
    entry = adata.uns.get(key)
    entry = entry if isinstance(entry, Mapping) else {}
    owners = [name for name, schema in _SCHEMAS.items() if schema.signature <= entry.keys()]
    # anndata.concat drops uns and var by default, and keeps obs and obsm.
    has_cell_fields = f"{key}_model_id" in adata.obs and f"X_{key}_latent" in adata.obsm
    if is_imputation(adata, key) or has_cell_fields:
        owners.append("impute")
    fields = [field for owner in owners for field in list_result_fields(owner, key)]
    if "fill_missing" in owners:
        fields += [Field("layers", str(name)) for name in entry["layers"]]
    return [field for field in dict.fromkeys(fields) if field.exists_in(adata)]


def check_key_name(key: object) -> None:
    """Raise ``ValueError`` if ``key`` cannot be saved, or if scanpy would overwrite it."""
    if not isinstance(key, str) or key in ("", ".") or "/" in key:
        msg = t"{Parameter('key_added')} must be a name without '/'; got {Value(key)}."
        raise ValueError(Message(msg))
    if key in _SCANPY_KEYS:
        msg = t"{Argument('key_added', key)} is scanpy's own key in uns. Choose another name."
        raise ValueError(Message(msg))


def check_key(
    adata: AnnData,
    function_name: str,
    key: str,
    layer: LayerKey,
    *,
    extra_layers: Collection[str] = (),
) -> None:
    """Raise ``ValueError`` if writing under ``key`` would lose the input or the user's own data.

    ``layer`` is the input, and ``extra_layers`` are outputs whose names depend on the options.
    """
    check_key_name(key)
    outputs = [Field("layers", name) for name in extra_layers]
    outputs += list_result_fields(function_name, key)
    owned_fields = find_owned_fields(adata, key)
    foreign_fields = [
        field for field in outputs if field.exists_in(adata) and field not in owned_fields
    ]
    # A new layer named "counts" would pass for the counts in later calls.
    for field in (*owned_fields, *outputs):
        if field.attribute == "layers" and field.name in (layer, "counts"):
            msg = (
                t"{Argument('key_added', key)} would overwrite the counts, or be mistaken for "
                t"them, in {field}. Choose another name."
            )
            raise ValueError(Message(msg))
    if foreign_fields:
        parameter = "keys_added" if function_name == "split_counts" else "key_added"
        field_names = ", ".join(map(str, foreign_fields))
        remedy = PerInterface(
            t", or to replace it, first run: del {field_names}",
            cli=t", or remove these from the input: {field_names}",
        )
        msg = (
            t"The object has its own {Value(key)}, or has lost the record that scmend wrote it, as "
            t"after anndata.concat. Choose another {Parameter(parameter)}{remedy}"
        )
        raise ValueError(Message(msg))
