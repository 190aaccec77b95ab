"""A notebook's kernel as one piece of source, for tests that change it or build it for another GPU."""

import re

import nbformat


def source_of(notebook, kernel):
    """The kernel's cell, with the notebook's --header cells written in."""
    cells = [cell.source.partition("\n") for cell in nbformat.read(notebook, 4).cells if cell.source.startswith("%%")]
    headers = {name[1]: text for magic, _, text in cells if (name := re.search(r"--header (\S+)", magic))}
    source = next(text for _, _, text in cells if f"{kernel}(" in text)
    while include := re.search(r'#include "(.*)"', source):
        source = source.replace(include[0], headers[include[1]])
    return source
