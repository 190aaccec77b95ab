"""What a texture unit makes of coordinates and texels. The fixed-point steps and roundings are those of an H200."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

ONE = 256  # positions and weights are counted in 256ths
_GUARD_BITS = 4  # a float texel keeps this many below the last place of the largest that it is blended with
_CORNERS = np.array([[(corner >> axis) & 1 for corner in range(8)] for axis in range(3)])[..., None]
_GATHERED = [2, 3, 1, 0]  # the order of a gather's corners
_SMALLEST, _FAR = 2.0**-126, 2.0**32  # a coordinate below the first, or NaN, is 0
_NAN = np.int64(2**63 - 1).view(np.float64)
Load = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from addresses, and the sample that each is for, to bytes


class AddressMode(IntEnum):
    WRAP = 0
    CLAMP = 1
    MIRROR = 2
    BORDER = 3


@dataclass(frozen=True)
class Texture:
    """A texture or surface object, over rows of global memory. Coordinates come as [axis, sample], with x first."""

    address: int
    dtype: np.dtype  # of a channel
    channels: int
    shape: tuple[int, int, int]  # the last counts slices or layers
    pitch: int
    geometry: str = "2d"  # as PTX spells it, with an "a" for layers; or "linear"
    kind: str = "texture"
    modes: tuple[AddressMode, ...] = (AddressMode.BORDER,) * 3
    border: tuple[float, ...] = (0, 0, 0, 0)
    filters: bool = False
    is_normalised: bool = False  # its coordinates run from 0 to 1
    as_float: bool = False  # its integers are read as fractions of their largest

    @property
    def texel_bytes(self) -> int:
        return self.dtype.itemsize * self.channels

    def address_of(self, byte: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return self.address + (z * self.shape[1] + y) * self.pitch + byte

    def sample(self, load: Load, layers: np.ndarray | None, at: np.ndarray) -> np.ndarray:
        """[channel, sample]: the words that a fetch gives."""
        if self.geometry == "linear":
            places = np.zeros((3, 1, at.shape[1]), np.int64)
            places[0] = at[0]
        else:
            places, fractions = self._footprint(layers, at, self.filters)
        if not self.filters:
            return self._words(self._texels(load, places, np.ones(places.shape[1:], bool))[0])
        corners = places.shape[1]
        texels = self._texels(load, places, np.all(fractions[:, None] >= _CORNERS[:, :corners], axis=0))
        blend = _blend_integers if self.as_float else _blend_floats
        return self._words(blend(texels, _weights(*fractions)[:corners, :, None]))

    def gather(self, load: Load, layers: np.ndarray | None, at: np.ndarray, channel: int) -> np.ndarray:
        """[corner, sample]: one channel of the four texels that filtering would blend."""
        places, _ = self._footprint(layers, at, filters=True)
        texels = self._texels(load, places, np.ones(places.shape[1:], bool))
        if self.as_float:  # they go through the filter, each on its own
            texels = _blend_integers(texels[None], np.array(ONE))
        return np.array([self._words(corner)[channel] for corner in texels[_GATHERED]])

    def _footprint(self, layers: np.ndarray | None, at: np.ndarray, filters: bool) -> tuple[np.ndarray, np.ndarray]:
        """The texels around each sample, as [axis, corner, sample], and how far it lies from the first."""
        axes = 3 if len(at) == 3 else 2  # a 1D texture is a single row, sampled along its edge unless it has layers
        coordinates = np.zeros((3, at.shape[1]))
        coordinates[: len(at)] = np.where(np.abs(at) >= _SMALLEST, _within(at, -_FAR, _FAR), 0)
        places = np.zeros((3, 2**axes if filters else 1, at.shape[1]), np.int64)
        fractions = np.zeros(coordinates.shape, np.int64)
        for axis, size, mode in zip(range(axes), self.shape, self.modes):
            position = coordinates[axis]
            if self.is_normalised:
                steps = 2.0 ** (21 + (max(self.shape) > 2**13) + (max(self.shape) > 2**16))
                position = np.floor(position * steps) / steps * size
            is_lone_row = axis == len(at) and layers is not None
            if is_lone_row or (not self.is_normalised and mode != AddressMode.BORDER):
                mode = AddressMode.CLAMP  # wrapping and mirroring need normalised coordinates
            fixed = np.floor(position * ONE + (0.5 - ONE / 2) * filters).astype(np.int64)
            first, fractions[axis] = np.divmod(fixed, ONE)
            if filters and mode == AddressMode.CLAMP:
                fractions[axis] *= (first >= 0) & (first < size - 1)
            places[axis] = _addressed(first + _CORNERS[axis, : places.shape[1]], size, mode)
        if layers is not None:
            places[2] = np.minimum(layers, self.shape[2] - 1)
        return places, fractions

    def _texels(self, load: Load, places: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        """[corner, sample, channel]. One that is not used is not read, and is 0."""
        is_inside = ((places >= 0) & (places < np.array(self.shape)[:, None, None])).all(0)
        texels, is_read = np.zeros((*is_used.shape, self.channels), self.dtype), is_inside & is_used
        x, y, z = places[:, is_read]
        texels[is_read] = load(self.address_of(x * self.texel_bytes, y, z), np.nonzero(is_read)[1]).view(self.dtype)
        if any(self.border):
            texels[is_used & ~is_inside] = self._border_texel()
        return texels

    def _border_texel(self) -> np.ndarray:
        colour = np.array(self.border[: self.channels], np.float32)
        if self.as_float:
            limits = np.iinfo(self.dtype)
            steps = (limits.max + 1) << _GUARD_BITS
            cut = np.trunc(colour.astype(np.float64).clip(max(limits.min, -1), 1) * steps) / steps
            return np.rint(cut * limits.max).astype(self.dtype)
        if self.dtype == np.float16:
            colour = ((colour.view(np.uint32) >> 13) << 13).view(np.float32)  # it is rounded towards zero
        return colour.astype(self.dtype) if self.dtype.kind == "f" else colour.view(np.int32).astype(self.dtype)

    def _words(self, texels: np.ndarray) -> np.ndarray:
        """From [sample, channel] to four rows of registers."""
        if self.as_float and texels.dtype.kind != "f":
            texels = np.maximum(texels / np.iinfo(texels.dtype).max, -1)
        words = np.zeros((4, len(texels)), np.uint32)
        words[: self.channels] = texels.T.astype(f"{texels.dtype.kind}4").view(np.uint32)
        return words


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.minimum(np.maximum(values, low), high)  # several times as fast as `clip`, on one warp's values


def _addressed(index: np.ndarray, size: int, mode: AddressMode) -> np.ndarray:
    if mode == AddressMode.WRAP:
        return index % size
    if mode == AddressMode.MIRROR:
        return np.minimum(index % (2 * size), ~index % (2 * size))
    return _within(index, 0, size - 1) if mode == AddressMode.CLAMP else index


def _weights(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """[corner, sample]. ONE is shared out along z, then x, then y, with a rounding each time."""

    def share(weight: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return (weight * fraction + ONE // 2) // ONE

    weights = []
    for whole in ONE - z, z:
        left = whole - (right := share(whole, x))
        first, last = share(left, ONE - y), share(right, y)
        weights += [first, right - last, left - first, last]
    return np.array(weights)


def _blend_integers(texels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The result has 16 bits, whatever the texels have."""
    sums = (texels * weights).sum(0)
    if texels.dtype == np.int8:  # times 32767 / (127 * ONE), nearly
        return np.maximum(sums + (((sums >> 4) + (sums >> 12) + 4) >> 3), -32767).astype(np.int16)
    widening = 257 if texels.dtype == np.uint8 else 1
    return ((sums * widening + ONE // 2) // ONE).astype(f"{texels.dtype.kind}2")


def _blend_floats(texels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each four texels are cut to the scale of their largest. The sum is rounded to their type, with ties away."""
    limits, fours = np.finfo(texels.dtype), (-1, 4, *texels.shape[1:])
    smallest = float(limits.tiny)

    def last_place(values: np.ndarray) -> np.ndarray:
        return np.ldexp(1.0, np.frexp(np.maximum(np.abs(values), smallest))[1] - limits.nmant - 1)

    def flushed(values: np.ndarray) -> np.ndarray:
        return values * (np.abs(values) >= smallest) if limits.bits == 32 else values

    with np.errstate(all="ignore"):
        values = flushed(texels * (weights > 0).astype(np.float64)).reshape(fours)
        step = last_place(np.abs(values).max(1, keepdims=True)) / 2**_GUARD_BITS
        sums = ((np.trunc(values / step) * step).reshape(texels.shape) * weights).sum(0) / ONE
        step = last_place(sums)
        rounded = flushed(np.trunc(sums / step + np.copysign(0.5, sums)) * step)
        unweighted = texels.sum(0, np.float64)  # an infinity counts even where its weight has been rounded to 0
        rounded = np.where(np.isfinite(unweighted), rounded, unweighted)
        return np.where(np.isnan(rounded), _NAN, rounded).astype(texels.dtype)
