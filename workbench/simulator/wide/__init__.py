"""Instructions that move or multiply whole tiles, or filter textures. They run in NumPy, a warp at a time."""

from collections.abc import Callable
from functools import partial

from ...ptx.syntax import Instruction
from . import bulk_copies, matrix_moves, mma, tensor_copies, texture_fetches, wgmma, wmma
from .forms import Operation, Remainder, UnknownForm

# The first prefix that matches an opcode wins.
_FAMILIES: dict[str, Callable[[Remainder], Operation]] = {
    "ldmatrix.": matrix_moves.load,
    "stmatrix.": matrix_moves.store,
    "movmatrix.": matrix_moves.transpose,
    "mma.": mma.multiply,
    "wmma.load.": wmma.load,
    "wmma.store.": wmma.store,
    "wmma.mma.": wmma.multiply,
    "wgmma.mma_async.": wgmma.multiply,
    "cp.async.bulk.tensor.": tensor_copies.copy,
    "cp.async.bulk.": bulk_copies.copy,
    "cp.reduce.async.bulk.tensor.": tensor_copies.reduce,
    "cp.reduce.async.bulk.": bulk_copies.reduce,
    "tex.": texture_fetches.fetch,
    "tld4.": texture_fetches.gather,
    "suld.b.": partial(texture_fetches.surface, stores=False),
    "sust.b.": partial(texture_fetches.surface, stores=True),
}


def prepare(instruction: Instruction) -> Operation | None:
    """The function that runs `instruction` on a warp, or None if any part of it is not implemented."""
    for prefix, build in _FAMILIES.items():
        if instruction.opcode.startswith(prefix):
            form = Remainder(instruction.opcode.removeprefix(prefix).split("."), instruction.operands)
            try:
                operation = build(form)
            except UnknownForm:
                return None
            return None if form.modifiers else operation
    return None
