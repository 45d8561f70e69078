"""Plotting functions that follow scanpy's conventions."""

from scmend.pl._compare import compare
from scmend.pl._consensus import consensus
from scmend.pl._evaluation import evaluation
from scmend.pl._fit import fit
from scmend.pl._volcano import volcano

__all__ = ["compare", "consensus", "evaluation", "fit", "volcano"]
