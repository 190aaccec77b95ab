"""A notebook's kernels together with the Python functions that launch them, so that no copy of either is needed."""

import ast
import json
import math
from types import SimpleNamespace

import numpy as np

import workbench as wb


def load(path):
    """The kernels, from `wb.load`, and the functions that the notebook defines. No other Python in it runs."""
    module = wb.load(path)
    names = {"math": math, "np": np, "wb": wb} | {name: module[name] for name in module}
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        lines = cell["source"]
        if cell["cell_type"] == "code" and not any(line.startswith("%") for line in lines):
            functions = [node for node in ast.parse("".join(lines)).body if isinstance(node, ast.FunctionDef)]
            exec(compile(ast.Module(functions, []), path.name, "exec"), names)
    return SimpleNamespace(**names)
