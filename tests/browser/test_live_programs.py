"""A whole program's timeline, in real JupyterLab."""

from playwright.sync_api import expect

PROGRAM = """%%cuda --trace
#include <cstdio>
__global__ void fill(int* x) { x[threadIdx.x] = 7; }

int main() {
    int* x;
    cudaMallocManaged(&x, 32 * sizeof(int));
    fill<<<1, 32>>>(x);
    printf("%d\\n", x[3]);
    cudaFree(x);
}
"""


def test_hover_a_race_and_click_into_a_launch_and_back(lab):
    picture = lab.show(PROGRAM)
    timeline = picture.grid("What it asked for")
    expect(timeline.hover(0, 0)).to_contain_text("line 7, 128 bytes")
    expect(timeline.hover(1, 0)).to_contain_text("Race on x[3]")
    expect(timeline.hover(1, 1)).to_contain_text("fill<<<1, 32>>>")
    timeline.select(1, 1)
    expect(picture.grid("x").hover(0, 3)).to_contain_text("thread 3")
    picture.click(picture.button("↩ timeline"))
    expect(picture.part("title")).to_contain_text("with 1 finding")
