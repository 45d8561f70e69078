"""Small neural networks in NumPy, with explicit backpropagation.

At these sizes, torch's import and its overhead per operation exceed the time of the arithmetic.
"""

from scmend._neural.layers import (
    Backward,
    BatchNorm,
    Convolution,
    Dropout,
    Layer,
    Linear,
    Module,
    ReLU,
    Sequential,
    SiLU,
    Upsampling,
)
from scmend._neural.lstm import Lstm, LstmOutput
from scmend._neural.optimizer import AdamW

__all__ = [
    "AdamW",
    "Backward",
    "BatchNorm",
    "Convolution",
    "Dropout",
    "Layer",
    "Linear",
    "Lstm",
    "LstmOutput",
    "Module",
    "ReLU",
    "Sequential",
    "SiLU",
    "Upsampling",
]
