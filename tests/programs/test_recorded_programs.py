"""Programs with what an H200 printed for them, and programs with one marked mistake each."""

from pathlib import Path

import pytest
from run_programs import problem

from workbench.programs.building import toolkit

HERE = Path(__file__).parent
QUICK = {
    "vector_add",
    "error_codes",
    "cluster_shared",
    "managed_no_sync_bug",
    "copy_count_in_elements_bug",
    "shallow_struct_copy_bug",
}


def programs(pattern):
    paths = sorted(HERE.glob(pattern))
    return [pytest.param(path, id=path.stem, marks=() if path.stem in QUICK else pytest.mark.slow) for path in paths]


@pytest.mark.parametrize("path", programs("correct/*.cu") + programs("mistakes/*_fixed.cu"))
def test_a_correct_program_prints_what_a_gpu_does(path, backend):
    if path.stem in ("error_codes", "handled_errors") and toolkit.find().major < 13:
        pytest.skip("recorded with CUDA 13, which changed the error of a launch of the wrong shape")
    assert problem(path) is None


@pytest.mark.parametrize("path", programs("mistakes/*_bug.cu"))
def test_a_mistake_is_named_on_its_lines(path, on_cpu):
    assert problem(path) is None
