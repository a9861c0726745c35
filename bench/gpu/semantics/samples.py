"""Seeded inputs: each type's corner values in all combinations that fit, and then random ones."""

from __future__ import annotations

import functools
import itertools
import math
import random
import struct

from probe import bits_of

# Bits of the exponent and of the fraction.
FORMATS = {
    "f64": (11, 52),
    "f32": (8, 23),
    "tf32": (8, 23),
    "f16": (5, 10),
    "bf16": (8, 7),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}


def corners(kind: str) -> list[int]:
    bits = bits_of(kind)
    top = 1 << bits - 1
    if kind in FORMATS:
        exponent, fraction = FORMATS[kind]
        unit = 1 << fraction
        one, infinity = ((1 << exponent - 1) - 1) * unit, ((1 << exponent) - 1) * unit
        values = [0, 1, unit - 1, unit, one - unit, one - 1, one, one + 1, one + unit // 2]
        values += [infinity - 1, infinity, infinity + 1, infinity + unit // 2 + 1]
        return values + [value | top for value in values]
    values = [0, 1, 2, 7, 8, 15, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256, 257, 0x800000]
    values += [top - 1, top, top + 1, -1, -2, -32, -128]
    return sorted({value % (2 * top) for value in values})


def random_float(kind: str, data: str, generator: random.Random) -> int:
    exponent, fraction = FORMATS[kind]
    bias = (1 << exponent - 1) - 1
    # The edges of the integer types, and the ranges of the narrower floating types.
    edges = [7, 8, 15, 16, 31, 32, 63, 64, -6, -9, -14, -16, -24, -25, -126, -127, -149, 127, 128]
    choices = [generator.randint(-3, 3), generator.randint(-26, 26), generator.choice(edges)]
    choices += [generator.randint(-bias, bias), generator.randint(-bias, 2 - bias)]
    power = generator.choice({"plain": choices[:1], "spread": choices[:2]}.get(data, choices))
    field = min(max(power + bias, 0), 2 * bias)
    digits = generator.getrandbits(fraction)
    cut = generator.randrange(fraction)
    digits = generator.choice([digits, digits, digits >> cut << cut, digits | (1 << cut) - 1])
    return (generator.getrandbits(1) << exponent | field) << fraction | digits


def random_value(kind: str, data: str, generator: random.Random) -> int:
    element, _, count = kind.partition("x")
    bits = bits_of(element)
    if count:
        parts = (random_value(element, data, generator) for _ in range(int(count)))
        return sum(part << bits * i for i, part in enumerate(parts))
    if ".." in data:
        low, high = map(float, data.split(".."))
        if kind != "f32":
            return generator.randint(int(low), int(high)) % (1 << bits)
        value = low + (high - low) * generator.random()
        value = generator.choice([value, value, round(value * 8) / 8])
        return int.from_bytes(struct.pack("<f", value), "little")
    if generator.random() < {"": 0.15, "rare": 0.01}.get(data, 0):
        return generator.choice(corners(kind))
    if kind in FORMATS:
        return random_float(kind, "plain" if data == "rare" else data, generator)
    short = generator.getrandbits(generator.randint(1, bits))
    choices = [generator.getrandbits(bits)] * 2 + [short, -short, generator.randrange(70)]
    return generator.choice(choices) % (1 << bits)


@functools.cache
def columns(inputs: tuple[str, ...], threads: int) -> list[tuple[int, ...]]:
    """For each input, the value of each thread."""
    generator = random.Random(" ".join(inputs))
    kinds = [kind.partition(":")[::2] for kind in inputs]
    rows: list[tuple[int, ...]] = []
    if not any(data for _, data in kinds):
        lists = [corners(kind.partition("x")[0]) for kind, _ in kinds]
        if math.prod(map(len, lists)) <= threads // 2:
            rows = list(itertools.product(*lists))
        else:
            rows = [tuple(map(generator.choice, lists)) for _ in range(threads // 2)]
    while len(rows) < threads:
        rows.append(tuple(random_value(kind, data, generator) for kind, data in kinds))
    return list(zip(*rows))
