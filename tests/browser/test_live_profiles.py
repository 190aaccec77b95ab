"""The profile's picture in real JupyterLab."""

from playwright.sync_api import expect

KERNEL = """%%cuda
__global__ void every(float* y, const float* x, int step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2 * x[i * step];
}
"""


def test_two_profiles_share_a_roofline(lab):
    lab.run(KERNEL)
    lab.run("y, x = np.zeros((2, 2**24), np.float32)")
    picture = lab.show("%profile every[4096, 256](y, x, 16), every[4096, 256](y, x, 1)")
    expect(picture.part("note").filter(has_text="Uncoalesced")).to_have_count(1)
    expect(picture.part("dot")).to_have_count(2)
    picture.part("dot").first.hover()
    expect(picture.tooltip).to_contain_text("operations a byte")
    frame, dot = picture.part("plot-frame").bounding_box(), picture.part("dot").first.bounding_box()
    assert 0 < dot["x"] - frame["x"] < frame["width"] and 0 < dot["y"] - frame["y"] < frame["height"]
