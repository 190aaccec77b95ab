"""A notebook's kernels together with the Python functions that launch them, so that no copy of either is needed."""

import ast
import json
import math
import re
from types import SimpleNamespace

import numpy as np

import workbench as wb


def is_definition(node):
    if isinstance(node, ast.Assign):
        return re.fullmatch("[A-Z_]{4,}", ast.unparse(node.targets[0]))
    return isinstance(node, ast.FunctionDef)


def load(path):
    """The kernels, from `wb.load`, and the notebook's functions and CONSTANTS. No other Python in it runs."""
    module = wb.load(path)
    names = {"math": math, "np": np, "wb": wb} | {name: module[name] for name in module}
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        lines = cell["source"]
        if cell["cell_type"] == "code" and not any(line.startswith("%") for line in lines):
            definitions = list(filter(is_definition, ast.parse("".join(lines)).body))
            exec(compile(ast.Module(definitions, []), path.name, "exec"), names)
    return SimpleNamespace(**names)
