"""tex, tld4, suld and sust. Texels are loaded and stored like any other global memory, so they are checked alike."""

from collections.abc import Callable
from functools import partial
from math import gcd

import numpy as np

from ...errors import Unsupported
from ...ptx.syntax import Register
from ..operands import literal_bits
from ..textures import Texture
from ..warp import Operation, WarpView
from ..words import Words, require

_GEOMETRIES = {"1d": 1, "2d": 2, "3d": 3, "a1d": 1, "a2d": 2}  # their axes; an "a" puts a layer before them
_TYPES = {"f32": np.float32, "s32": np.int32, "u32": np.uint32}
_WIDTHS, _COUNTS = {"b8": 1, "b16": 2, "b32": 4, "b64": 8}, {"v2": 2, "v4": 4}
_CHANNELS = ("r", "g", "b", "a")
Layers = np.ndarray | None
# Given the lanes that name one object, their layers, and their coordinates [axis, lane]. It may return [item, lane].
Action = Callable[[WarpView, Texture, np.ndarray, Layers, np.ndarray], np.ndarray | None]
# By an instruction's geometry, the other shapes of object that it works on.
_ALSO_SUITED: dict[str, dict[str, tuple[str, ...]]] = {
    "texture": {"1d": ("2d", "a2d"), "2d": ("1d", "a2d"), "a2d": ("1d", "2d")},
    "surface": {"1d": ("a1d",), "a1d": ("1d",), "2d": ("a2d", "3d"), "a2d": ("2d",)},
}
_SPELLINGS = {"1d": "1D", "2d": "2D", "3d": "3D", "a1d": "1DLayered", "a2d": "2DLayered", "linear": "1Dfetch"}


def fetch(form: Words) -> Operation:
    level_operands = form.choose({"base": 0, "level": 1, "grad": 2}, 0)
    require(len(form.operands) == 2 + level_operands)  # with no mipmaps, every level is the first
    return _read_texture(form, Texture.sample)


def gather(form: Words) -> Operation:
    require(len(form.operands) == 2 and "2d" in form.modifiers)
    return _read_texture(form, partial(Texture.gather, channel=_CHANNELS.index(form.one_of(_CHANNELS))))


def _read_texture(form: Words, read: Callable[..., np.ndarray]) -> Operation:
    form.one_of(["v4"])
    wants_floats = form.one_of(_TYPES) == "f32"  # the result's type changes none of its bits
    coordinate_type = form.one_of(["f32", "s32"] if "1d" in form.modifiers else ["f32"])

    def act(warp: WarpView, texture: Texture, lanes: np.ndarray, layers: Layers, at: np.ndarray) -> np.ndarray | None:
        if wants_floats != (texture.as_float or texture.dtype.kind == "f"):
            gives = "integers" if wants_floats else "floats"
            fix = "Fetch its own type" + ", or set cudaReadModeNormalizedFloat" * wants_floats
            warp.note(
                f"The texture gives {gives}, and this fetch takes their bits unconverted. {fix}.", texture.address
            )

        def load(addresses: np.ndarray, whose: np.ndarray) -> np.ndarray:
            return warp.load(addresses, texture.texel_bytes, lanes[whose])

        return read(texture, load, layers, at)

    return _for_each_object(form, "texture", coordinate_type, form.vector(4), act)


def surface(form: Words, stores: bool) -> Operation:
    width, count = _WIDTHS[form.one_of(_WIDTHS)], form.choose(_COUNTS, 1)
    boundary, size, dtype = form.one_of(["trap", "clamp", "zero"]), width * count, f"u{width}"
    form.allow("ca", "cg", "cs", "cv", "wb", "wt")
    if stores:
        form.operands.reverse()
    values = form.vector(count)

    def act(warp: WarpView, array: Texture, lanes: np.ndarray, layers: Layers, at: np.ndarray) -> np.ndarray | None:
        asked = np.zeros((3, len(lanes)), np.int64)
        asked[: len(at)] = at
        if layers is not None:
            asked[2] = layers
        last = np.array(array.shape)[:, None] - 1
        last[0] = array.shape[0] * array.texel_bytes // size * size - size
        place = np.clip(asked, 0, last)
        inside, odd = (place == asked).all(0) | (boundary == "clamp"), asked[0] % size != 0
        for index in np.flatnonzero(odd | (~inside & (boundary == "trap"))):
            kind, problem = "out-of-bounds", f"but its last element is at {tuple(last[: len(at), 0].tolist())}"
            if odd[index]:
                kind, problem = "misaligned", f"and x is no multiple of the element's {size} bytes"
            text = f"It {'writes' if stores else 'reads'} a surface at {tuple(at[:, index].tolist())}, {problem}."
            warp.fault(kind, int(lanes[index]), f"{text} A surface counts x in bytes, as in x * sizeof(float).")
        inside &= ~odd
        piece = gcd(size, array.pitch)  # a GPU pads each row, so an element is aligned even where ours is not
        addresses = (array.address_of(*place[:, inside])[:, None] + np.arange(0, size, piece)).ravel()
        owners = lanes[inside].repeat(size // piece)
        if stores:
            data = np.ascontiguousarray(warp.read(values).T[lanes[inside]], dtype)
            warp.store(addresses, data.view(np.uint8).reshape(-1, piece), owners)
            return None
        data = np.zeros((len(lanes), count), dtype)
        data[inside] = warp.load(addresses, piece, owners).reshape(-1, size).view(dtype)
        return data.T

    return _for_each_object(form, "surface", "s32", () if stores else values, act)


def _for_each_object(form: Words, kind: str, coordinate_type: str, results: tuple, act: Action) -> Operation:
    geometry, address = form.one_of(_GEOMETRIES), form.address()
    is_layered = geometry[0] == "a"
    types = ["s32"] * is_layered + [coordinate_type] * _GEOMETRIES[geometry]
    if kind == "texture" and coordinate_type == "s32":
        geometry = "linear"
    suited, prefix = {geometry, *_ALSO_SUITED[kind].get(geometry, ())}, "tex" if kind == "texture" else "surf"
    require(isinstance(address.base, Register) and len(address.coordinates) >= len(types))
    operands = [bits if (bits := literal_bits(*pair)) else pair[0] for pair in zip(address.coordinates, types)]

    def run(warp: WarpView) -> None:
        objects, handles = warp.memory.textures, warp.read(address.base or 0)[warp.lanes]
        if objects is None:
            what = f"`{warp.origin.instruction.opcode}`, on {warp.where},"
            raise Unsupported(f"The simulator runs {what} only in a whole program, which creates the {kind} object.")
        words = np.array([warp.read(each) for each in operands]).astype(np.uint32)
        at, values = words[is_layered:].view(_TYPES[coordinate_type]), np.zeros((len(results), 32), np.uint64)
        for handle in dict.fromkeys(handles.tolist()):
            lanes, found = warp.lanes[handles == handle], objects.get(handle)
            layers = words[0, lanes] if is_layered else None
            if found is None or found.kind != kind:
                text = f"Its {kind} object was never created, or was destroyed. Check what creating it returned."
                warp.fault("out-of-bounds", int(lanes[0]), text)
            elif found.geometry not in suited:
                used, needed = prefix + _SPELLINGS[geometry], prefix + _SPELLINGS[found.geometry]
                text = f"This {kind} is for {needed}. {used} does not reach it, so it reads 0 and writes nothing."
                warp.note(text, found.address)
            elif (result := act(warp, found, lanes, layers, at[:, lanes])) is not None:
                values[:, lanes] = result
        warp.write(results, values)

    return run
