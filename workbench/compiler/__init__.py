"""Source in; PTX, cubin, signatures and readable diagnostics out."""

from .architectures import NeedsNewerArch
from .deduction import Argument
from .options import runs_on
from .program import CompiledKernel, Parameter, Program, Resources, Variable
from .source.files import read_source
from .unit import Declaration, Unit, compile_cuda, kernel_names, load_ptx

__all__ = [
    "Argument", "CompiledKernel", "Declaration", "NeedsNewerArch", "Parameter", "Program", "Resources", "Unit",
    "Variable", "compile_cuda", "kernel_names", "load_ptx", "read_source", "runs_on",
]  # fmt: skip
