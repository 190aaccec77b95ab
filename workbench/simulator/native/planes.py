"""Built-ins that work on a whole plane of 32 words at once. As loops, LLVM makes them several times slower."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from .language import U32, Array, F

_WORD, _INT32 = ir.IntType(64), ir.IntType(32)
_PLANE = ir.VectorType(_INT32, 32)
EMITTERS: dict[Any, Callable[..., ir.Value]] = {}


def _emitted_by(emitter: Callable[..., ir.Value]) -> Callable[[F], F]:
    def enter(function: F) -> F:
        EMITTERS[function] = emitter
        return function

    return enter


def _load(emit: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return emit.load(emit.inttoptr(address, _PLANE.as_pointer()), align=4)


def _store(emit: ir.IRBuilder, address: ir.Value, words: ir.Value) -> ir.Value:
    emit.store(words, emit.inttoptr(address, _PLANE.as_pointer()), align=4)
    return _WORD(0)


def _splat(emit: ir.IRBuilder, value: ir.Value) -> ir.Value:
    words = emit.insert_element(_PLANE(None), emit.trunc(value, _INT32), _INT32(0))
    return emit.shuffle_vector(words, words, _PLANE(None))


def _where(emit: ir.IRBuilder, mask: ir.Value, chosen: ir.Value, other: ir.Value) -> ir.Value:
    own_bits = emit.and_(_splat(emit, mask), _PLANE([1 << lane for lane in range(32)]))
    return emit.select(emit.icmp_unsigned("!=", own_bits, _PLANE(None)), chosen, other)


def _reduce(emit: ir.IRBuilder, how: str, words: ir.Value) -> ir.Value:
    function = emit.module.declare_intrinsic(f"llvm.vector.reduce.{how}.v32i32", (), ir.FunctionType(_INT32, [_PLANE]))
    return emit.zext(emit.call(function, [words]), _WORD)


def _varying_bits(emit: ir.IRBuilder, address: ir.Value, step: ir.Value, group: int = 32) -> ir.Value:
    words = emit.sub(_load(emit, address), emit.mul(_splat(emit, step), _PLANE([lane % group for lane in range(32)])))
    firsts = emit.shuffle_vector(words, words, _PLANE([lane - lane % group for lane in range(32)]))
    return _reduce(emit, "or", emit.xor(words, firsts))


def _lanes_equal(emit: ir.IRBuilder, address: ir.Value, value: ir.Value) -> ir.Value:
    return emit.zext(emit.bitcast(emit.icmp_unsigned("==", _load(emit, address), _splat(emit, value)), _INT32), _WORD)


def _lanes_within(emit: ir.IRBuilder, address: ir.Value, amount: ir.Value, end: ir.Value, step: ir.Value) -> ir.Value:
    words = emit.add(_load(emit, address), _splat(emit, amount))
    is_aligned = emit.icmp_unsigned("==", emit.and_(words, _splat(emit, emit.sub(step, _WORD(1)))), _PLANE(None))
    return emit.zext(
        emit.bitcast(emit.and_(emit.icmp_unsigned("<", words, _splat(emit, end)), is_aligned), _INT32), _WORD
    )


def _equal_neighbours(emit: ir.IRBuilder, address: ir.Value) -> ir.Value:
    wide = ir.VectorType(_WORD, 32).as_pointer()
    own, following = (emit.load(emit.inttoptr(emit.add(address, _WORD(at)), wide), align=8) for at in (0, 8))
    return emit.zext(emit.bitcast(emit.icmp_unsigned("==", own, following), _INT32), _WORD)


def _gather(emit: ir.IRBuilder, target: ir.Value, base: ir.Value, offsets: ir.Value) -> ir.Value:
    words, first_offset = _PLANE(None), emit.inttoptr(offsets, _INT32.as_pointer())
    start = emit.inttoptr(base, ir.IntType(8).as_pointer())
    for lane in map(_INT32, range(32)):
        offset = emit.zext(emit.load(emit.gep(first_offset, [lane])), _WORD)
        word = emit.load(emit.bitcast(emit.gep(start, [offset]), _INT32.as_pointer()), align=1)
        words = emit.insert_element(words, word, lane)
    return _store(emit, target, words)


def _fill(emit: ir.IRBuilder, address: ir.Value, mask: ir.Value, value: ir.Value) -> ir.Value:
    words = _where(emit, mask, _splat(emit, value), _load(emit, address))
    emit.fence("seq_cst", "singlethread")  # or LLVM uses masked stores, which AMD processors are slow at
    return _store(emit, address, words)


def _prefetch(emit: ir.IRBuilder, address: ir.Value) -> ir.Value:
    pointer = ir.IntType(8).as_pointer()
    signature = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
    function = emit.module.declare_intrinsic("llvm.prefetch.p0", (), signature)
    for line in (0, 64):  # for reading, into every cache, as data
        emit.call(function, [emit.inttoptr(emit.add(address, _WORD(line)), pointer), *map(_INT32, (0, 3, 1))])
    return _WORD(0)


@_emitted_by(_prefetch)
def prefetch(address: int) -> None:
    """Start to bring a plane's worth of bytes into the cache. The address need not be valid."""


@_emitted_by(_fill)
def fill(words: Array[U32], mask: int, value: int) -> None:
    """Set the lanes of a mask."""


@_emitted_by(lambda emit, words, mask: _reduce(emit, "umin", _where(emit, mask, _load(emit, words), _PLANE([-1] * 32))))
def least(words: Array[U32], mask: int) -> int:
    raise NotImplementedError


@_emitted_by(lambda emit, words, amount: _reduce(emit, "umax", emit.add(_load(emit, words), _splat(emit, amount))))
def greatest(words: Array[U32], amount: int) -> int:
    """The greatest of  word + amount,  wrapped to 32 bits."""
    raise NotImplementedError


@_emitted_by(_varying_bits)
def varying_bits(words: Array[U32], step: int) -> int:
    """The bits of  word - lane * step  that are not the same in every lane."""
    raise NotImplementedError


@_emitted_by(lambda emit, words, step: _varying_bits(emit, words, step, 8))
def quarters_vary(words: Array[U32], step: int) -> int:
    """The same, within each eight lanes."""
    raise NotImplementedError


@_emitted_by(lambda emit, to, words, factor: _store(emit, to, emit.mul(_load(emit, words), _splat(emit, factor))))
def scale(target: Array[U32], words: Array[U32], factor: int) -> None:
    """Set each lane to  word * factor."""


@_emitted_by(_lanes_equal)
def lanes_equal(words: Array[U32], value: int) -> int:
    raise NotImplementedError


@_emitted_by(_lanes_within)
def lanes_within(words: Array[U32], amount: int, end: int, step: int) -> int:
    """The lanes whose  word + amount,  wrapped to 32 bits, is in  range(0, end, step).  The step is a power of two."""
    raise NotImplementedError


@_emitted_by(_gather)
def gather(words: Array[U32], base: int, offsets: Array[U32]) -> None:
    """Load each lane's word from  base + offset."""


@_emitted_by(lambda emit, a, b: _reduce(emit, "or", emit.xor(_load(emit, a), _load(emit, b))))
def differences(a: Array[U32], b: Array[U32]) -> int:
    """The bits that differ in any lane."""
    raise NotImplementedError


@_emitted_by(_equal_neighbours)
def equal_neighbours(values: Array[int]) -> int:
    """The lanes whose 64-bit value equals the next one. It reads 33 values."""
    raise NotImplementedError
