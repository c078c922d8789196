"""The ATen ops that we have. Importing the modules fills the table."""

from . import attention, convolution, layers, pointwise, pools, sampling, views  # noqa: F401
from .table import TABLE, translate

__all__ = ["TABLE", "translate"]
