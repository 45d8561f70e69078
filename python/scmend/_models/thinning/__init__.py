"""The default model. docs/model.md has its equations, and ``fit.py`` runs its stages in order."""

from scmend._models.thinning.model import ThinningModel

__all__ = ["ThinningModel"]
