"""Tiny PTX kernels that each run one wide instruction, for recording on a GPU and replaying in the simulator.

A probe knows no fragment layout and no swizzle. It fills registers, shared memory and a global array with seeded
data, runs its instruction, and hands all three back; the recording says which bits changed.
"""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import product
from math import prod

import ml_dtypes
import numpy as np

from workbench.simulator.tma_descriptors import Descriptor, dense_strides

FLOATS = {
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32, "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
}  # fmt: skip
INTEGERS = {"u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "s32": np.int32, "u64": np.uint64, "s64": np.int64}
DTYPES = FLOATS | INTEGERS
BITS = {name: 8 * np.dtype(dtype).itemsize for name, dtype in DTYPES.items()} | {"s8": 8, "s4": 4, "u4": 4, "b1": 1}
HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"
SLACK = 64  # bytes after a tensor map's array, where a stray store would show


def noise(seed, size):
    """Bytes that depend on no library's random generator."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(size), np.uint8).copy()


def draw(seed, kind, size, style):
    """`size` bytes of one PTX type: small "integers", "reals" of mixed size, "edges" of the range, or any "bits"."""
    if style == "bits" or kind not in FLOATS:
        data = noise(seed, size)
        if style == "edges" and kind == "s32":  # close to overflow, to show saturation
            return ((data.view(np.int32) >> 14) ^ np.int32(0x7FFFFFFF)).view(np.uint8)
        return (data.view(np.int32) >> 24).view(np.uint8) if style == "integers" and kind == "s32" else data
    dtype = FLOATS[kind]
    words = noise(seed, 4 * size // np.dtype(dtype).itemsize).view(np.int32)
    if style == "integers":
        return (words % 5 - 2).astype(np.float32).astype(dtype).view(np.uint8)
    values = np.ldexp(words / (2**31 - 1), words % 7 - 3)
    if style == "edges":
        limits = ml_dtypes.finfo(dtype)
        values = values * float(limits.smallest_normal) ** (words % 11 % 3 / 2)
        for turn, special in enumerate([0.0, -0.0, np.inf, -np.inf, np.nan, float(limits.max)]):
            values[words % 251 == turn] = special
    return values.astype(dtype).view(np.uint8)


@dataclass
class Probe:
    name: str
    body: str  # may use %a0.., %thread, %tile (shared address), %memory, %map, %barrier, and scratch %x, %y, %w, %v, %p
    registers: dict = field(default_factory=dict)  # letter: (count, type of the contents, or None for zeros)
    shared: tuple = (0, "u8")  # bytes, type
    memory: tuple = (16, "u8")
    tensor: tuple | None = None  # shape, box, swizzle of a map over the start of `memory`
    style: str = "bits"
    threads: int = 32

    @property
    def entry(self):
        return "probe_" + hashlib.sha1(self.name.encode()).hexdigest()[:12]

    def buffers(self):
        """The bytes of the registers, of shared memory and of the global array."""
        planes = [np.zeros(16, np.uint8)]
        for letter, (count, kind) in self.registers.items():
            size = count * self.threads * (8 if kind == "f64" else 4)
            planes.append(draw(self.name + letter, kind, size, self.style) if kind else np.zeros(size, np.uint8))
        shared = draw(self.name + "shared", self.shared[1], max(self.shared[0], 16), self.style)
        memory = draw(self.name + "memory", self.memory[1], self.memory[0], self.style)
        return [np.concatenate(planes), shared, memory]

    def mapped(self, memory):
        """The part of `memory` that the tensor map describes."""
        shape, kind = self.tensor[0], self.memory[1]
        return memory[: prod(shape) * BITS[kind] // 8].view(DTYPES[kind]).reshape(shape)

    def ptx(self):
        declarations, loads, stores, offset = [], [], [], 16
        for letter, (count, kind) in self.registers.items():
            width = 8 if kind == "f64" else 4
            declarations.append(f".reg .b{8 * width} %{letter}<{count}>;")
            for number in range(count):
                place = f"[%own{width}+{offset}]"
                loads.append(f"ld.global.b{8 * width} %{letter}{number}, {place};")
                stores.append(f"st.global.b{8 * width} {place}, %{letter}{number};")
                offset += width * self.threads
        return KERNEL.format(
            entry=self.entry,
            map_parameter=", .param .align 64 .b8 map[128]" if self.tensor else "",
            map_address="mov.u64 %map, map; cvta.param.u64 %map, %map;" if self.tensor else "",
            size=max(self.shared[0], 16),
            step=16 * self.threads,
            declarations="\n".join(declarations),
            loads="\n".join(loads),
            stores="\n".join(stores),
            body=self.body,
        )


KERNEL = """
.visible .entry {entry}(.param .u64 registers, .param .u64 image, .param .u64 memory{map_parameter})
{{
.shared .align 1024 .b8 tile[{size}];
.shared .align 8 .b64 barrier;
.reg .b32 %thread, %tile, %barrier, %x, %y, %q<4>;
.reg .b64 %own4, %own8, %image, %memory, %map, %w, %v;
.reg .pred %p;
{declarations}
mov.u32 %thread, %tid.x; mov.u32 %tile, tile; mov.u32 %barrier, barrier;
ld.param.u64 %w, [registers]; ld.param.u64 %image, [image]; ld.param.u64 %memory, [memory];
mad.wide.u32 %own4, %thread, 4, %w; mad.wide.u32 %own8, %thread, 8, %w;
{map_address}
{loads}
shl.b32 %x, %thread, 4;
FILL: setp.ge.u32 %p, %x, {size}; @%p bra FILLED;
mad.wide.u32 %w, %x, 1, %image; add.u32 %y, %x, %tile;
ld.global.v4.b32 {{%q0, %q1, %q2, %q3}}, [%w]; st.shared.v4.b32 [%y], {{%q0, %q1, %q2, %q3}};
add.u32 %x, %x, {step}; bra FILL;
FILLED: setp.eq.u32 %p, %thread, 0; @%p mbarrier.init.shared.b64 [%barrier], 1;
fence.proxy.async; bar.sync 0;
{body}
bar.sync 0;
{stores}
shl.b32 %x, %thread, 4;
DUMP: setp.ge.u32 %p, %x, {size}; @%p bra DUMPED;
mad.wide.u32 %w, %x, 1, %image; add.u32 %y, %x, %tile;
ld.shared.v4.b32 {{%q0, %q1, %q2, %q3}}, [%y]; st.global.v4.b32 [%w], {{%q0, %q1, %q2, %q3}};
add.u32 %x, %x, {step}; bra DUMP;
DUMPED: ret;
}}
"""


def vector(letter, count):
    return "{" + ", ".join(f"%{letter}{number}" for number in range(count)) + "}"


def register_count(elements, kind):
    return elements * BITS[kind] // (32 * (64 if kind == "f64" else 32))


def matrix_moves():
    scattered_rows = "mul.lo.u32 %x, %thread, 11; and.b32 %x, %x, 63; mad.lo.u32 %x, %x, 16, %tile;\n"
    for count, trans in product((1, 2, 4), ("", ".trans")):
        form, registers = f"sync.aligned.m8n8.x{count}{trans}.shared.b16", vector("a", count)
        for name, operands in ("ldmatrix", f"{registers}, [%x]"), ("stmatrix", f"[%x], {registers}"):
            yield Probe(
                f"{name}.{form}", f"{scattered_rows}{name}.{form} {operands};", {"a": (count, "u16")}, (1024, "u8")
            )
    generic = "cvt.u64.u32 %w, %x; cvta.shared.u64 %w, %w; ldmatrix.sync.aligned.m8n8.x2.b16 {%a0, %a1}, [%w+16];"
    yield Probe("ldmatrix generic", scattered_rows + generic, {"a": (2, None)}, (1040, "u8"))
    yield Probe("movmatrix", "movmatrix.sync.aligned.m8n8.trans.b16 %a1, %a0;", {"a": (2, "u16")})


def product_probe(opcode, counts, kinds, style):
    """D = A B + C, all in registers. D starts with noise only where it needs 64 bits."""
    registers = dict(zip("dabc", zip(counts, ["f64" if kinds[0] == "f64" else None, *kinds[1:]])))
    operands = ", ".join(vector(letter, count) for letter, count in zip("dabc", counts))
    return Probe(f"{opcode} {style}", f"{opcode} {operands};", registers, style=style)


def pairs(*kinds):
    return list(product(kinds, kinds))


MMA_FORMS = [  # shapes, (A, B) types, accumulator types
    ([(16, 8, 8), (16, 8, 16)], pairs("f16"), ["f16", "f32"]),
    ([(16, 8, 8), (16, 8, 16)], pairs("bf16"), ["f32"]),
    ([(16, 8, 4), (16, 8, 8)], pairs("tf32"), ["f32"]),
    ([(16, 8, 16), (16, 8, 32)], pairs("e4m3", "e5m2"), ["f16", "f32"]),
    ([(8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)], pairs("f64"), ["f64"]),
    ([(8, 8, 16), (16, 8, 16), (16, 8, 32)], pairs("s8", "u8"), ["s32"]),
    ([(8, 8, 32), (16, 8, 32), (16, 8, 64)], pairs("s4", "u4"), ["s32"]),
    ([(8, 8, 128), (16, 8, 128), (16, 8, 256)], pairs("b1"), ["s32"]),
]


def variants(kind):
    """The modifier and the style of data for each probe of a product."""
    if kind == "b1":
        return [(".and.popc", "integers"), (".xor.popc", "integers")]
    if kind in FLOATS:
        return [("", "integers"), ("", "reals"), ("", "edges")]
    return [("", "edges"), (".satfinite", "edges")]


def mma():
    for shapes, inputs, accumulators in MMA_FORMS:
        for (m, n, k), (a, b), c in product(shapes, inputs, accumulators):
            counts = [register_count(*operand) for operand in ((m * n, c), (m * k, a), (k * n, b), (m * n, c))]
            for modifier, style in variants(a):
                opcode = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.{c}.{a}.{b}.{c}{modifier}"
                yield product_probe(opcode, counts, (c, a, b, c), style)
    for (a, b), (d, c) in product(pairs("row", "col"), [("f16", "f16"), ("f32", "f16"), ("f32", "f32")]):
        counts = [BITS[d] // 4, 2, 2, BITS[c] // 4]
        opcode = f"mma.sync.aligned.m8n8k4.{a}.{b}.{d}.f16.f16.{c}"
        for style in ("integers", "reals") if a == b == "row" else ("integers",):
            yield product_probe(opcode, counts, (d, "f16", "f16", c), style)


WMMA_SHAPES = [(16, 16, 16), (8, 32, 16), (32, 8, 16)]
WMMA_FORMS = [  # shapes, input types, accumulator types
    (WMMA_SHAPES, ["f16"], ["f16", "f32"]),
    (WMMA_SHAPES, ["bf16"], ["f32"]),
    (WMMA_SHAPES, ["s8", "u8"], ["s32"]),
    ([(16, 16, 8)], ["tf32"], ["f32"]),
    ([(8, 8, 4)], ["f64"], ["f64"]),
    ([(8, 8, 32)], ["s4", "u4"], ["s32"]),
    ([(8, 8, 128)], ["b1"], ["s32"]),
]


def wmma_count(role, elements, kind):
    return 8 if kind == "f16" and role in "ab" else register_count(elements, kind)


def wmma_moves():
    fragments = {}
    for shapes, inputs, accumulators in WMMA_FORMS:
        for m, n, k in shapes:
            for role, size, kinds in ("a", (m, k), inputs), ("b", (k, n), inputs), ("c", (m, n), accumulators):
                fragments |= {(role, f"m{m}n{n}k{k}", kind): size for kind in kinds}
    for ((role, shape, kind), (rows, columns)), layout in product(fragments.items(), ("row", "col")):
        if BITS[kind] < 8 and layout != {"a": "row", "b": "col"}[role]:
            continue
        lines, length = (rows, columns) if layout == "row" else (columns, rows)
        stride = length + 256 // BITS[kind]
        count, size = wmma_count(role, rows * columns, kind), lines * stride * BITS[kind] // 8
        form, registers = f"sync.aligned.{layout}.{shape}", {"a": (count, kind)}
        load = f"wmma.load.{role}.{form}.shared.{kind}"
        yield Probe(load, f"{load} {vector('a', count)}, [%tile], {stride};", registers, shared=(size, "u8"))
        if role == "c":
            store = f"wmma.store.d.{form}.global.{kind}"
            yield Probe(store, f"{store} [%memory], {vector('a', count)}, {stride};", registers, memory=(size, "u8"))
        if shape == "m8n32k16" and kind == "f16":
            load = f"wmma.load.{role}.{form}.{kind}"
            yield Probe(f"{load} no stride", f"{load} {vector('a', count)}, [%memory];", registers, memory=(size, "u8"))


def wmma_products():
    for shapes, inputs, accumulators in WMMA_FORMS:
        for (m, n, k), a, (d, c) in product(shapes, inputs, pairs(*accumulators)):
            counts = [wmma_count(*one) for one in (("d", m * n, d), ("a", m * k, a), ("b", k * n, a), ("c", m * n, c))]
            types = f"{d}.{c}" if a == "f16" else f"{d}.{a}.{a}.{c}"
            for layouts in pairs("row", "col") if BITS[a] >= 8 and d == c else [("row", "col")]:
                for modifier, style in variants(a)[: 2 if layouts == ("row", "col") else 1]:
                    form = f"sync.aligned.{'.'.join(layouts)}.m{m}n{n}k{k}.{types}"
                    opcode = f"wmma.mma{modifier}.{form}" if a == "b1" else f"wmma.mma.{form}{modifier}"
                    yield product_probe(opcode, counts, (d, a, a, c), style)


def wgmma_probe(n=16, a="f16", b=None, d="f32", swizzle=0, transposed=(0, 0), signs=(1, 1), keep=1, **options):
    b, in_registers = b or a, options.get("in_registers", False)
    name = f"wgmma n{n} {d}.{a}.{b} swizzle {swizzle} transposed {transposed} signs {signs} keep {keep} {options}"
    leading, stride = options.get("offsets", (3072, 1024) if swizzle else (640, 256))
    fields = (leading >> 4) << 16 | (stride >> 4) << 32 | options.get("base", 0) << 49
    fields |= {0: 0, 128: 1, 64: 2, 32: 3}[swizzle] << 62
    count = 16 * n * BITS[d] // 1024
    operands = [vector("d", count), vector("a", 4) if in_registers else "%w", "%v", "%p"]
    operands += signs if a in FLOATS else ()
    operands += transposed[in_registers:] if BITS[a] == 16 else ()
    opcode = f"wgmma.mma_async.sync.aligned.m64n{n}k{256 // BITS[a]}.{d}.{a}.{b}{options.get('modifier', '')}"
    # The start address is not masked to 18 bits, which a GPU does not need either.
    body = f"""
        add.u32 %x, %tile, {options.get("start", 0)}; shr.u32 %x, %x, 4; cvt.u64.u32 %w, %x;
        or.b64 %w, %w, {fields:#x}; add.u64 %v, %w, 128; setp.ne.u32 %p, {keep}, 0;
        wgmma.fence.sync.aligned;
        {opcode} {", ".join(map(str, operands))};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    registers = {"d": (count, d)} | ({"a": (4, a)} if in_registers else {})
    shared = (36864 if n > 40 else 16384, "e5m2" if "e5m2" in (a, b) else a)
    return Probe(name, body, registers, shared, style=options.get("style", "integers"), threads=128)


def wgmma():
    for swizzle, transposed in product((0, 32, 64, 128), pairs(0, 1)):
        yield wgmma_probe(24, swizzle=swizzle, transposed=transposed)
    for swizzle, major in product((0, 32, 64, 128), (0, 1)):
        yield wgmma_probe(72, "bf16", swizzle=swizzle, transposed=(0, major), in_registers=True, keep=0)
        for start, base in (32, 0), (128, 0), (384, 3), (0, 5), (16, 0), (112, 0):
            yield wgmma_probe(8, swizzle=swizzle, transposed=(major, major), start=start, base=base, keep=0)
        yield wgmma_probe(8, swizzle=swizzle, transposed=(major, major), offsets=(272, 400), keep=0)
    for n in 8, 40, 128, 256:
        yield wgmma_probe(n, swizzle=128, keep=0)
    for signs, in_registers in product([(-1, 1), (1, -1), (-1, -1)], (False, True)):
        yield wgmma_probe(8, d="f16", signs=signs, in_registers=in_registers)
    floats = [("f16", "f16", "f16"), ("f16", "f16", "f32"), ("bf16", "bf16", "f32"), ("tf32", "tf32", "f32")]
    floats += [("e4m3", "e4m3", "f32"), ("e5m2", "e5m2", "f32"), ("e4m3", "e4m3", "f16"), ("e4m3", "e5m2", "f32")]
    for a, b, d in floats:
        yield wgmma_probe(16, a, b, d, in_registers=True)
        for style in "integers", "reals", "edges":
            yield wgmma_probe(8, a, b, d, swizzle=64, style=style)
    for (a, b), in_registers in product(pairs("s8", "u8"), (False, True)):
        yield wgmma_probe(8, a, b, "s32", swizzle=32, in_registers=in_registers)
    for modifier in "", ".satfinite":
        yield wgmma_probe(8, "s8", d="s32", modifier=modifier, style="edges")


TO_SHARED = "shared::cluster.global.mbarrier::complete_tx::bytes"
TO_GLOBAL = "global.shared::cta"
EVICT_FIRST = "0x12F0000000000000"


def awaited(copy, size):
    """Thread 0 issues a copy and polls a bounded number of times; %a0 says whether `size` bytes arrived."""
    return f"""
        @!%p bra DONE;
        mbarrier.arrive.expect_tx.shared.b64 _, [%barrier], {size};
        {copy};
        mov.u32 %x, 0;
        POLL: mbarrier.test_wait.parity.shared.b64 %p, [%barrier], 0; selp.u32 %a0, 1, 0, %p; @%p bra DONE;
        add.u32 %x, %x, 1; setp.lt.u32 %p, %x, 200000; @%p bra POLL;
        DONE:"""


def committed(copy):
    return f"@!%p bra DONE; {copy}; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; DONE:"


def tensor_probe(action, kind, shape, box, corner, swizzle=0, offset=0, rank=None, hint=False, style="bits"):
    """`action` is "load", "store" or a reduction. `shape`, `box` and `corner` are in NumPy's order."""
    name = f"tensor {action} {kind} {shape} box {box} at {corner} swizzle {swizzle} +{offset} rank {rank} hint {hint}"
    place = f"[%map, {{{', '.join(map(str, reversed(corner)))}}}]"
    form, size = f"async.bulk.tensor.{rank or len(shape)}d", prod(box) * BITS[kind] // 8
    modifier, policy = (".L2::cache_hint", f", {EVICT_FIRST}") if hint else ("", "")
    if action == "load":
        body = awaited(f"cp.{form}.{TO_SHARED}{modifier} [%tile+{offset}], {place}, [%barrier]{policy}", size)
    else:
        opcode = f"cp.{form}.{TO_GLOBAL}.tile" if action == "store" else f"cp.reduce.{form}.{TO_GLOBAL}.{action}"
        body = committed(f"{opcode}.bulk_group{modifier} {place}, [%tile+{offset}]{policy}")
    shared = (1024 + offset + max(size, prod(box[:-1]) * swizzle), kind)
    memory = (prod(shape) * BITS[kind] // 8 + SLACK, kind)
    return Probe(name, body, {"a": (1, None)}, shared, memory, (shape, box, swizzle), style)


def tensor_copies():
    for action in "load", "store":
        for swizzle, offset in product((0, 32, 64, 128), (0, 384)):
            yield tensor_probe(action, "f16", (12, 72), (10, (swizzle or 48) // 2), (1, 8), swizzle, offset)
        for swizzle, width in (32, 16), (64, 16), (64, 32), (64, 48), (128, 16), (128, 64), (128, 80):
            yield tensor_probe(action, "u8", (12, 96), (9, width), (2, 16), swizzle)
        for swizzle in 0, 64:
            yield tensor_probe(action, "f32", (50,), (16,), (40,), swizzle)
            yield tensor_probe(action, "u8", (37,), (64,), (0,), swizzle)
            yield tensor_probe(action, "f64", (3, 5, 10), (2, 3, 8), (2, 3, 4), swizzle)
            yield tensor_probe(action, "u32", (3, 2, 4, 20), (2, 2, 3, 16), (1, 1, 0, 8), swizzle)
            yield tensor_probe(action, "u16", (2, 3, 2, 3, 40), (2, 2, 1, 2, 32), (0, 2, 1, 1, 16), swizzle)
        yield tensor_probe(action, "f32", (4, 8), (8, 16), (0, 0), hint=True)
        yield tensor_probe(action, "f32", (4, 8), (2, 4), (4, 8))
    yield tensor_probe("load", "f32", (6, 12), (4, 8), (-1, -4))
    yield tensor_probe("load", "bf16", (4, 4, 64), (3, 3, 64), (-2, -1, -16), 128)
    yield tensor_probe("load", "f32", (6, 12), (4, 8), (-(2**31), 2**31 - 4))


REDUCTIONS = {
    "add": ["u32", "s32", "u64", "f16", "bf16", "f32", "f64"],
    "min": ["u32", "s32", "u64", "s64", "f16", "bf16"],
    "max": ["u32", "s32", "u64", "s64", "f16", "bf16"],
    "inc": ["u32"],
    "dec": ["u32"],
    "and": ["u32", "u64"],
    "or": ["u32", "u64"],
    "xor": ["u32", "u64"],
}


def bulk_copies():
    done, data = {"a": (1, None)}, (1024, "u8")
    copies = {
        "to shared": awaited(f"cp.async.bulk.{TO_SHARED} [%tile+16], [%memory+48], 208, [%barrier]", 208),
        "to shared::cta": awaited(
            "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint"
            f" [%tile], [%memory], 64, [%barrier], {EVICT_FIRST}",
            64,
        ),
        "to global": committed(f"cp.async.bulk.{TO_GLOBAL}.bulk_group [%memory+32], [%tile+80], 112"),
        "of nothing": committed(f"mov.u32 %x, 0; cp.async.bulk.{TO_GLOBAL}.bulk_group [%memory], [%tile], %x"),
    }
    for name, body in copies.items():
        yield Probe(f"bulk {name}", body, done, data, data)
    for operation, kinds in REDUCTIONS.items():
        for kind in kinds:
            written = f"b{BITS[kind]}" if operation in ("and", "or", "xor") else kind
            written = f"noftz.{kind}" if operation == "add" and BITS[kind] == 16 else written
            opcode = f"cp.reduce.async.bulk.{TO_GLOBAL}.bulk_group.{operation}.{written}"
            size = 2048 if kind in FLOATS else 128
            body = committed(f"{opcode} [%memory], [%tile], {size}")
            yield Probe(opcode, body, done, (size, kind), (size, kind), style="edges" if kind in FLOATS else "bits")
            width = 256 // BITS[kind]
            style = "edges" if kind in FLOATS else "bits"
            yield tensor_probe(operation, kind, (16, width * 3 // 2), (16, width), (1, width // 2), 32, style=style)


def doubtful_copies():
    """Copies that a GPU may refuse. The recording says which it does."""
    plain = "f32", (8, 16), (4, 8)
    for action in "load", "store":
        yield tensor_probe(action, *plain, (0, 1))
        yield tensor_probe(action, *plain, (0, 0), offset=64)
        yield tensor_probe(action, *plain, (0,), rank=1)
        yield tensor_probe(action, *plain, (0, 0, 0), rank=3)
    yield tensor_probe("load", "f32", (64,), (16,), (2,))
    yield tensor_probe("load", *plain, (0, 17))
    yield tensor_probe("store", *plain, (-1, 0))
    yield tensor_probe("store", *plain, (0, -4))
    yield tensor_probe("add", *plain, (-1, 0), style="integers")
    yield tensor_probe("add", "f32", (50,), (16,), (40,), style="integers")
    for operation, kind in [
        ("min", "f32"), ("max", "f64"), ("add", "u8"), ("add", "u16"), ("add", "s64"), ("inc", "s32"), ("inc", "u64"),
        ("and", "s32"), ("xor", "s64"), ("or", "f32"), ("or", "u16"),
    ]:  # fmt: skip
        yield tensor_probe(operation, kind, (2, 16), (2, 16), (0, 0))
    for name, operands in {"size": "[%memory], [%tile], %x", "global": "[%memory+8], [%tile], 32"}.items():
        copy = f"mov.u32 %x, 24; add.u32 %x, %x, %thread; cp.async.bulk.{TO_GLOBAL}.bulk_group {operands}"
        yield Probe(f"bulk with a misaligned {name}", committed(copy), {}, (64, "u8"), (64, "u8"))
    within = "shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
    for opcode in f"cp.async.bulk.{within}", f"cp.reduce.async.bulk.{within}.add.u32":
        yield Probe(
            opcode, awaited(f"{opcode} [%tile], [%tile+128], 64, [%barrier]", 64), {"a": (1, None)}, (256, "u8")
        )


def doubtful_strides():
    """wmma loads whose rows are less aligned than the manual asks. The hardware minds only some."""
    for form, space, kind, count, stride in [
        ("a.row.m16n16k16", "shared", "f16", 8, 20), ("a.col.m16n16k16", "shared", "f16", 8, 20),
        ("b.col.m16n16k16", "shared", "bf16", 4, 20), ("a.row.m16n16k16", "global", "f16", 8, 18),
        ("a.col.m16n16k16", "global", "f16", 8, 18), ("b.row.m16n16k16", "global", "f16", 8, 17),
        ("a.row.m16n16k16", "shared", "s8", 2, 20), ("a.col.m16n16k16", "shared", "s8", 2, 17),
        ("a.row.m16n16k8", "shared", "tf32", 4, 9), ("c.row.m16n16k16", "shared", "f32", 8, 18),
        ("c.row.m16n16k16", "shared", "f32", 8, 17), ("c.col.m16n16k16", "shared", "f32", 8, 17),
        ("c.row.m16n16k16", "shared", "f16", 4, 18),
    ]:  # fmt: skip
        load = f"wmma.load.{form[0]}.sync.aligned{form[1:]}.{space}.{kind}"
        body = f"{load} {vector('a', count)}, [{'%tile' if space == 'shared' else '%memory'}], {stride};"
        yield Probe(f"{load} stride {stride}", body, {"a": (count, None)}, (1280, "u8"), (1280, "u8"))


FAMILIES = {
    family.__name__: list(family())
    for family in (
        *(matrix_moves, mma, wmma_moves, wmma_products, wgmma, tensor_copies, bulk_copies),
        *(doubtful_copies, doubtful_strides),
    )
}


def dense_map(dtype, shape, box, swizzle):
    return Descriptor(dtype.name, dtype.itemsize, shape, box, swizzle, dense_strides(shape, dtype.itemsize))


def random_tensor_maps(count=3000):
    """(dtype, shape, bytes past alignment, box, swizzle) for maps that are good or break a rule or two."""
    extents = [1, 2, 3, 4, 8, 12, 16, 17, 32, 48, 64, 100, 128, 256, 1000, 1024, 0, 2**20, 2**32, 2**32 + 16]
    sides = [1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 32, 64, 3, 7, 24, 57, 128, 228, 256, 257, 0]
    for number in range(count):
        dice = iter(noise(f"map {number}", 32).tolist())

        def pick(options, dice=dice):
            return options[next(dice) % len(options)]

        rank = pick([1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6])
        shape = (*(pick(extents) for _ in range(rank - 1)), pick(extents + [16, 32, 64, 256] * 4))
        box = (*(pick(sides) for _ in range(rank - 1)), pick(sides + [16, 32] * 6))
        dtype = np.dtype(pick([np.uint8, np.int16, np.float16, np.int32, np.float32, np.float64]))
        if prod(shape[1:]) * dtype.itemsize < 2**63:
            yield dtype, shape, pick([0] * 8 + [16, 32, 48, 8]), box, pick([0, 0, 0, 32, 64, 128])


def save_recording(path, results, driver_verdicts):
    """`results` has, for each probe, the bits that it changed or the name of the error that stopped it."""
    index = {name: result if isinstance(result, str) else len(result) for name, result in results.items()}
    changes = np.concatenate([result for result in results.values() if not isinstance(result, str)])
    np.savez_compressed(path, index=json.dumps(index).encode(), changes=changes, driver_verdicts=driver_verdicts)


def load_recording(path):
    with np.load(path) as recording:
        results, changes = json.loads(recording["index"].item()), recording["changes"]
        for name, size in results.items():
            if isinstance(size, int):
                results[name], changes = changes[:size], changes[size:]
        return results, recording["driver_verdicts"]
