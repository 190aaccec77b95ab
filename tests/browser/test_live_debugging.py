"""Step, go back and click through a `why`, in real JupyterLab."""

import pytest
from playwright.sync_api import expect

SCAN = """%%cuda
__global__ void scan(int* y, const int* x) {
    __shared__ int sums[64];
    int t = threadIdx.x;
    sums[t] = x[t];
    for (int reach = 1; reach < 64; reach *= 2) {
        __syncthreads();
        int left = 0;
        if (t >= reach)
            left = sums[t - reach];
        __syncthreads();
        sums[t] += left;
    }
    y[t] = sums[t];
}
"""


@pytest.fixture(scope="module", autouse=True)
def scan(shared_lab):
    shared_lab.run(SCAN)
    shared_lab.run("x = np.arange(1, 65, dtype=np.int32)\ntrace = scan[1, 64].trace(0 * x, x)")


def current_line(picture):
    return picture.root.locator(".wb-line.wb-selected")


def test_step_forward_back_and_to_a_barrier(lab):
    picture = lab.show("%step scan[1, 64](0 * x, x)")
    for _ in range(2):  # faster than the kernel answers
        picture.button("step ▶").dispatch_event("click")
    expect(current_line(picture)).to_contain_text("sums[t] = x[t]")
    expect(picture.grid("sums").hover(2, 2)).to_have_text("sums[18] = 19")

    picture.click(picture.part("line").filter(has_text="left = sums"))
    expect(picture.part("faded")).to_have_count(1)
    expect(picture.part("lit")).to_have_text([str(value) for value in range(1, 32)])
    lab.page.keyboard.press("ArrowLeft")
    expect(current_line(picture)).to_contain_text("if (t >= reach)")
    expect(picture.part("faded")).to_have_count(0)

    picture.click(picture.button("next barrier"))
    expect(current_line(picture)).to_have_attribute("data-line", "11")
    picture.click(picture.button("previous barrier"))
    expect(current_line(picture)).to_have_attribute("data-line", "7")
    picture.slide("warp")
    picture.slide("step")
    expect(picture.part("values")).to_contain_text("Warp 1: all 32 lanes have just run line 8")


def test_click_from_a_trace_through_why_into_the_steps_and_back(lab):
    picture = lab.show("trace")
    picture.slide("phase", 4)
    expect(picture.grid("sums").hover(0, 3)).to_contain_text("holds 7 at the end of phase 3")
    picture.grid("y").select(0, 3)
    expect(picture.part("filled").first).to_contain_text("y[3] = 10;")
    expect(picture.grid("x").hover(0, 3)).to_contain_text("flows into y[3]")
    expect(picture.grid("x").hover(0, 4)).not_to_contain_text("flows")

    picture.click(picture.part("filled").first)
    expect(picture.part("title")).to_have_text("Stepping scan, block 0")
    expect(current_line(picture)).to_contain_text("y[t] = sums[t]")
    picture.click(picture.button("↩ trace"))
    expect(picture.part("filled").first).to_contain_text("y[3] = 10;")


def test_a_click_on_a_comparison_asks_why(lab):
    picture = lab.show('%compare trace.arrays["y"], x, trace=trace')
    picture.grid("error").select(0, 2)
    expect(picture.part("code")).to_contain_text("y[2] is 6, written by thread 2 of block 0")
    expect(picture.part("footer")).to_contain_text("x[0] = 1, x[1] = 2, x[2] = 3")
