"""Builds a form's handler: `void (i8* registers, i32* operands, i32 mask)`.

`operands` holds the byte offset of each operand's first plane, outputs first. Only lanes in `mask` change.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from llvmlite import ir

from .host_rounding import Setter, host_rounding, set_all_units, set_vector_unit
from .lanes import COUNT, Lanes, bits, join, vector_type
from .table import Form

_WARP = 32
_BYTE, _WORD, _LANE_BITS = ir.IntType(8), ir.IntType(32), ir.IntType(COUNT)
_SIGNATURE = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _WORD.as_pointer(), _WORD])
_ALL_LANES = _WORD(-1)

_Restorer = Callable[[ir.Value], None]  # given the mask, undoes changes to the other lanes

_lock = threading.Lock()
_addresses: dict[Form, int] = {}


def handlers(forms: Iterable[Form]) -> dict[Form, int]:
    """The address of each form's handler, valid for the life of the process."""
    wanted = list(forms)
    with _lock:
        if missing := sorted({form for form in wanted if form not in _addresses}, key=repr):
            _addresses.update(load(missing))
        return {form: _addresses[form] for form in wanted}


def load(forms: Sequence[Form]) -> dict[Form, int]:
    """Loads handlers afresh, as one library."""
    from .. import jit  # it loads LLVM, which a launch on a GPU may never need

    names = [f"handler{number}" for number in range(len(forms))]
    setter = set_vector_unit if "+fma" in jit.host().features.split(",") else set_all_units
    build = partial(module, dict(zip(names, forms)), setter)
    addresses = jit.load("arithmetic", [_sources(), repr(forms)], build, names)
    return {form: addresses[name] for name, form in zip(names, forms)}


def module(forms: dict[str, Form], setter: Setter = set_all_units) -> ir.Module:
    result = ir.Module()
    for name, form in forms.items():
        _define(ir.Function(result, _SIGNATURE, name), form, setter)
    return result


@cache
def _sources() -> str:
    return "".join(path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py")))


def _define(function: ir.Function, form: Form, setter: Setter) -> None:
    """The code itself is for a whole warp, the usual case. Any other mask goes by way of `_masker`."""
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    with builder.if_then(builder.icmp_unsigned("!=", function.args[2], _ALL_LANES), likely=False):
        builder.call(_masker(function.module, form.outputs), [*function.args, function], tail=True)
        builder.ret_void()
    operands = _operands(builder, form.outputs + form.inputs)
    outputs, inputs = operands[: len(form.outputs)], operands[len(form.outputs) :]
    with host_rounding(builder, form.rounding, setter), _steps(builder) as first_lane:
        results = form.meaning(form, *(operand.read(first_lane) for operand in inputs))
        for operand, result in zip(outputs, [results] if isinstance(results, Lanes) else results, strict=True):
            operand.write(first_lane, result)
    for operand in outputs:
        if isinstance(operand, _Predicate):
            operand.commit()
    builder.ret_void()


def _masker(module: ir.Module, outputs: Sequence[str]) -> ir.Function:
    """A function that runs a handler with these outputs on the whole warp, then puts back the inactive lanes."""
    storage = ["pred" if bits(each) == 1 else f"b{max(32, bits(each))}" for each in outputs]
    name = ".".join(["masked", *storage])
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [*_SIGNATURE.args, _SIGNATURE.as_pointer()]), name)
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    registers, offsets, mask, handler = function.args
    restorers = [operand.save() for operand in _operands(builder, storage)]
    builder.call(handler, [registers, offsets, _ALL_LANES])
    for restore in restorers:
        restore(mask)
    builder.ret_void()
    return function


def _operands(builder: ir.IRBuilder, types: Sequence[str]) -> "list[_Predicate | _Planes]":
    registers, offsets, *_ = builder.function.args
    operands: list[_Predicate | _Planes] = []
    for position, type_name in enumerate(types):
        offset = builder.zext(builder.load(builder.gep(offsets, [_WORD(position)])), ir.IntType(64))
        address = builder.bitcast(builder.gep(registers, [offset]), _WORD.as_pointer())
        operands.append(_Predicate(builder, address) if bits(type_name) == 1 else _Planes(builder, address, type_name))
    return operands


@contextmanager
def _steps(builder: ir.IRBuilder) -> Iterator[ir.Value]:
    """A loop over the warp, which gives the first lane of each step."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    first_lane = builder.phi(_WORD)
    yield first_lane
    following = builder.add(first_lane, _WORD(COUNT))
    first_lane.add_incoming(_WORD(0), before)
    first_lane.add_incoming(following, body)
    after = builder.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("<", following, _WORD(_WARP)), body, after)
    builder.position_at_end(after)


def _lanes_of(builder: ir.IRBuilder, mask: ir.Value, first_lane: ir.Value) -> Lanes:
    """One step's part of a lane mask. Testing a bit in each lane gives better code than a cast to <8 x i1>."""
    words = vector_type("u32")
    shifted = builder.insert_element(words(ir.Undefined), builder.lshr(mask, first_lane), _WORD(0))
    copies = Lanes(builder, builder.shuffle_vector(shifted, shifted, words(None)), "u32")
    return (copies & Lanes(builder, words([1 << lane for lane in range(COUNT)]), "u32")) != 0


class _Predicate:
    """An operand that is a lane mask. It is written whole, since loading a word just stored in bytes stalls."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value) -> None:
        self.builder, self.address = builder, address
        self.old = builder.load(address)
        with builder.goto_entry_block():
            self.new = builder.alloca(_WORD)
        builder.store(_WORD(0), self.new)

    def read(self, first_lane: ir.Value) -> Lanes:
        return _lanes_of(self.builder, self.old, first_lane)

    def write(self, first_lane: ir.Value, result: Lanes) -> None:
        builder = self.builder
        part = builder.shl(builder.zext(builder.bitcast(result.value, _LANE_BITS), _WORD), first_lane)
        builder.store(builder.or_(builder.load(self.new), part), self.new)

    def commit(self) -> None:
        self.builder.store(self.builder.load(self.new), self.address)

    def save(self) -> _Restorer:
        def restore(mask: ir.Value) -> None:
            builder = self.builder
            changes = builder.and_(builder.xor(builder.load(self.address), self.old), mask)
            builder.store(builder.xor(self.old, changes), self.address)

        return restore


class _Planes:
    """An operand with a word for each lane in each of its planes, lowest first."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value, type_name: str) -> None:
        self.builder, self.address, self.type = builder, address, type_name

    def read(self, first_lane: ir.Value) -> Lanes:
        words = [self._load(pointer) for pointer in self._pointers(first_lane)]
        return join(words).resize(bits(self.type)).view(self.type)

    def write(self, first_lane: ir.Value, result: Lanes) -> None:
        whole = (result.signed if self.type.startswith("s") else result.unsigned).resize(bits(self.type))
        for pointer, word in zip(self._pointers(first_lane), whole.resize(max(32, whole.bits)).split("u32")):
            self.builder.store(word.value, pointer, align=4)

    def save(self) -> _Restorer:
        steps = [_WORD(first_lane) for first_lane in range(0, _WARP, COUNT)]
        saved = [(step, pointer, self._load(pointer)) for step in steps for pointer in self._pointers(step)]

        def restore(mask: ir.Value) -> None:
            builder = self.builder
            merged = [(_lanes_of(builder, mask, step).select(self._load(at), old), at) for step, at, old in saved]
            builder.fence("seq_cst", "singlethread")  # or LLVM uses masked stores, which AMD processors are slow at
            for words, at in merged:
                builder.store(words.value, at, align=4)

        return restore

    def _pointers(self, first_lane: ir.Value) -> Iterator[ir.Value]:
        for plane in range(max(1, bits(self.type) // 32)):
            word = self.builder.gep(self.address, [self.builder.add(first_lane, _WORD(plane * _WARP))])
            yield self.builder.bitcast(word, vector_type("u32").as_pointer())

    def _load(self, pointer: ir.Value) -> Lanes:
        return Lanes(self.builder, self.builder.load(pointer, align=4), "u32")
