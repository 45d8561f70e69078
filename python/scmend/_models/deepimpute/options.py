"""DeepImpute's options, under their published names, and their validation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from scmend._utils.errors import Message, Parameter, PerInterface, Value
from scmend._utils.validation import check_choice, check_number

#: Maps the names of Keras to those of ``torch.nn.functional``.
ACTIVATIONS = {
    "linear": None,
    "swish": "silu",
    **{name: name for name in ("relu", "elu", "selu", "gelu", "tanh", "sigmoid", "softplus")},
}
_LOSSES = ("wMSE", "mse", "mean_squared_error", "mae", "mean_absolute_error", "poisson")
_MAX_NEURONS = 16_384


def create_architecture(
    hidden_neurons: int = 256, dropout_rate: float = 0.2
) -> Sequence[Mapping[str, Any]]:
    """Return the published architecture: one dense ReLU layer, followed by dropout."""
    return [
        {"type": "dense", "neurons": hidden_neurons, "activation": "relu"},
        {"type": "dropout", "rate": dropout_rate},
    ]


class DenseLayer(NamedTuple):
    """A dense layer, with the rate of the dropout that precedes it."""

    n_neurons: int
    activation: str
    input_dropout_rate: float


@dataclass(frozen=True)
class DeepImputeOptions:
    """The arguments of the published ``MultiNet`` and of its ``fit``, with their defaults."""

    #: The published command line's default. The published class's, 1e-4, is slower and no better.
    learning_rate: float = 5e-4
    batch_size: int = 64
    max_epochs: int = 500
    patience: int = 5
    #: Not published: the relative decrease in validation loss that counts as an improvement.
    min_delta: float = 0.02
    loss: str | Callable[[Any, Any], Any] = "wMSE"
    sub_outputdim: int = 512
    architecture: Sequence[Mapping[str, Any]] | None = None
    cell_subset: float = 1
    NN_lim: int | None = None
    genes_to_impute: Sequence[str] | None = None
    n_pred: int | None = None
    ntop: int = 5
    minVMR: float = 0.5  # noqa: N815
    mode: str = "random"

    def __post_init__(self) -> None:
        optional = [name for name in ("NN_lim", "n_pred") if getattr(self, name) is not None]
        for name in ("batch_size", "max_epochs", "patience", "sub_outputdim", "ntop", *optional):
            check_number(name, getattr(self, name), 1, integer=True)
            # R passes integers as floats.
            object.__setattr__(self, name, int(getattr(self, name)))
        check_number("learning_rate", self.learning_rate, 1e-12, 1)
        check_number("min_delta", self.min_delta, 0, 1)
        check_number("minVMR", self.minVMR, 0)
        check_number("cell_subset", self.cell_subset, 1e-9)
        if self.cell_subset > 1:
            subject = Message(t"A {Parameter('cell_subset')} above 1")
            check_number(subject, self.cell_subset, 2, integer=True)
        check_choice("mode", self.mode, ("random", "progressive"))
        if not callable(self.loss):
            check_choice("loss", self.loss, _LOSSES)
        is_selector_set = [
            self.genes_to_impute is not None,
            self.NN_lim is not None,
            self.minVMR != DeepImputeOptions.minVMR,
        ]
        if is_selector_set.count(True) > 1:
            limits = t"{Parameter('NN_lim')} and {Parameter('minVMR')}"
            selectors = PerInterface(t"{Parameter('genes_to_impute')}, {limits}", cli=limits)
            raise ValueError(Message(t"{selectors} each select the targets. Pass one of them."))
        if len(self.layers) < 2:
            msg = Message(t"{Parameter('architecture')} must have at least one dense layer.")
            raise ValueError(msg)

    @cached_property
    def layers(self) -> list[DenseLayer]:
        """The hidden layers, followed by the output layer."""
        architecture = create_architecture() if self.architecture is None else self.architecture
        layers = []
        keep_probability = 1.0
        for entry in architecture if isinstance(architecture, Iterable) else [architecture]:
            if not isinstance(entry, Mapping):
                msg = Message(
                    t"{Parameter('architecture')} must be a list of "
                    t"{PerInterface('dicts', r='named lists')}; got the entry {Value(entry)}."
                )
                raise TypeError(msg)
            layer_type = str(entry.get("type")).lower()
            check_choice(Message("layer type"), layer_type, ("dense", "dropout"))
            if layer_type == "dropout":
                check_number(Message("A dropout layer's rate"), entry.get("rate"), 0, 0.99)
                keep_probability *= 1 - entry["rate"]
                continue
            activation = entry.get("activation") or "linear"
            subject = Message("A layer's neurons")
            check_number(subject, entry.get("neurons"), 1, _MAX_NEURONS, integer=True)
            check_choice(Message("activation"), activation, ACTIVATIONS)
            layers.append(DenseLayer(int(entry["neurons"]), activation, 1 - keep_probability))
            keep_probability = 1.0
        return [*layers, DenseLayer(self.sub_outputdim, "softplus", 1 - keep_probability)]

    def get_sample_size(self, n_cells: int) -> int:
        """Return the number of cells that ``cell_subset``, a fraction or a count, selects."""
        requested = self.cell_subset * n_cells if self.cell_subset <= 1 else self.cell_subset
        return min(int(requested), n_cells)
