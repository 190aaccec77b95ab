"""Screenshot live pictures in JupyterLab, for the README and the docs. Needs Chromium on the PATH.

python docs/images/make_images.py
"""

import io
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from browser.jupyter_lab import open_lab  # noqa: E402

TRANSPOSE = """%%cuda
__global__ void transpose(float* out,
                          const float* in, int n) {
  __shared__ float tile[16][16];
  int x = threadIdx.x, left = blockIdx.x * 16;
  int y = threadIdx.y, top = blockIdx.y * 16;
  tile[y][x] = in[(top + y) * n + left + x];
  __syncthreads();
  out[(left + y) * n + top + x] = tile[x][y];
}
"""
TRACE = """matrix = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
%trace transpose[(2, 2), (16, 16)](np.zeros_like(matrix), matrix, 32)"""
THREADS = """wb.threads((3, 2), (8, 8), shape=(18, 20),
           index="(blockIdx.y * 8 + threadIdx.y) * 20 + blockIdx.x * 8 + threadIdx.x")"""
SWIZZLE = 'wb.layout("(16,16):(16,1)", "Sw<4,0,4> o (16,16):(16,1)", color="bank")'
BLOCK_SUM = re.search(r"```cuda\n(.*?)```", (HERE.parent / "debugging.md").read_text(encoding="utf-8"), re.DOTALL)[1]
STEPS = """trace = block_sum[1, 16].trace(np.zeros(1, np.float32), np.arange(16, dtype=np.float32))
trace.steps().show(line=10, visit=1, thread=3)"""


def save(picture, name):
    picture.page.evaluate("document.activeElement.blur()")
    image = Image.open(io.BytesIO(picture.page.screenshot(clip=picture.root.bounding_box()))).convert("RGB")
    image.quantize(256, kmeans=1, dither=Image.Dither.NONE).save(HERE / name, optimize=True)


def main():
    with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        lab.run("import numpy as np\nimport workbench as wb\n%load_ext workbench")
        lab.run(TRANSPOSE)
        picture = lab.show(TRACE)
        picture.slide("block", 2)
        picture.grid("tile").hover(12, 1)
        save(picture, "trace.png")

        lab.run(BLOCK_SUM)
        save(lab.show(STEPS), "steps.png")

        picture = lab.show(THREADS)
        picture.grid(1).hover(3, 2)
        save(picture, "threads.png")

        picture = lab.show(SWIZZLE)
        lab.set_theme("Dark")
        picture.grid(1).hover(5, 3)
        save(picture, "layouts.png")


if __name__ == "__main__":
    main()
