"""The functions that the R package calls. Matrices are genes x cells, and indices start at 1.

This interface is private: the R package ships with its own copy of the Python code.
"""

from scmend._r_bridge.call import Call

__all__ = ["Call"]
