"""Read R objects from Python. This requires R and the extra ``scmend[r]``."""

from scmend.r._objects import read_rds

__all__ = ["read_rds"]
