"""Preprocessing functions that follow scanpy's conventions."""

from scmend.pp._fill_missing import fill_missing
from scmend.pp._impute import impute
from scmend.pp._rspr import rspr
from scmend.pp._splitting import mask_counts, split_counts

__all__ = ["fill_missing", "impute", "mask_counts", "rspr", "split_counts"]
