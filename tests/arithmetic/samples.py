"""Seeded inputs for a statement: edge values in combination, and random ones. A change here needs a new recording."""

import itertools
import random
from functools import cache

import numpy as np
from statements import plane_count, width

MOST_SAMPLES = 5120
FLOAT_FIELDS = {"f64": (11, 52), "f32": (8, 23), "bf16": (8, 7), "f16": (5, 10), "e5m2": (5, 2), "e4m3": (4, 3)}
# Powers of two at which some format overflows, underflows or turns subnormal, or stops having fractions.
BOUNDARIES = [-149, -133, -126, -24, -16, -14, -9, -6, 0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64, 127]

# Converting these, or taking the reciprocal of that, falls just short of the least normal f32.
NEARLY_NORMAL = {"f64": [0x380FFFFFE0000001, 0x380FFFFFF0000000], "f32": [0x7E800001]}


def sample_count(statement):
    return 1024 if statement.is_video else MOST_SAMPLES


def input_planes(statement):
    """uint32[plane][sample], for all inputs but literals."""
    return _input_planes(tuple(each for each in statement.inputs if not each.isdigit()), sample_count(statement))


@cache
def _input_planes(types, count):
    columns = [_random_column(type_name, position)[:count] for position, type_name in enumerate(types)]
    generator = Generator(" ".join(types))
    edges = [edge_values(type_name) for type_name in types]
    # Half are edges: all pairs for the first two operands if there is room, then random combinations.
    pairs = generator.shuffled(list(itertools.product(*edges[:2])))[: count // 2]
    for row in range(count // 2 if len(types) > 1 else len(pairs)):
        chosen = pairs[row] if row < len(pairs) else ()
        for position, column in enumerate(columns):
            column[2 * row] = chosen[position] if position < len(chosen) else generator.choice(edges[position])
    words = [
        [value >> 32 * plane & 0xFFFFFFFF for value in column]
        for type_name, column in zip(types, columns)
        for plane in range(plane_count(type_name))
    ]
    return np.array(words, np.uint32)


class Generator:
    """Uses only `random()`, whose sequence Python promises to keep."""

    def __init__(self, seed):
        self.fraction = random.Random(seed).random

    def below(self, limit):
        return int(self.fraction() * limit)

    def bits(self, count):
        return sum(self.below(1 << 32) << start for start in range(0, count, 32)) % (1 << count)

    def choice(self, values):
        return values[self.below(len(values))]

    def shuffled(self, values):
        return sorted(values, key=lambda _: self.fraction())

    def near_tie(self, count):
        """Bits that end in a run of zeros, give or take one."""
        zeros = self.below(count)
        return ((self.bits(count) >> zeros | 1) << zeros) + self.choice([-1, 0, 0, 1]) & (1 << count) - 1


@cache
def edge_values(type_name):
    bits = width(type_name)
    if type_name.endswith("x2"):
        halves = edge_values(type_name[:-2])
        return [low | high << bits // 2 for low, high in zip(halves, Generator(type_name).shuffled(halves))]
    if type_name in FLOAT_FIELDS:
        exponent_bits, fraction_bits = FLOAT_FIELDS[type_name]
        unit, sign = 1 << fraction_bits, 1 << bits - 1
        one, infinity = ((1 << exponent_bits - 1) - 1) * unit, sign - unit
        sizes = [0, 1, unit // 2, unit - 1, unit, unit + 1, one - unit, one - 2, one - 1, one, one + 1, one + unit // 2]
        sizes += [one + unit, one + unit + unit // 4, infinity - 2 * unit, infinity - 1, infinity]
        sizes += [infinity + 1, infinity + unit // 2, infinity + unit // 2 + 1, sign - 9, sign - 1]  # NaNs
        sizes += NEARLY_NORMAL.get(type_name, [])
        return sorted({size % sign | negative for size in sizes for negative in (0, sign)})
    values = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 256 + 4, -1, -2, -32, 0x7F80FF01, 0x80007FFF]
    values += [(1 << power) - less for power in (7, 8, 15, 16, 23, 24, 31, 32, bits - 1) for less in (0, 1)]
    values += [-(1 << power) - less for power in (7, 15, 31) for less in (0, 1)] + [(1 << bits - 1) + 1]
    return sorted({value % (1 << bits) for value in values})


@cache
def _random_column(type_name, position):
    generator = Generator(f"{type_name} {position}")
    return [_random_value(type_name, generator) for _ in range(MOST_SAMPLES)]


def _random_value(type_name, generator):
    bits, kind = width(type_name), generator.below(4)
    if type_name.endswith("x2"):
        return _random_value(type_name[:-2], generator) | _random_value(type_name[:-2], generator) << bits // 2
    if kind == 0 or bits <= 8:
        return generator.bits(bits)
    if type_name in FLOAT_FIELDS:
        exponent_bits, fraction_bits = FLOAT_FIELDS[type_name]
        bias = (1 << exponent_bits - 1) - 1
        boundary = generator.choice([power for power in [*BOUNDARIES, 1 - bias, bias] if abs(power) <= bias])
        power = boundary + generator.below(4) - 2 if kind == 1 else generator.below(12) - 6
        ends = [0, (1 << fraction_bits) - 1 - generator.bits(generator.below(fraction_bits))]
        fraction = generator.choice([*ends, generator.bits(fraction_bits), *[generator.near_tie(fraction_bits)] * 3])
        return generator.bits(1) << bits - 1 | min(max(bias + power, 0), 2 * bias) << fraction_bits | fraction
    size = generator.below(70) if kind == 1 else generator.near_tie(1 + generator.below(bits))
    return generator.choice([size, size, -size]) % (1 << bits)
