"""Packing agrees with NumPy's own C layout on random structs, and refuses all else with an ArgumentError."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.arguments.packing import Packed
from workbench.c_types import SPELLINGS, Array, Field, Opaque, Pointer, Scalar, Struct

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
NAMES = ["bool", "int8", "uint8", "int16", "uint32", "int64", "uint64", "float16", "float32", "float64"]
dtypes = st.recursive(
    st.sampled_from(NAMES).map(np.dtype),
    lambda inner: st.lists(st.tuples(inner, st.sampled_from([(), (), (2,), (2, 3)])), min_size=1, max_size=4).map(
        lambda parts: np.dtype([(f"f{index}", *part) for index, part in enumerate(parts)], align=True)
    ),
    max_leaves=6,
)
junk = st.recursive(
    st.one_of(
        st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers(), st.text(max_size=2),
        st.binary(max_size=8), st.binary(max_size=8).map(np.void), st.sampled_from([object(), int, 10**400]),
        st.builds(np.zeros, st.sampled_from([(), 0, 1, 2, (2, 3)]), dtypes | st.sampled_from(["O", "U2", "M8[s]"])),
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["f0", "f1", 3]), inner),
    max_leaves=5,
)  # fmt: skip


def ctype_of(dtype):
    if dtype.shape:
        element = ctype_of(np.dtype((dtype.base, dtype.shape[1:])))
        return Array(name="array", size=dtype.itemsize, element=element, length=dtype.shape[0])
    if dtype.names:
        fields = tuple(Field(name, ctype_of(part), offset) for name, (part, offset) in dtype.fields.items())
        return Struct(name="struct", size=dtype.itemsize, fields=fields)
    return Scalar(name=SPELLINGS[dtype.name], size=dtype.itemsize, dtype_name=dtype.name)


def fill(data, array):
    """Give `array` random values, and return them as plain Python."""
    if array.ndim:
        return [fill(data, array[index, ...]) for index in range(len(array))]
    if array.dtype.names:
        parts = {name: fill(data, array[name]) for name in array.dtype.names}
        return parts if data.draw(st.booleans()) else tuple(parts.values())
    if array.dtype.kind in "iu":
        value = data.draw(st.integers(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max))
    else:
        value = data.draw(
            st.floats(width=8 * array.itemsize, allow_nan=False) if array.dtype.kind == "f" else st.booleans()
        )
    array[...] = value
    return value


def pack(ctype, value):
    packed = Packed()
    packed.add("p", ctype, value)
    return bytes(packed.parameters[0])


@seeded
@given(dtypes, st.data())
def test_values_land_where_numpy_puts_them(dtype, data):
    expected = np.zeros((), dtype)
    value = fill(data, expected)
    for form in (value, expected[()]):
        assert np.frombuffer(pack(ctype_of(dtype), form), dtype)[0] == expected[()]


@seeded
@given(st.sampled_from(NAMES[1:7]), st.integers(-2, 2), st.booleans())
def test_an_integer_fits_exactly_within_its_range(name, step, at_top):
    limits = np.iinfo(name)
    value = (limits.max if at_top else limits.min) + step
    try:
        result = np.frombuffer(pack(ctype_of(np.dtype(name)), value), name)[0]
    except wb.ArgumentError:
        assert not limits.min <= value <= limits.max
    else:
        assert int(result) == value


@settings(seeded, max_examples=500)
@given(
    st.one_of(
        dtypes.map(ctype_of),
        dtypes.map(lambda dtype: Pointer(name="pointer", target=ctype_of(dtype))),
        st.builds(Opaque, name=st.just("param"), size=st.sampled_from([1, 2, 4, 8]), is_array=st.booleans()),
    ),
    junk,
)
def test_anything_packs_to_the_right_size_or_is_refused_by_name(ctype, value):
    try:
        assert len(pack(ctype, value)) == ctype.size
    except wb.ArgumentError as error:
        assert str(error).startswith("p")
