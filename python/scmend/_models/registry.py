"""Map method names to model classes, and load saved models."""

from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from scmend._models.base import Model
from scmend._models.deepimpute import DeepImputeModel
from scmend._models.serialization import InvalidModelFileError, read_archive
from scmend._models.thinning import ThinningModel
from scmend._utils.errors import Message

MODEL_CLASSES: dict[str, type[Model]] = {
    ThinningModel.method: ThinningModel,
    DeepImputeModel.method: DeepImputeModel,
}


def load(path: str | PathLike[str]) -> Model:
    """Read a model that :meth:`Model.save` wrote.

    The file holds only arrays and text, so loading it executes none of its contents.

    Parameters
    ----------
    path
        The model file.

    Returns
    -------
    The :class:`scmend.Model`.

    Raises
    ------
    ValueError
        If the file is corrupt, or has an unsupported format version.

    Examples
    --------
    >>> import tempfile, numpy as np, scmend
    >>> model = scmend.fit(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     model.save(f"{directory}/model.npz")
    ...     scmend.load(f"{directory}/model.npz").method
    'thinning'
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            return read_model(file)
        except InvalidModelFileError as error:
            raise InvalidModelFileError(Message(t"Cannot read {path}. {error.args[0]}")) from error


def read_model(file: IO[bytes]) -> Model:
    """Read and validate the model in an open file."""
    arrays = read_archive(file)
    method = str(arrays.header.get("method"))
    arrays.require(method in MODEL_CLASSES, f"its method, {method!r}, is unknown to this release")
    is_gene = arrays.read_array("is_gene", np.bool_, "genes")
    if (names := arrays.header.get("gene_names")) is not None:
        has_valid_length = isinstance(names, list) and len(names) == len(is_gene)
        arrays.require(has_valid_length, "its gene names do not match its arrays")
        names = pd.Index(list(map(str, names)), dtype=object)
    model: Model = MODEL_CLASSES[method].codec.from_arrays(is_gene, names, arrays)
    return model
