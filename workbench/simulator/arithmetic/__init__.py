"""Every PTX instruction that goes from registers to registers, as a native function over one warp."""

# Importing a family enters its rows in the table.
from . import approximations, bitwise, comparisons, conversions, floats, integers, moves, video  # noqa: F401
from .lanes import bits
from .native import handlers
from .table import Form, form

__all__ = ["Form", "bits", "form", "handlers"]
