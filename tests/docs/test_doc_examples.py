"""The manual's examples run, and its links and pictures lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
import run_page

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK = {"README.md", "api.md"}
LINK = re.compile(r"""\]\(([^)\s]+)|\b(?:src|href)="([^"]+)"|^\[[^\]]+\]: +(\S+)""", re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


def run(page, folder):
    """In a process of its own, so that no page depends on another."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"IPYTHONDIR": str(folder), "PYTHONPATH": search_path, "WORKBENCH_BACKEND": "cpu"}
    command = [sys.executable, "-X", "utf8", run_page.__file__, page]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


def prose(page):
    return run_page.FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ +(.*?) *$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in map("".join, LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))):
        if not re.match(r"\w+:", link):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                broken.append(link)
    return broken


@each(
    pytest.param(page, marks=() if page.name in QUICK else pytest.mark.slow)
    for page in PAGES
    if run_page.examples(page.read_text(encoding="utf-8"))
)
def test_examples_run(page, tmp_path):
    if "import torch" in page.read_text(encoding="utf-8"):
        pytest.importorskip("torch")
    result = run(page, tmp_path)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr


@each(PAGES)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


@pytest.mark.parametrize(
    "code, complaint",
    [
        ("1 / 0", "raised ZeroDivisionError"),
        ("class Picture:\n    def _repr_png_(self): raise KeyError\nPicture()", "raised KeyError"),
        ("1 / 1  # raises ZeroDivisionError", "raised nothing"),
    ],
)
def test_a_bad_example_is_caught(code, complaint, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```text\nnot run\n```\n```python\nint('x')  # raises ValueError\n```\n```python\n{code}\n```\n")
    result = run(page, tmp_path)
    assert result.returncode and f"page.md:7: the example {complaint}" in result.stderr


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `wb.use` call\n[a](#the-wbuse-call) [b](page.md#gone) ![c](gone.png) `k[4, 64](x)`")
    assert broken_links(page) == ["page.md#gone", "gone.png"]
