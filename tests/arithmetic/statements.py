"""One form of an instruction, written with types for operands, and the PTX that runs it. Needs only Python."""

import re
from functools import cached_property

HEADER = ".version 8.8\n.target sm_90\n.address_size 64\n"


def width(type_name):
    if type_name.endswith("x2"):
        return 2 * width(type_name[:-2])
    return {"pred": 1, "carry": 1, "e4m3": 8, "e5m2": 8}.get(type_name) or int(re.sub(r"\D", "", type_name))


def plane_count(type_name):
    return max(1, width(type_name) // 32)


class Statement(str):
    """Such as `setp.lt.s32 pred|pred, s32, s32`, `mov.b64 {b32 b32}, b64` or `lop3.b32 b32, b32, b32, b32, 150`."""

    @cached_property
    def opcode(self):
        return self.split()[0]

    @cached_property
    def operands(self):
        return self.split(maxsplit=1)[1].split(", ")

    @cached_property
    def outputs(self):
        return re.findall(r"\w+", self.operands[0])

    @cached_property
    def inputs(self):
        return re.findall(r"\w+", " ".join(self.operands[1:]))

    @property
    def is_approximate(self):
        return ".approx" in self or ".full" in self

    @property
    def is_video(self):
        return self.startswith("v")

    def register_bits(self, type_name, is_output):
        """`cvt` may write a wider register, which shows how it extends its result."""
        is_extended = is_output and self.startswith("cvt") and type_name[0] in "su" and "bf16" not in self
        return max(32, width(type_name)) if is_extended else width(type_name)

    def ptx(self):
        """The instruction, on the registers that `REGISTERS` declares."""
        words = self.opcode.split(".")
        numbers = iter(range(len(self.outputs) + len(self.inputs)))

        def register(match):
            number = next(numbers)
            if match[0].isdigit() or match[0] == "carry":
                return match[0]
            return f"%b{self.register_bits(match[0], number < len(self.outputs))}_{number}"

        operands = [re.sub(r"\w+", register, operand).replace(" ", ", ") for operand in self.operands]
        for position, selector in ((int(word[1]), word[2:]) for word in words if word[0] == "@"):
            operands[position] = f"-{operands[position]}" if selector == "neg" else f"{operands[position]}.{selector}"
        opcode = ".".join(word for word in words if word[0] != "@")
        return f"{opcode} {', '.join(operands)};".replace("|carry", "").replace(", carry", "")

    def kernel(self, name, count):
        """Runs the instruction in `count` threads. Both parameters are uint32[plane][count]."""
        lines = [
            f".entry {name}(.param .u64 inputs, .param .u64 outputs) {{",
            REGISTERS,
            ".reg .b32 %w<4>; .reg .b64 %offset, %in, %out;",
            "mov.u32 %w0, %ctaid.x; mov.u32 %w1, %ntid.x; mov.u32 %w2, %tid.x; mad.lo.u32 %w0, %w0, %w1, %w2;",
            "mul.wide.u32 %offset, %w0, 4;",
            "ld.param.u64 %in, [inputs]; add.u64 %in, %in, %offset;",
            "ld.param.u64 %out, [outputs]; add.u64 %out, %out, %offset;",
        ]
        for number, type_name in enumerate(self.inputs, len(self.outputs)):
            if not type_name.isdigit():
                for word in range(plane_count(type_name)):
                    lines.append(f"ld.global.b32 %w{word}, [%in]; add.u64 %in, %in, {4 * count};")
                bits = width(type_name)
                lines.append(_FROM_WORDS["carry" if type_name == "carry" else bits].replace("$", f"%b{bits}_{number}"))
        lines.append(self.ptx())
        for number, type_name in enumerate(self.outputs):
            bits = self.register_bits(type_name, is_output=True)
            line = _TO_WORDS[type_name if bits < 32 and type_name in _TO_WORDS else bits]
            lines.append(line.replace("$", f"%b{bits}_{number}"))
            for word in range(plane_count(type_name)):
                lines.append(f"st.global.b32 [%out], %w{word}; add.u64 %out, %out, {4 * count};")
        return "\n".join([*lines, "ret; }\n"])


REGISTERS = ".reg .pred %b1_<8>; " + " ".join(f".reg .b{bits} %b{bits}_<8>;" for bits in (8, 16, 32, 64, 128))
_FROM_WORDS = {
    "carry": "add.cc.u32 %w0, %w0, 0xFFFFFFFF;",
    1: "setp.ne.u32 $, %w0, 0;",
    8: "cvt.u8.u32 $, %w0;",
    16: "cvt.u16.u32 $, %w0;",
    32: "mov.b32 $, %w0;",
    64: "mov.b64 $, {%w0, %w1};",
    128: "mov.b128 $, {%w0, %w1, %w2, %w3};",
}
_TO_WORDS = {
    "carry": "addc.u32 %w0, 0, 0;",
    1: "selp.u32 %w0, 1, 0, $;",
    8: "cvt.u32.u8 %w0, $;",
    "s8": "cvt.s32.s8 %w0, $;",
    16: "cvt.u32.u16 %w0, $;",
    # By way of u16: ptxas drops a sign extension that directly follows abs.s16 or neg.s16, even of -32768.
    "s16": "cvt.u32.u16 %w0, $; prmt.b32 %w0, %w0, 0, 0x9910;",
    32: "mov.b32 %w0, $;",
    64: "mov.b64 {%w0, %w1}, $;",
    128: "mov.b128 {%w0, %w1, %w2, %w3}, $;",
}
