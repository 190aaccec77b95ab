"""The magics. Each parses its line and calls one function of the public API."""

import ast
import inspect
import operator
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, reduce
from importlib import import_module
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand

import workbench as wb

from ..api import progress
from ..errors import ArgumentError, hide_traceback
from . import progress_bars

Locals = dict[str, Any] | None
_EXAMPLES = {
    "compare": "%compare y, expected",
    "trace": "%trace saxpy[4, 64](2.0, x, y, 250)",
    "step": "%step saxpy[4, 64](2.0, x, y, 250)",
    "profile": "%profile saxpy[4096, 256](2.0, x, y, n)",
    "threads": "%threads (2, 2), (4, 4)",
    "layout": "%layout (4,(2,2)):(2,(1,8))",
}
_NOT_PYTHON = {
    r"(?m)^[^#'\"\n]*\b__global__ ": "This looks like CUDA. Put %%cuda on the cell's very first line.",
    r"\w\s*<<<.*>>>": "From Python, launch with square brackets: kernel[grid, block](...).",
}
_LAYOUT_OPTION = re.compile(r"(?:^|\s)--([\w-]*)[=\s]*(\(.*?\)|\S*)")
_LAYOUT_OPTIONS: dict[str, Callable[[str], Any]] = {
    "color": str,
    "itemsize": int,
    "tv": lambda text: tuple(int(size) for size in text.strip("()").split(",")),
}


def _python_line(method: Any) -> Any:
    """A line magic whose line is Python, which may name a function's locals."""
    return no_var_expand(needs_local_scope(line_magic(method)))


@magics_class
class WorkbenchMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._namespace: dict[str, Any] = shell.user_ns
        self._running: Any = None  # what IPython knows of the cell that is being run

    @cell_magic
    def cuda(self, line: str, cell: str) -> Any:
        """Compile the cell, and define each kernel under its own name. If it has a main(), run that.

        --name M             bind the module too, as M
        -D NAME[=VALUE]      define a macro
        -I FOLDER            look there for headers
        --arch sm_80         build for this architecture
        -c "FLAGS"           pass flags to the compiler (also --compiler-args)
        --header FILE        keep the cell for later cells to #include "FILE"
        --no-run             do not run main()
        --run                run it with no time limit, and fail the cell if it fails
        --trace              run it in the simulator, and keep a trace of each launch
        --args "WORDS"       its command-line arguments
        """
        return self._cells.run("cuda", line, cell, self._running)

    @cell_magic
    def ptx(self, line: str, cell: str) -> None:
        """Load PTX from any compiler, and define each kernel under its own name. `--name M` binds the module too."""
        self._cells.run("ptx", line, cell, self._running)

    @cell_magic
    def cuda_group_save(self, line: str, cell: str) -> None:
        """`-n FILE -g GROUP` saves the cell as a file of a program. The group "shared" belongs to all of them."""
        self._groups.save(line, cell)

    @line_magic
    def cuda_group_run(self, line: str) -> Any:
        """`-g GROUP` builds and runs a group's files. It takes the flags of %%cuda too."""
        return self._groups.run(line)

    @line_magic
    def cuda_group_delete(self, line: str) -> None:
        """`-g GROUP` forgets a group's files."""
        self._groups.delete(line)

    @cached_property
    def _cells(self) -> Any:
        return import_module("workbench.notebook.cells").Cells(self._namespace)

    @cached_property
    def _groups(self) -> Any:
        return import_module("workbench.notebook.groups").Groups()

    @_python_line
    def compare(self, line: str, local_ns: Locals = None) -> Any:
        """`%compare actual, expected, rtol=..., atol=..., trace=...` is `wb.compare`."""
        return self._call("compare", wb.compare, line, local_ns)

    @_python_line
    def threads(self, line: str, local_ns: Locals = None) -> Any:
        """`%threads grid, block, index="...", shape=...` is `wb.threads`."""
        return self._call("threads", wb.threads, line, local_ns)

    @_python_line
    def trace(self, line: str, local_ns: Locals = None) -> Any:
        """`%trace kernel[grid, block](*args)` is `kernel[grid, block].trace(*args)`."""
        return self._trace("trace", line, local_ns)

    @_python_line
    def step(self, line: str, local_ns: Locals = None) -> Any:
        """`%step kernel[grid, block](*args)` is `kernel[grid, block].trace(*args).steps()`."""
        trace = self._trace("step", line, local_ns)
        return trace.steps(min(trace._replayer.job.blocks or [0]))  # launch.only() may have left block 0 out

    @_python_line
    def profile(self, line: str, local_ns: Locals = None) -> Any:
        """`%profile kernel[grid, block](*args)` is `kernel[grid, block].profile(*args)`. Commas join several."""
        body = _parse("profile", line.strip()).body
        calls = body.elts if isinstance(body, ast.Tuple) and body.elts else [body]
        return reduce(operator.add, (self._launch("profile", "profile", call, local_ns) for call in calls))

    def _trace(self, magic: str, line: str, local_ns: Locals) -> Any:
        return self._launch(magic, "trace", _parse(magic, line.strip()).body, local_ns)

    def _launch(self, magic: str, method: str, call: ast.expr, local_ns: Locals) -> Any:
        """Give a call's arguments to a method of its launch."""
        if not isinstance(call, ast.Call):
            raise _usage(magic, "needs a launch with its arguments")
        launch = self._evaluate(call.func, local_ns)
        args, by_name = self._arguments(call, local_ns)
        if isinstance(launch, wb.Launch):
            return getattr(launch, method)(*args, **by_name)
        if isinstance(launch, wb.Kernel):
            configured, arguments = launch._from_cupy_form(args, by_name)
            return getattr(configured, method)(*arguments)
        if isinstance(getattr(launch, "__self__", None), wb.Launch) and launch.__name__ == method:
            return launch(*args, **by_name)
        remedy = " (a function goes in `with wb.tracing()`)" * (method == "trace")
        raise _usage(magic, f"needs a launch, not {ast.unparse(call.func)}{remedy}")

    @_python_line
    def layout(self, line: str, local_ns: Locals = None) -> Any:
        """`%layout TEXT` or `%layout python_value` is `wb.layout`. Options: --color bank, --itemsize N, --tv 16,8."""
        options = {}
        for option, text in _LAYOUT_OPTION.findall(line):
            try:
                options[option] = _LAYOUT_OPTIONS[option](text)
            except (KeyError, ValueError):
                raise _usage("layout", "takes the options --color offset|bank, --itemsize 4 and --tv 16,8") from None
        text = _LAYOUT_OPTION.sub("", line).strip()
        first = re.match(r"[^\W\d_]\w*|['\"]", text)
        if not text or (first and (first[0] in "'\"" or first[0] in {**self._namespace, **(local_ns or {})})):
            return self._call("layout", wb.layout, text, local_ns, **options)
        return wb.layout(text, **options)

    def _call(self, magic: str, function: Any, line: str, local_ns: Locals, **options: Any) -> Any:
        call = _parse(magic, f"f({line}\n)").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise _usage(magic, "takes arguments separated by commas")
        args, by_name = self._arguments(call, local_ns)
        if not args and not by_name:
            raise _usage(magic, "needs arguments")
        try:
            inspect.signature(function).bind(*args, **options | by_name)
        except TypeError as error:
            raise _usage(magic, f"cannot take that line ({error})") from None
        return function(*args, **options | by_name)

    def _arguments(self, call: ast.Call, local_ns: Locals) -> tuple[tuple[Any, ...], dict[str, Any]]:
        collect = ast.parse("lambda *args, **by_name: (args, by_name)", mode="eval").body
        return self._evaluate(ast.Call(collect, call.args, call.keywords), local_ns)

    def _evaluate(self, node: ast.expr, local_ns: Locals) -> Any:
        try:
            code = compile(ast.fix_missing_locations(ast.Expression(node)), "<magic>", "eval")
        except SyntaxError as error:
            raise ArgumentError(f"That line is not valid Python: {error.msg}.") from None
        try:
            return eval(code, {**self._namespace, **(local_ns or {})})
        except NameError as error:
            if error.name in code.co_names:  # as against one in a function that the line calls
                hide_traceback(error, str(error))
            raise

    def _before_cell(self, info: Any) -> None:
        self._running = info

    def _after_cell(self, result: Any) -> None:
        text, self._running = self._running.raw_cell if self._running else "", None
        if result and isinstance(result.error_before_exec, SyntaxError):
            if hint := next((hint for pattern, hint in _NOT_PYTHON.items() if re.search(pattern, text)), None):
                print(hint, file=sys.stderr)
        # A fault in an asynchronous launch surfaces in whichever library next waits for the GPU.
        faults = sys.modules.get("workbench.devices.cuda.faults")
        if faults and result and result.error_in_exec and (verdict := faults.diagnose(result.error_in_exec)):
            print(verdict, file=sys.stderr)


def _parse(magic: str, text: str) -> ast.Expression:
    try:
        return ast.parse(text, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _usage(magic, "takes Python, and that line is not") from None


def _usage(magic: str, problem: str) -> ArgumentError:
    return ArgumentError(f"%{magic} {problem}. For example: {_EXAMPLES[magic]}")


def _warm_up() -> None:
    """Build the simulator while the user reads. Whatever fails here fails again, in view, at the first launch."""
    with suppress(Exception):
        engine = import_module("workbench.simulator.engine")
        is_built_elsewhere = engine.build_elsewhere()
        import_module("workbench.notebook.cells")
        if not is_built_elsewhere:  # to wait for that would hold up Python's exit
            engine.core()


def load_ipython_extension(shell: Any) -> None:
    if earlier := shell.magics_manager.registry.get(WorkbenchMagics.__name__):  # after %reload_ext
        shell.events.unregister("pre_run_cell", earlier._before_cell)
        shell.events.unregister("post_run_cell", earlier._after_cell)
    if hasattr(shell, "kernel"):
        progress.bar_options = progress_bars.in_cell
    magics = WorkbenchMagics(shell)
    shell.register_magics(magics)
    shell.events.register("pre_run_cell", magics._before_cell)
    shell.events.register("post_run_cell", magics._after_cell)
    threading.Thread(target=_warm_up, name="workbench warm-up").start()
