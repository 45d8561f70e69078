"""Read imputed values and their uncertainty from an AnnData."""

from scmend.get._imputed import imputed, lazy_layer
from scmend.get._posterior import expression_probability, posterior_interval, posterior_sd

__all__ = ["expression_probability", "imputed", "lazy_layer", "posterior_interval", "posterior_sd"]
