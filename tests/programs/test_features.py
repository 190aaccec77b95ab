"""The runtime's calls, by programs that check their own results. A GPU runs the same cases."""

import re
from pathlib import Path

import pytest

import workbench as wb

SOURCE = Path(__file__).with_name("features.cu")


@pytest.mark.parametrize("case", re.findall(r"(?m)^CASE\((\w+)\)", SOURCE.read_text()))
def test_feature(case, backend):
    run = wb.run(SOURCE, [case], timeout=120)
    assert (run.stdout.split()[-1:], run.returncode, run.is_simulated) == (["right"], 0, backend == "cpu")
    expected = ["out-of-bounds"] * (case == "sticky_error" and backend == "cpu")
    assert [finding.kind for finding in run.findings] == expected
