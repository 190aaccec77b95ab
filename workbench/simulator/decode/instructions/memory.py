"""Loads, stores, atomics, copies and address conversions."""

from ....ptx.syntax import TYPE_BITS, Address, Operand, Register, Symbol
from ...core import codes
from ...core.codes import BIAS, SPARE_PLANE, TAG_SHIFT, ZERO_PLANE, Channel, Flag, OpKind, Space
from ...decoded import ParameterPreset
from ...operands import flattened, planes_for
from ...words import NotImplementedHere, Words
from ..assembler import Assembler
from .table import ORDERS, SCOPES, SINK, SPACES, instruction

_TYPES = TYPE_BITS.keys() - {"pred"}
_CACHE_HINTS = ("ca", "cg", "cs", "lu", "wb", "wt", "nc", "mmio", "unified")
_VECTORS = {"v2": 2, "v4": 4, "v8": 8}
_MOVES = {1: "mov.b32", 2: "mov.b64", 4: "mov.b128"}
_UPDATES = ("add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas")
_ADDITIONS = dict.fromkeys(["u32", "s32", "u64"], Flag.ADDS_INTEGERS) | {"f32": Flag.ADDS_FLOATS}
# The tags of each space. On a GPU, parameters lie in the global window.
_WINDOWS = {
    Space.SHARED: (codes.SHARED_TAGS, codes.PARAMETER_TAGS),
    Space.PARAMETER: (codes.PARAMETER_TAGS, codes.LOCAL_TAGS),
    Space.LOCAL: (codes.LOCAL_TAGS, codes.CONST_TAGS),
    Space.CONST: (codes.CONST_TAGS, codes.END_OF_TAGS),
    Space.GLOBAL: (0, codes.SHARED_TAGS),
}


def _drop_cache_hints(words: Words) -> None:
    if "L2::cache_hint" in words.modifiers and words.operands:
        words.operands.pop()
    words.allow(*_CACHE_HINTS, *(word for word in words.modifiers if word.startswith(("L1::", "L2::"))))


class _Shape:
    """The modifiers that every access has."""

    def __init__(self, out: Assembler, words: Words) -> None:
        _drop_cache_hints(words)
        self.out = out
        self.flags = words.choose({**ORDERS, "cv": Flag.VOLATILE}, 0) | words.choose(SCOPES, 0)
        self.space, self.count, self.type = (
            words.choose(SPACES, Space.NONE),
            words.choose(_VECTORS, 1),
            words.one_of(_TYPES),
        )
        self.size, self.planes = TYPE_BITS[self.type] // 8, planes_for(self.type)
        if self.count * self.size > 32:
            raise NotImplementedHere

    def elements(self, operand: Operand) -> list[Operand]:
        elements = flattened([operand])
        if len(elements) != self.count:
            self.out.malformed(f"expected {self.count} registers, but found {len(elements)}")
        return elements

    def words_of(self, firsts: list[int]) -> list[int]:
        return [first + word for first in firsts for word in range(self.planes)]

    def emit(self, kind: OpKind, address: Operand, planes: list[int], flags: int = 0, **fields: int) -> int:
        base, offset = self.out.address(address, self.space)
        fields |= {"width": self.count * self.size, "item": min(self.size, 4)}
        flags |= self.flags | (Flag.SIGNED if self.type[0] == "s" else 0)
        is_plain = not (flags & (Flag.VOLATILE | Flag.ATOMIC)) and self.space in (Space.GLOBAL, Space.SHARED)
        overwrites_address = kind == OpKind.LOAD and base[0] in planes
        flags |= Flag.USUAL if is_plain and self.size >= 4 and not overwrites_address else 0
        flags |= Flag.ONE_WORD if flags & Flag.USUAL and fields["width"] == 4 else 0
        return self.out.emit(kind, base + planes, (), space=self.space, offset=offset, flags=flags, **fields)


@instruction("ld", "ldu")
def load(out: Assembler, words: Words) -> None:
    shape = _Shape(out, words)
    elements = shape.elements(words.take())
    targets = [out.target(element, shape.type) for element in elements]
    address = words.take()
    start = _kernel_parameter_offset(out, address, shape.count * shape.size)
    if start is None:
        kept = [not (isinstance(element, Register) and element.name in out.unread) for element in elements]
        kept = kept if any(kept) else [True]
        unused = sum((2**shape.size - 1) << (number * shape.size) for number, is_kept in enumerate(kept) if not is_kept)
        shape.emit(
            OpKind.LOAD, address, shape.words_of(targets), unused=unused, overhang=kept[::-1].index(True) * shape.size
        )
        return
    for number, target in enumerate(targets):  # the same in every thread, so filled in before the kernel starts
        at, signed = start + number * shape.size, shape.type[0] == "s"
        parts = (ParameterPreset(at + 4 * word, min(shape.size, 4), signed) for word in range(shape.planes))
        out.compute(_MOVES[shape.planes], target, out.preset(*parts))


def _kernel_parameter_offset(out: Assembler, address: Operand, size: int) -> int | None:
    if isinstance(address, Address) and isinstance(address.base, Symbol):
        place = out.places.get(address.base.name)
        if place and place.space == Space.PARAMETER and 0 <= address.offset <= place.size - size:
            return place.offset + address.offset
    return None


@instruction("st")
def store(out: Assembler, words: Words) -> None:
    shape = _Shape(out, words)
    address = words.take()
    sources = [out.source(element, shape.type) for element in shape.elements(words.take())]
    shape.emit(OpKind.STORE, address, shape.words_of(sources))


@instruction("atom", "red")
def atomic(out: Assembler, words: Words) -> None:
    update = words.one_of(_UPDATES)
    words.allow("noftz")
    shape = _Shape(out, words)
    if shape.count * shape.size > 16:
        raise NotImplementedHere
    results = shape.elements(words.take()) if out.instruction.name == "atom" else [SINK] * shape.count
    address = words.take()
    arguments = [
        [out.source(element, shape.type) for element in shape.elements(words.take())]
        for _ in range(2 if update == "cas" else 1)
    ]
    olds = [SPARE_PLANE + element * shape.planes for element in range(shape.count)]
    news = [old + 8 for old in olds]
    calls: list[int] = []
    for new, old, *values in zip(news, olds, *arguments):
        calls += [new, *([] if update == "exch" else [old]), *values, ZERO_PLANE, ZERO_PLANE][:4]
    flushes = ".ftz" if update == "add" and shape.type == "f32" and shape.space != Space.SHARED else ""
    opcode = _MOVES[shape.planes] if update == "exch" else f"{update}{flushes}.{shape.type}"
    form = out.form(opcode, {"exch": 1, "cas": 3}.get(update, 2))
    flags = Flag.ATOMIC | {"exch": Flag.OVERWRITES, "cas": Flag.COMPARES}.get(update, 0)
    flags |= _ADDITIONS.get(shape.type, 0) if update == "add" and shape.count == 1 else 0
    out.forms[shape.emit(OpKind.ATOMIC, address, shape.words_of(olds + news) + calls, flags, mode=shape.count)] = form
    for result, old in zip(results, olds):
        if result != SINK:
            out.compute(_MOVES[shape.planes], out.target(result, shape.type), old)


@instruction("cp.async")
def copy(out: Assembler, words: Words) -> None:
    _drop_cache_hints(words)
    words.one_of(["shared", "shared::cta"])
    words.one_of(["global"])
    (target, _), target_offset = out.address(words.take(), Space.SHARED)
    source, offset = out.address(words.take(), Space.GLOBAL)
    width = words.take()
    if not isinstance(width, int) or width not in (4, 8, 16):
        out.malformed("a copy is 4, 8 or 16 bytes")
    size = words.take(width)
    if isinstance(size, Register) and size.type == "pred":  # ignore the source
        out.compute("selp.b32", SPARE_PLANE, ZERO_PLANE, out.constant(width), out.source(size, "pred"))
        sizes = SPARE_PLANE
    else:
        sizes = out.source(size, "u32")
    fields = {"offset": offset, "target": target_offset, "width": width, "channel": Channel.CP_ASYNC}
    out.emit(OpKind.COPY, [*source, target, sizes], (), **fields)


@instruction("cvta")
def convert_address(out: Assembler, words: Words) -> None:
    """Only shared addresses differ from generic ones: they are the low word."""
    is_to_space, space = words.has("to"), SPACES[words.one_of(SPACES)]
    words.one_of(["u64"])
    target, source = out.target(words.take(), "u64"), out.source(words.take(), "u64")
    if space != Space.SHARED:
        out.compute("mov.b64", target, source)
    elif is_to_space:
        out.compute("cvt.u64.u32", target, source)
    else:
        window = out.constant(((codes.SHARED_TAGS << TAG_SHIFT) | BIAS) >> 32)
        out.compute("mov.b32", target, source)
        out.compute("shr.u32", target + 1, source, out.constant(24))
        out.compute("mad.lo.s32", target + 1, target + 1, out.constant(1 << (TAG_SHIFT - 32)), window)


@instruction("isspacep")
def is_in_space(out: Assembler, words: Words) -> None:
    window = words.one_of(SPACES)
    first, end = _WINDOWS[SPACES[window]]
    target, source = out.target(words.take(), "pred"), out.source(words.take(), "u64")
    position, length = out.constant(TAG_SHIFT - 32), out.constant(codes.DEPTH_SHIFT - TAG_SHIFT)
    out.compute("bfe.u32", SPARE_PLANE, source + 1, position, length)
    out.compute("sub.s32", SPARE_PLANE, SPARE_PLANE, out.constant(first))
    out.compute("setp.lt.u32", target, SPARE_PLANE, out.constant(end - first))
    if window in ("shared", "shared::cta"):
        out.compute("and.b32", SPARE_PLANE, source, out.constant(codes.PEER_FIELD))
        out.compute("setp.eq.and.u32", target, SPARE_PLANE, ZERO_PLANE, target)


@instruction("createpolicy")
def create_cache_policy(out: Assembler, words: Words) -> None:
    words.modifiers.clear()
    out.compute("mov.b64", out.target(words.take(), "b64"), ZERO_PLANE)


@instruction("prefetch", "prefetchu", "applypriority", "discard", "cp.async.bulk.prefetch", "setmaxnreg", "pmevent")
@instruction("fence.proxy", "membar.proxy", "wgmma.fence", "griddepcontrol")
def needless(out: Assembler, words: Words) -> None:
    """Hints about speed, and orderings that hold anyway: there is one view of memory, and one launch at a time."""
    words.modifiers.clear()
    out.emit(OpKind.NOTHING)
