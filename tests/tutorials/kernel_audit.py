"""Runs inside a notebook's IPython kernel, and notes the kernels that are put to the test.

A kernel is tested when an array that it wrote is compared, directly or after passing through later kernels, or when a
launch of it has a finding or is refused. So is one that a whole program launches, if that prints something for nbval
to compare, or has a finding. After each cell, what is known goes to the JSON file named by KERNEL_AUDIT.
"""

import json
import os
import re
from functools import wraps
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.devices.call import Call


class Audit:
    def __init__(self, cell_number):
        self.verdicts = []  # (source, kernel name, verdict, cell number)
        self._cell_number = cell_number
        self._kernel = set()  # that of the latest launch
        self._latest = set()  # the same, and those whose results it read
        self._written = []  # (array, the kernels that its values come from)

    def install(self):
        for owner, name, after in [
            (wb.Kernel, "_bind", self._bound),
            (Call, "report", self._reported),
            (wb.Trace, "__init__", self._traced),
            (wb.Comparison, "__init__", self._compared),
        ]:
            setattr(owner, name, self._followed(getattr(owner, name), after))

    def _followed(self, method, after):
        @wraps(method)
        def wrapper(owner, *args, **by_name):
            try:
                result = method(owner, *args, **by_name)
            except wb.KernelError:
                self._note(self._kernel, "finding")
                raise
            except (wb.ArgumentError, wb.CompileError):
                if isinstance(owner, wb.Kernel):
                    self._note({_identity(owner)}, "refused")
                raise
            after(owner, result, *args)
            return result

        return wrapper

    def _bound(self, kernel, call, *_):
        arrays = [(each.view.host, each.const) for each in call.packed.references if each.view.host is not None]
        self._kernel = {_identity(kernel)}
        self._latest = self._kernel.union(*(self._authors(array) for array, const in arrays if const))
        self._wrote(array for array, const in arrays if not const)

    def _reported(self, call, _, findings, *__):
        if findings:
            self._note(self._kernel, "finding")

    def _traced(self, trace, *_):
        self._wrote(trace.arrays.values())
        if trace.findings:
            self._note(self._kernel, "finding")

    def _compared(self, comparison, _, actual, *__):
        self._note(self._authors(actual), "equal" if comparison else "unequal")

    def ran_cell(self, cell):
        if isinstance(run := cell.result, wb.Run) and (run.stdout or run.findings):
            source = cell.info.raw_cell.partition("\n")[2].strip()
            self._note({(source, name) for name in re.findall(r"(\w+)<<<", source)}, "run")

    def _wrote(self, arrays):
        for array in arrays:
            self._written = [each for each in self._written if not np.may_share_memory(each[0], array)]
            self._written.append((array, self._latest))

    def _authors(self, array):
        return set().union(*(kernels for written, kernels in self._written if np.may_share_memory(written, array)))

    def _note(self, kernels, verdict):
        self.verdicts += [(*kernel, verdict, self._cell_number()) for kernel in kernels]


def _identity(kernel):
    """Its cell's source and its name, which its specialisations and tuned variants share."""
    return kernel._build.recipe.source.strip(), kernel._name.partition("<")[0].rpartition("::")[2]


def load_ipython_extension(shell):
    cells = []
    audit = Audit(lambda: len(cells))
    audit.install()
    shell.events.register("pre_run_cell", cells.append)
    shell.events.register("post_run_cell", audit.ran_cell)
    report = Path(os.environ["KERNEL_AUDIT"])
    shell.events.register("post_run_cell", lambda _: report.write_text(json.dumps(audit.verdicts), encoding="utf-8"))
