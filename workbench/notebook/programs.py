"""What a `%%cuda` cell does with its `main()`."""

from contextlib import nullcontext

from ..api import settings
from ..api.build import kept_headers
from ..api.flags import Flags
from ..compiler.options import flag_words
from ..errors import CompileError, KernelError, WorkbenchError
from ..programs.building.recipe import Source, recipe_of
from ..programs.processes import Deadline, Stopped
from ..programs.run import Run, execute

BUDGET_SECONDS = 55


def run_cell(source: str, chosen: Flags, kernel_warnings: str) -> Run | None:
    """The cell's kernels are defined by now, so unless it says --run, nothing that happens here may fail it."""
    try:
        return run_program(source, chosen)
    except Exception as error:
        if chosen.run:
            raise
        opening = "The program could not be run to its end. Any kernels of the cell can still be launched from Python."
        print("\n".join(filter(None, [kernel_warnings, opening, str(error)])))
        return None


def run_without_kernels(source: str, chosen: Flags, failure: CompileError) -> Run | None:
    """nvcc accepts more than NVRTC does. If it refuses the cell too, the first error stands."""
    try:
        result = run_program(source, chosen)
    except (CompileError, Stopped):
        raise failure from None
    print("The cell's kernels cannot be launched from Python, as NVRTC does not compile them. --no-run shows why.")
    return result


def run_program(source: Source, chosen: Flags) -> Run:
    options = [f"-D{name}" + f"={value}" * (value is not None) for name, value in chosen.defines.items()]
    options += [f"-I{folder}" for folder in chosen.includes] + [f"-arch={chosen.arch}"] * bool(chosen.arch)
    recipe = recipe_of(source, options + chosen.options, kept_headers)
    budget = None if chosen.run else Deadline(BUDGET_SECONDS, "With %%cuda --run, a cell has no limit.")
    with settings.tracing() if chosen.trace else nullcontext():
        result = execute(recipe, flag_words(chosen.args), budget=budget)
    if chosen.run and result.findings:
        raise KernelError(repr(result), result.findings)
    if chosen.run and result.returncode:
        raise WorkbenchError(repr(result))
    return result
