"""DeepImpute (Arisdakessian et al. 2019): sub-networks predict blocks of genes from other genes."""

from scmend._models.deepimpute.model import DeepImputeModel
from scmend._models.deepimpute.options import create_architecture

__all__ = ["DeepImputeModel", "create_architecture"]
