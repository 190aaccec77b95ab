"""How long each kind of picture takes to draw, and how much it adds to a saved notebook.

    python tests/benchmarks/pictures.py

"Output" is the CPU time to make the PNG and the widget; "live" adds packing the data that a large picture sends
afterwards. The first row also pays for imports. The size includes saved widget state.
"""

import base64
import json
import time

import numpy as np
from ipywidgets import embed, widget_serialization

import workbench as wb

TRANSPOSE = """
__global__ void transpose(float* out, const float* in, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[x * n + y] = in[y * n + x];
}
"""
SIZE_LIMIT_KB = 300


def examples():
    """Each picture's name, its object, and its time limit in seconds if it has one."""
    yield "64x64 layout, first picture", wb.layout("(64,64):(64,1)"), 1
    yield "64x64 swizzled layout", wb.layout("Sw<3,3,3> o (64,64):(64,1)"), 1
    yield "16x8x16 MMA", wb.layout("SM80_16x8x16_F32F16F16F32_TN"), None
    noise = np.random.default_rng(0).random((2, 1024, 1024), np.float32)
    yield "1024x1024 array's strides", wb.layout(noise[0].T), 2
    yield "1024x1024 tiles", wb.tiles((1024, 1024), (128, 128), (16, 16)), 2
    yield "1024x1024 comparison", wb.compare(*noise), 2
    yield "1024x1024 threads", wb.threads((32, 32), (32, 32)), 2
    transpose = wb.compile(TRANSPOSE).transpose
    yield "64x64 trace", transpose[(2, 2), (32, 32)].trace(*noise[:, :64, :64].copy(), 64), None
    trace = transpose[(32, 32), (32, 32)].trace(*noise, 1024)
    yield "1024x1024 trace, one array", trace.show("out"), 2
    yield "1024x1024 trace, both arrays", trace, None


def measure(shown):
    start = time.process_time()
    bundle = shown._repr_mimebundle_()
    output_seconds = time.process_time() - start
    model_id = bundle["application/vnd.jupyter.widget-view+json"]["model_id"]
    widget = widget_serialization["from_json"](f"IPY_MODEL_{model_id}", None)
    if not widget.packed:
        widget._answer({}, [])
    live_seconds = time.process_time() - start
    bundle["image/png"] = base64.b64encode(bundle["image/png"]).decode()
    saved = json.dumps([bundle, embed.dependency_state(widget, drop_defaults=False)], indent=1)
    return output_seconds, live_seconds, len(saved) / 1000


def main():
    print(f"{'picture':32} {'output s':>9} {'live s':>7} {'limit s':>8} {'saved KB':>9}")
    for name, shown, limit in examples():
        output, live, size = measure(shown)
        verdict = "  OVER" if size > SIZE_LIMIT_KB or (limit and live > limit) else ""
        print(f"{name:32} {output:9.2f} {live:7.2f} {limit or '':>8} {size:9.0f}{verdict}")


if __name__ == "__main__":
    main()
