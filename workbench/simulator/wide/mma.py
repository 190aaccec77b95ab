"""mma.sync: a warp multiplies matrices held in its registers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..warp import Operation, WarpView
from ..words import Words, require
from .elements import ACCUMULATORS, ELEMENTS, Element, canonical_nans
from .fragments import LANES, Fragment, accumulator, factor
from .plans import planned_product
from .products import Product

LAYOUTS = ("row", "col")


def product_of(form: Words, a: Element, b: Element, d: Element) -> Product:
    """Take the modifiers that affect arithmetic."""
    require(d.name in ACCUMULATORS and a.is_float == b.is_float == d.is_float)
    if a.name == "b1":
        form.one_of(["popc"])
        return Product(a, b, d, bit_operation=form.one_of(["and", "xor"]))
    if a.name == "f64":
        form.allow("rn")
    return Product(a, b, d, saturate=not a.is_float and form.has("satfinite"))


def in_registers(
    form: Words,
    product: Callable[..., np.ndarray],
    fragments: Sequence[Fragment],
    counts: Sequence[int] = (),
    steps: int = 0,
) -> Operation:
    """D = product(A, B, C), given their fragments in that order, and their register counts if some are spare.

    If it is just a `Product` of each of some `steps` along k in turn, the core may be able to run it.
    """
    result, *inputs = fragments
    target, *sources = map(form.vector, counts or [fragment.register_count for fragment in fragments])

    def run(warp: WarpView) -> None:
        matrices = [fragment.read(warp, registers) for fragment, registers in zip(inputs, sources)]
        result.write(warp, target, product(*matrices))

    return planned_product(run, fragments, [target, *sources], steps) if steps else run


def multiply(form: Words) -> Operation:
    m, n, k = form.shape()
    layouts = form.one_of(LAYOUTS), form.one_of(LAYOUTS)
    d, a, b, c = (ELEMENTS[form.one_of(ELEMENTS)] for _ in range(4))
    product = product_of(form, a, b, d)
    if (m, n, k, a.name) == (8, 8, 4, "f16"):
        return _quad_pairs(form, product, layouts, c)
    require(layouts == LAYOUTS and m in (8, 16) and n == 8 and a.bits == b.bits)
    require(k // a.per_register in (4, 8, 16) and k % a.per_register == 0)
    fragments = [accumulator(d, m, n), factor(a, m, k), factor(b, n, k), accumulator(c, m, n)]
    if a.is_float and a.bits == 8:
        return in_registers(form, partial(_through_halves, d), fragments)
    return in_registers(form, product, fragments, steps=1)


def _through_halves(d: Element, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Hopper has no mma.sync for fp8: it multiplies each half of every register as f16, and then adds C."""
    product, total = Product(ELEMENTS["f16"], ELEMENTS["f16"], d), np.zeros_like(c)
    low = np.arange(a.shape[1]) % 4 < 2
    for half in low, ~low:
        total = product(a[:, half], b[:, half], total).astype(np.float64)
    with np.errstate(all="ignore"):
        return canonical_nans((total + c).astype(d.dtype))


def _quad_pairs(form: Words, product: Product, layouts: tuple[str, str], c: Element) -> Operation:
    """Volta's m8n8k4: lanes 0-3 and 16-19 compute one product, and so on, four in all."""
    lane = LANES[:, None]
    pair, member, upper = lane // 4 % 4, lane % 4, lane // 16 * 4

    def fragment(element: Element, columns: int, row: np.ndarray, column: np.ndarray) -> Fragment:
        return Fragment(element, (4, 8, columns), (pair * 8 + upper + row) * columns + column)

    def quad_factor(along_k: bool) -> Fragment:
        i = np.arange(4)
        return fragment(product.a, 4, member, i) if along_k else fragment(product.a, 4, i, member)

    def quad_accumulator(element: Element) -> Fragment:
        i = np.arange(8)
        if element.name == "f16":
            return fragment(element, 8, member, i)
        return fragment(element, 8, (lane & 1) + (i & 2), (i & 5) + (lane & 2))

    factors = quad_factor(layouts[0] == "row"), quad_factor(layouts[1] == "col")
    fragments = [quad_accumulator(product.d), *factors, quad_accumulator(c)]
    return in_registers(form, partial(_in_single_precision, product.d), fragments)


def _in_single_precision(d: Element, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Later GPUs imitate m8n8k4 with ordinary float arithmetic."""
    with np.errstate(all="ignore"):
        products = (a[:, :, None] * b[:, None]).astype(np.float32)
        return canonical_nans((products.cumsum(axis=-1)[..., -1] + c.astype(np.float32)).astype(d.dtype))
