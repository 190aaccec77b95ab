"""Compare a kernel's result with a reference, and say how it is wrong."""

import numbers
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...c_types import library_of
from ...display import Displayable, Output
from ...errors import ArgumentError
from ..phrases import counted, subscript
from .closeness import Difference, Tolerance, float_info, measure, widen
from .hints import hint_for, shape_hint
from .writers import Writers

if TYPE_CHECKING:
    from ..trace import Trace

_LISTED = 5


def compare(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    trace: "Trace | Sequence[Trace] | None" = None,
) -> "Comparison":
    """Compare two arrays (NumPy, CuPy, torch, lists or scalars). The result is truthy if they are equal.

    An element is right if |actual - expected| <= atol + rtol * |expected|. The defaults follow the coarser dtype, and
    integers must be exact. An unexpected NaN or a different shape never passes. With `trace`, the hint names the thread
    and line that wrote a wrong element.
    """
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, numbers.Real) and float(value) >= 0):
            raise ArgumentError(f"compare: {name} must be a number, 0 or more, not {value!r}.")
    traces: list[Any] = [] if trace is None else list(trace) if isinstance(trace, list | tuple) else [trace]
    if not all(hasattr(item, "accesses") for item in traces):
        raise ArgumentError("compare: trace must be a Trace, from kernel[grid, block].trace(...).")
    return Comparison(_on_host(actual, "actual"), _on_host(expected, "expected"), rtol, atol, traces)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    trace: "Trace | Sequence[Trace] | None" = None,
) -> None:
    """Like `compare`, but raise AssertionError, with the same report, unless the arrays are equal."""
    __tracebackhide__ = True  # pytest points at the caller
    comparison = compare(actual, expected, rtol=rtol, atol=atol, trace=trace)
    if not comparison:
        raise AssertionError(repr(comparison))


class Comparison(Displayable):
    """The outcome of `wb.compare`: truthy when equal, with a count of `mismatches`, a `hint` and a picture."""

    _view = "comparisons:picture"

    def __init__(
        self,
        actual: np.ndarray,
        expected: np.ndarray,
        rtol: float | None,
        atol: float | None,
        traces: Sequence["Trace"],
    ) -> None:
        self._shapes = actual.shape, expected.shape
        # Copies, so that the report stays true when the caller launches again.
        self._fields = {path: (a.copy(), e.copy()) for path, a, e in _fields(actual, expected)}
        self._tolerances = {path: Tolerance.choose(a, e, rtol, atol) for path, (a, e) in self._fields.items()}
        self._differences: dict[str, Difference] = {}
        self._writers: Writers | None = None
        if actual.shape != expected.shape:
            self.mismatches = max(actual.size, expected.size, 1)
            return
        self._wrong = np.zeros(actual.shape, bool)
        for path, pair in self._fields.items():
            difference = self._differences[path] = measure(*pair, self._tolerances[path])
            self._wrong |= difference.wrong.any(axis=tuple(range(actual.ndim, difference.wrong.ndim)))
        self.mismatches = int(np.count_nonzero(self._wrong))
        if traces and self.mismatches:
            self._writers = Writers.find(traces, actual)

    def __bool__(self) -> bool:
        return not self.mismatches

    @cached_property
    def hint(self) -> str | None:
        """What kind of bug this looks like, if it is a usual one, and with a trace, who wrote a wrong element."""
        if self:
            return None
        path = self._shown_field
        if not self._differences:
            return shape_hint(*self._fields[path], self._tolerances[path])
        difference, writers = self._differences[path], self._writers
        written = None if not writers else _spread(writers.last >= 0, difference.wrong.shape)
        # What a trace of some blocks left unwritten says nothing about the kernel.
        if writers and writers.same_values and not writers.saw_everything and (writers.last[self._wrong] < 0).any():
            return writers.describe(self._wrong)
        pattern = hint_for(difference, written)
        sentences = [
            f"In {path}: {pattern}" if path and pattern else pattern,
            writers.describe(self._wrong) if writers else None,
        ]
        return "\n".join(filter(None, sentences)) or None

    @property
    def _shown_field(self) -> str:
        """The field that is drawn and explained: the first that differs. A plain array has one field, ""."""
        differing = (path for path, difference in self._differences.items() if difference.wrong.any())
        return next(differing, next(iter(self._fields)))

    def __repr__(self) -> str:
        lines = [self._verdict()]
        if self._differences and (self.mismatches or any(float_info(t.dtype) for t in self._tolerances.values())):
            lines += [f"  {line}" for line in (self._worst_errors(), *self._first_mismatches())]
        if self.hint:
            lines.append(f"Hint: {self.hint}")
        return "\n".join(lines)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Output:
        """Equal arrays need no picture, though `figure` and `save` still draw one."""
        return {"text/plain": repr(self)} if self else super()._repr_mimebundle_(include, exclude)

    def _verdict(self) -> str:
        if not self._differences:
            return "Not equal: actual has shape {}, but expected has shape {}.".format(*self._shapes)
        limits = "; ".join(f"{path} {tolerance}".strip() for path, tolerance in self._tolerances.items())
        size = self._wrong.size
        if self.mismatches:
            verb = "differs" if self.mismatches == 1 else "differ"
            return f"Not equal: {self.mismatches:,} of {counted(size, 'element')} {verb} ({limits})."
        matching = {0: "both arrays are empty", 1: "the value matches"}.get(size, f"all {size:,} elements match")
        return f"Equal: {matching} ({limits})."

    def _worst_errors(self) -> str:
        """The figures that differ between machines, kept to one line so that notebook tests can mask them."""
        absolute, relative, ulp = np.max([difference.worst for difference in self._differences.values()], axis=0)
        not_finite = sum(difference.not_finite for difference in self._differences.values())
        aside = f" (apart from {not_finite:,} with NaN or infinity)" * bool(not_finite)
        return f"worst error: absolute {absolute:.3g}, relative {relative:.3g}, {ulp:.3g} ULP{aside}"

    def _first_mismatches(self) -> Iterator[str]:
        path = self._shown_field
        difference, rank = self._differences[path], self._wrong.ndim
        places = np.flatnonzero(difference.wrong)
        for place in places[:_LISTED]:
            outer, inner = divmod(int(place), difference.wrong.size // self._wrong.size)
            name = subscript(outer, self._wrong.shape) + path + subscript(inner, difference.wrong.shape[rank:])
            actual, expected = _told_apart(difference.actual.flat[place], difference.expected.flat[place])
            yield f"{name or 'actual'} is {actual}, expected {expected}"
        if len(places) > _LISTED:
            yield f"and {len(places) - _LISTED:,} more"


def _spread(flags: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From the elements of a structured array to those of one field, which may have axes of its own."""
    return np.broadcast_to(flags.reshape(flags.shape + (1,) * (len(shape) - flags.ndim)), shape)


def _told_apart(*values: np.generic) -> list[str]:
    """Two numbers with no more digits than show that they differ, since the last ones vary between machines."""
    for digits in (5, 9, 17):
        texts = [
            f"{widen(np.asarray(value)).item():.{digits}g}" if float_info(value.dtype) else str(value)
            for value in values
        ]
        if texts[0] != texts[1]:
            break
    return texts


def _on_host(value: Any, role: str) -> np.ndarray:
    if value is None:
        raise ArgumentError(f"compare: {role} is None. A launch returns nothing: pass the array that it wrote to.")
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        return _from_torch(value)
    if hasattr(value, "__cuda_array_interface__"):
        import cupy

        return cupy.asnumpy(cupy.asarray(value))
    if isinstance(value, list | tuple) and any(
        hasattr(item, "device") and hasattr(item, "shape") for item in value[:1]
    ):
        value = [_on_host(item, role) for item in value]
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"compare: {role} cannot be made into an array: {error}") from None
    if not array.dtype.names and not _holds_numbers(array.dtype):
        found = f"an array of {array.dtype}" if array.ndim else f"a {type(value).__name__}"
        raise ArgumentError(f"compare: {role} is {found}. Pass an array of numbers.")
    return array


def _holds_numbers(dtype: np.dtype) -> bool:
    return dtype.kind in "biu" or float_info(dtype) is not None


def _from_torch(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if library_of(name) is np or not (narrow := getattr(library_of(name), name, None)):
        return tensor.numpy()
    # NumPy itself lacks bfloat16 and fp8. They pass through float32 unchanged.
    return tensor.float().numpy().astype(narrow)


def _fields(actual: np.ndarray, expected: np.ndarray, path: str = "") -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Pair up the plain arrays within two structured ones."""
    names, expected_names = actual.dtype.names or (), expected.dtype.names or ()
    if set(names) != set(expected_names):
        have, want = (", ".join(fields) or "none" for fields in (names, expected_names))
        raise ArgumentError(f"compare: the fields of actual{path} ({have}) are not those of expected{path} ({want}).")
    if not names and _holds_numbers(actual.dtype) and _holds_numbers(expected.dtype):
        yield path, actual, expected
    elif not names:
        raise ArgumentError(f"compare: the field {path} does not hold numbers. Compare the other fields by name.")
    for name in names:
        if actual.dtype[name].shape != expected.dtype[name].shape:
            raise ArgumentError(f"compare: the field {path}.{name} has a different shape in actual and in expected.")
        yield from _fields(actual[name], expected[name], f"{path}.{name}")
