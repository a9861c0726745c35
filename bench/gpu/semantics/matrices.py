"""Probes of tensor-core products, and of where fragments lie in a warp's registers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from probe import Probe, bits_of

THREADS = 512
FP8 = ("e4m3", "e5m2")
# The types of A and B, those of C and D, and the shapes of mma and of wmma.
WIDE = "m16n16k16 m32n8k16 m8n32k16"
PRODUCTS = [
    (("f16",), ("f16", "f32"), "m16n8k8 m16n8k16", WIDE),
    (("bf16",), ("f32",), "m16n8k8 m16n8k16", WIDE),
    (("tf32",), ("f32",), "m16n8k4 m16n8k8", "m16n16k8"),
    (FP8, ("f16", "f32"), "m16n8k16 m16n8k32", ""),
    (("s8", "u8"), ("s32",), "m8n8k16 m16n8k16 m16n8k32", WIDE),
    (("s4", "u4"), ("s32",), "m8n8k32 m16n8k32 m16n8k64", "m8n8k32"),
    (("b1",), ("s32",), "m8n8k128 m16n8k128 m16n8k256", "m8n8k128"),
    (("f64",), ("f64",), "m8n8k4 m16n8k4 m16n8k8 m16n8k16", "m8n8k4"),
]
# Fills the block's tile with distinct halves, and leaves its address in r60.
FILL = "; ".join(
    ["mov.u32 r60, tile; mad.lo.u32 r61, thread, 4, r60; mad.lo.u32 r62, thread, 0x20002, 0x10000"]
    + [f"add.u32 r63, r62, {0x800080 * i}; st.shared.b32 [r61+{256 * i}], r63" for i in range(32)]
    + ["bar.sync 0"]
)


def fragment(kind: str, elements: int, first: int, doubled: bool = False) -> list[str]:
    """The registers of one lane. wmma's A and B of f16 always have eight."""
    letter, bits = ("d", 64) if kind == "f64" else ("r", 32)
    count = 8 if doubled else elements * bits_of(kind) // (32 * bits)
    return [f"{letter}{first + i}" for i in range(count)]


def braces(registers: list[str]) -> str:
    return "{" + ", ".join(registers) + "}"


def packed(kind: str, data: str) -> str:
    count = 32 // bits_of(kind)
    return f"{kind}x{count}:{data}" if count > 1 else f"{kind}:{data}"


def product(mnemonic: str, shape: str, kinds: tuple[str, str, str], data: str) -> Probe:
    m, n, k = map(int, re.findall(r"\d+", shape))
    doubled = mnemonic.startswith("wmma") and kinds[0] == "f16"
    operands, inputs = [], list[str]()
    for kind, elements, twice in zip(kinds, (m * k, k * n, m * n), (doubled, doubled, False)):
        own = fragment(kind, elements, len(inputs) + 1)
        inputs += [packed(kind, data)] * len(own)
        operands.append(braces(own * (8 // len(own)) if twice else own))
    results = fragment(kinds[2], m * n, 40)
    body = f"{mnemonic} {braces(results)}, {', '.join(operands)}"
    return Probe(body, tuple(inputs), tuple(results), THREADS)


def products() -> Iterator[Probe]:
    for factors, sums, shapes, wmma_shapes in PRODUCTS:
        is_float = sums != ("s32",)
        datas = ("plain", "spread", "rare", "extreme") if is_float else ("extreme",)
        for a, b, c, data in itertools.product(factors, factors, sums, datas):
            for option in (
                [""]
                if is_float
                else [".xor.popc", ".and.popc"]
                if a == "b1"
                else ["", ".satfinite"]
            ):
                for shape in shapes.split():
                    mnemonic = f"mma.sync.aligned.{shape}.row.col.{c}.{a}.{b}.{c}{option}"
                    yield product(mnemonic, shape, (a, b, c), data)
                for shape in wmma_shapes.split() if a == b else []:
                    types = f"{c}.{c}" if a == "f16" else f"{c}.{a}.{b}.{c}"
                    mnemonic = f"wmma.mma.sync.aligned.row.col.{shape}.{types}{option}"
                    yield product(mnemonic, shape, (a, b, c), data)


def layouts() -> Iterator[Probe]:
    def probe(body: str, outputs: list[str], inputs: int = 1) -> Probe:
        return Probe(f"{FILL}; {body}", ("b32:plain",) * inputs, tuple(outputs), 64)

    for factors, sums, _, shapes in PRODUCTS:
        for shape, layout in itertools.product(shapes.split(), ("row", "col")):
            m, n, k = map(int, re.findall(r"\d+", shape))
            parts = [("a", factors[0], m * k), ("b", factors[0], k * n)]
            for part, kind, elements in parts + [("c", kind, m * n) for kind in sums]:
                own = fragment(kind, elements, 40, kind == "f16" and part != "c")
                mnemonic = f"wmma.load.{part}.sync.aligned.{layout}.{shape}.shared.{kind}"
                yield probe(f"{mnemonic} {braces(own)}, [r60]", own)
    for count, transposed in itertools.product((1, 2, 4), ("", ".trans")):
        words = f"sync.aligned.m8n8.x{count}{transposed}.shared.b16"
        own = [f"r{1 + i}" for i in range(count)]
        yield probe(f"ldmatrix.{words} {braces(own)}, [shared_cell]", own)
        store = f"stmatrix.{words} [shared_cell], {braces(own)}; bar.sync 0"
        yield probe(f"{store}; ld.shared.v2.b64 {{d8, d9}}, [shared_cell]", ["d8", "d9"], count)
    yield probe("movmatrix.sync.aligned.m8n8.trans.b16 r0, r1", ["r0"])


def probes() -> Iterator[Probe]:
    return itertools.chain(products(), layouts())
