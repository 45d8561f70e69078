"""The definition of a gene, by feature type and by name, for every file format and container."""

import re
from collections.abc import Collection
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from scmend._utils.errors import Message, Value
from scmend._utils.types import BoolArray


class NameClass(StrEnum):
    """What a row or column is, if its name shows that it is neither a gene nor a cell."""

    #: An antibody, a blank or a negative probe: a feature that is not a gene.
    CONTROL = "control"
    #: A quantifier's unassigned reads, or a coordinate or QC metric of each cell.
    CELL_ANNOTATION = "cell_annotation"
    #: A coordinate or another property of each gene.
    GENE_ANNOTATION = "gene_annotation"
    #: The sum over the other rows or columns.
    TOTAL = "total"
    #: An identifier of the cells or genes.
    IDENTIFIER = "identifier"


#: The patterns match lowercase names. "_" also matches the characters that R and Seurat substitute.
_NAME_PATTERNS = {
    NameClass.CONTROL: (
        # BD Rhapsody and BioLegend
        r".*+(?:(?<=[|]pabo)|(?<=_pabo)|(?<=stabo)|(?<=totalseq[abc])|(?<=totalseq_[abc]))",
        # MERSCOPE and Xenium
        r"blank_?\d+|negcontrol.*|(?:unassigned|deprecated)codeword.*|intergenic_region_\d+",
        # CosMx
        r"(?:negprb|negprobe|negative|systemcontrol|falsecode)_?(?:\d+|wtx)",
    ),
    NameClass.CELL_ANNOTATION: (
        # STAR, and HTSeq with or without its prefix
        r"n_(?:unmapped|multimapping|nofeature|ambiguous)|unmapped",
        r"(?:x?__)?(?:no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)",
        r"n_?(?:umis?|reads|counts?|genes?|features?)(?:_rna|_by_counts)?|library_size",
        r"total_(?:counts?|umis?|reads)|(?:percent|pct_counts)_(?:mt|mito|ribo)",
        r"fov|(?:seurat_)?clusters?|batch|(?:cell|nucleus)_(?:area|volume)",
        r"[xy]_(?:centroid|(?:global|local)_px)|center_?[xy](?:_(?:global|local)_px)?",
    ),
    NameClass.GENE_ANNOTATION: (
        r"chr|chrom|chromosome(?:_name)?|seqnames?|strand|(?:gene_|tx_?)?(?:start|end)(?:_position)?",
        r"(?:(?:gene|transcript|exon|effective)_?)?length|width|gc_(?:content|percent)",
        r"(?:gene_?)?(?:description|biotype)|gene_type|feature_types?",
    ),
    NameClass.TOTAL: (r"(?:grand_|sub)?totals?:?|sum:?",),
    NameClass.IDENTIFIER: (
        r"(?:gene|feature|transcript|ensembl|entrez|hgnc|mgi)(?:_?gene)?(?:_?(?:id|name|symbol))?",
        r"cell(?:_?(?:id|name|index|barcode))?|barcodes?|symbol|id|name|index|entityid|unnamed: 0",
    ),
}
_CLASS_PATTERNS = {
    name_class: "|".join(patterns).replace("_", "[ ._-]")
    for name_class, patterns in _NAME_PATTERNS.items()
}
_NAME_PATTERN = re.compile("|".join(f"(?P<{key}>{x})" for key, x in _CLASS_PATTERNS.items()))
#: The same without groups, which matches twice as fast.
_NON_GENE_PATTERN = re.compile("|".join(_CLASS_PATTERNS.values()))
#: Annotations precede or follow the cells, so only the ends of an index are checked.
_CHECKED_CELL_COUNT = 20
_GENE_TYPE_PATTERN = r"(?:gene[ ._-]?)?expression|genes?|gex|m?rna"
#: Cell Ranger's types for the features of other assays, and their usual abbreviations.
_OTHER_ASSAY_PATTERN = (
    r"antibod|antigen|guide|crispr|multiplex|peaks|^(?:adt|hto|atac|protein|custom)$"
)


def classify_name(name: str) -> NameClass | None:
    """Return the class of ``name``, or ``None`` if it may be the name of a gene or a cell."""
    match = _NAME_PATTERN.fullmatch(name.lower())
    return None if match is None else NameClass(str(match.lastgroup))


def find_genes(names: Collection[object] | None, feature_types: Any = None) -> BoolArray:
    """Return which features are genes, by their ``names`` and ``feature_types``.

    At least one argument is required. Controls, summary rows and annotations are not genes.
    """
    if names is None:
        return _is_gene_type(feature_types)
    is_gene = _match_gene_names(tuple(np.asarray(names, object).tolist())).copy()
    return is_gene if feature_types is None else is_gene & _is_gene_type(feature_types)


# One call of a public function looks up the same names several times.
@lru_cache(maxsize=1)
def _match_gene_names(names: tuple[object, ...]) -> BoolArray:
    match_name = _NON_GENE_PATTERN.fullmatch
    return np.array([match_name(str(name).lower()) is None for name in names], bool)


def check_cell_names(names: pd.Index) -> None:
    """Raise ``ValueError`` if one of the first or last ``names`` is an annotation of the genes."""
    for name in (*names[:_CHECKED_CELL_COUNT], *names[-_CHECKED_CELL_COUNT:]):
        if classify_name(str(name)) in (NameClass.GENE_ANNOTATION, NameClass.TOTAL):
            msg = t"{Value(name)} is an annotation of the genes, not a cell. Remove it."
            raise ValueError(Message(msg))


def is_expression_type(feature_types: Any) -> BoolArray:
    """Return which ``feature_types``, or names of modalities, denote gene expression."""
    return _to_strings(feature_types).str.fullmatch(_GENE_TYPE_PATTERN, case=False).to_numpy(bool)


def is_other_assay_type(feature_types: Any) -> BoolArray:
    """Return which ``feature_types`` denote antibodies, guides, multiplexing tags or peaks."""
    return _to_strings(feature_types).str.contains(_OTHER_ASSAY_PATTERN, case=False).to_numpy(bool)


def _is_gene_type(feature_types: Any) -> BoolArray:
    """Return which features are gene expression, or have no type.

    Without any feature of that type, the values may be another vocabulary, such as biotypes. Then
    only the types of other assays are excluded.
    """
    codes, types = pd.factorize(_to_strings(feature_types))
    is_expression = is_expression_type(types)
    if is_expression.any():
        return (is_expression | (types == ""))[codes]
    return ~is_other_assay_type(types)[codes]


def _to_strings(values: Any) -> pd.Series:
    return pd.Series(values, dtype=object).fillna("").astype(str).str.strip()
