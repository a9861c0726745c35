"""Probes of texture fetches and queries, over arrays of seeded texels."""

from __future__ import annotations

import ctypes
import itertools
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from driver import Device
from probe import Probe

# CUarray_format, and the code of `struct`.
FORMATS = {"u8": (1, "B"), "u16": (2, "H"), "s8": (8, "b"), "s16": (9, "h"), "s32": (10, "i")}
FORMATS |= {"f16": (16, "e"), "f32": (32, "f")}
MODES = ("wrap", "clamp", "mirror", "border")
# Width, height, depth and the array's flags.
GEOMETRIES = {"1d": (13, 0, 0, 0), "2d": (13, 8, 0, 0), "3d": (13, 8, 5, 0), "a1d": (13, 0, 3, 1)}
GEOMETRIES |= {"a2d": (13, 8, 3, 1), "cube": (8, 8, 6, 4), "acube": (8, 8, 12, 5)}
RESULTS = ("r40", "r41", "r42", "r43")


@dataclass(frozen=True)
class Texture:
    geometry: str
    format: str = "f32"
    channels: int = 1
    mode: str = "clamp"
    linear: bool = False
    normalized: bool = False
    levels: int = 0
    linear_levels: bool = False
    flags: int = 0  # 1 reads integers as they are, and 16 is sRGB

    def fill(self, device: Device, array: int, level: int) -> None:
        width, height, depth, flags = GEOMETRIES[self.geometry]
        width, height = max(width >> level, 1), max(height >> level, 1)
        depth = depth if flags else max(depth >> level, 1)
        generator, code = random.Random(level), FORMATS[self.format][1]
        count = width * height * depth * self.channels
        data = generator.randbytes(count * struct.calcsize(code))
        if code in "ef":
            data = struct.pack(
                f"<{count}{code}", *(generator.random() * 8 - 4 for _ in range(count))
            )
        buffer = ctypes.create_string_buffer(data)
        row = len(data) // (height * depth)
        source = (0, 0, 0, 0, 1, ctypes.addressof(buffer), 0, 0, 0, row, height)
        target = (0, 0, 0, 0, 3, 0, 0, array, 0, 0, 0)
        device.call("cuMemcpy3D_v2", struct.pack("<25Q", *source, *target, row, height, depth))

    def __call__(self, device: Device) -> int:
        *extent, flags = GEOMETRIES[self.geometry]
        flags |= 8 * (self.geometry == "2d" and not self.levels)  # allows tld4
        shape = struct.pack("<3Q4I", *extent, FORMATS[self.format][0], self.channels, flags, 0)
        if self.levels:
            array = device.result("cuMipmappedArrayCreate", shape, self.levels)
            for level in range(self.levels):
                self.fill(device, device.result("cuMipmappedArrayGetLevel", array, level), level)
        else:
            array = device.result("cuArray3DCreate_v2", shape)
            self.fill(device, array, 0)
        resource = struct.pack("<2Q128x", bool(self.levels), array)
        sampling = [MODES.index(self.mode)] * 3 + [self.linear, self.flags | 2 * self.normalized]
        levels = (0, self.linear_levels, 0, 0, max(self.levels - 1, 0))
        border = (0.25, 0.5, 0.75, 1) if self.format[0] == "f" else (0,) * 4
        sampler = struct.pack("<7I7f48x", *sampling, *levels, *border)
        return device.result("cuTexObjectCreate", resource, sampler, 0)


def fetch(texture: Texture, opcode: str, kind: str = "f32", extra: tuple[str, ...] = ()) -> Probe:
    """`extra` are the inputs after the coordinates: one operand each, but for an offset."""
    geometry = texture.geometry
    span = "-1..1" if "cube" in geometry else "-1.5..2.5" if texture.normalized else "-3..16"
    axes = 3 if "cube" in geometry else int(geometry[-2])
    inputs = ["u32:0..3"] * (geometry[0] == "a") + [f"{kind}:{span}"] * axes

    def vector(first: int, count: int) -> str:
        numbers = [first + min(i, count - 1) for i in range(4 if count == 3 else count)]
        return "{" + ", ".join(f"r{number}" for number in numbers) + "}"

    operands = [f"[object, {vector(1, len(inputs))}]"]
    for each in extra:
        count = 1 if opcode == "tex.level" and each is extra[0] else axes
        operands.append(
            vector(len(inputs) + 1, count)
            if count > 1 or each[0] == "s" or "grad" in opcode
            else f"r{len(inputs) + 1}"
        )
        inputs += [each] * count
    result = "s32" if texture.flags & 1 else "f32"
    body = f"{opcode}.{geometry}.v4.{result}.{kind} {{{', '.join(RESULTS)}}}, {', '.join(operands)}"
    return Probe(body, tuple(inputs), RESULTS, 512, texture, repr(texture))


def probes() -> Iterator[Probe]:
    both = (False, True)
    for geometry, mode, linear, normalized in itertools.product(GEOMETRIES, MODES, both, both):
        texture = Texture(geometry, mode=mode, linear=linear, normalized=normalized)
        yield fetch(texture, "tex")
        if "cube" not in geometry:
            yield fetch(texture, "tex", extra=("s32:-9..9",))
            if not linear and not normalized:
                yield fetch(texture, "tex", "s32")
        if geometry == "2d" and not linear:
            yield fetch(texture, "tld4.r")
            yield fetch(texture, "tld4.r", extra=("s32:-33..33",))
    for name, channels, linear, geometry in itertools.product(
        FORMATS, (1, 2, 4), both, ("1d", "2d", "3d")
    ):
        if name != "s32":
            yield fetch(Texture(geometry, name, channels, linear=linear), "tex")
        if name[0] != "f" and not linear:
            yield fetch(Texture(geometry, name, channels, flags=1), "tex")
        if name == "u8":
            yield fetch(Texture(geometry, name, channels, linear=linear, flags=16), "tex")
    for geometry, linear, between in itertools.product(GEOMETRIES, both, both):
        texture = Texture(geometry, linear=linear, normalized=True, levels=3, linear_levels=between)
        yield fetch(texture, "tex.level", extra=("f32:-1..4",))
        if "cube" not in geometry:
            yield fetch(texture, "tex.grad", extra=("f32:-0.3..0.3",) * 2)
    queries = "width height depth channel_data_type channel_order normalized_coords filter_mode"
    queries += " addr_mode_0 addr_mode_1 addr_mode_2 array_size num_mipmap_levels num_samples"
    subjects = [Texture(geometry) for geometry in GEOMETRIES]
    subjects += [Texture("2d", "u8", 4, mode, True, True, 3) for mode in MODES]
    for query, texture in itertools.product(queries.split(), subjects):
        yield Probe(f"txq.{query}.b32 r0, [object]", ("u32",), ("r0",), 64, texture, repr(texture))
