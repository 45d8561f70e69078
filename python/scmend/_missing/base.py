"""The interface of a fitted imputation method."""

from abc import ABC, abstractmethod

from scmend._utils.types import FloatArray


class Imputer(ABC):
    """A fitted method. It takes and returns arrays (n_rows, n_columns), with NaN for missing."""

    @abstractmethod
    def fill(self, values: FloatArray) -> FloatArray:
        """Return an array that has a point estimate for each NaN in ``values``."""

    def draw(self, values: FloatArray) -> FloatArray:
        """Return an array that has a random draw for each NaN, if the method supports that."""
        raise NotImplementedError

    def get_report_columns(self) -> dict[str, FloatArray]:
        """Return the method's additional statistics (n_columns,) for the report, by name."""
        return {}
