"""Probes of what lanes do together, and of atomics."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from probe import Probe, register

ALL = "0xffffffff"


def collectives() -> Iterator[Probe]:
    for mode in ("up", "down", "bfly", "idx"):
        yield Probe(f"shfl.sync.{mode}.b32 r0|p0, r1, r2, r3, {ALL}", ("u32",) * 3, ("r0", "p0"))
    bodies = [
        (f"vote.sync.{mode}.pred p0, p1, r9", "u32:0..6", "p0") for mode in ("all", "any", "uni")
    ]
    bodies += [("vote.sync.ballot.b32 r0, !p1, r9", "u32:0..1", "r0")]
    for kind, value in (("b32", "r1"), ("b64", "d1")):
        bodies += [(f"match.any.sync.{kind} r0, {value}, r9", "u64:-2..2", "r0")]
        bodies += [(f"match.all.sync.{kind} r0|p0, {value}, r9", "u64:0..1", "r0 p0")]
    reductions = [f"{op}.{kind}" for op in ("add", "min", "max") for kind in ("u32", "s32")]
    for name in [*reductions, "and.b32", "or.b32", "xor.b32"]:
        bodies += [(f"redux.sync.{name} r0, r1, r9", "u32:plain", "r0")]
    bodies += [("elect.sync r0|p0, r9", "u32:plain", "r0 p0")]
    # The members are the whole warp, or the lanes that agree on the second input.
    for (body, data, outputs), groups in itertools.product(bodies, (0, 1, 7)):
        members = f"match.any.sync.b32 r9, r2, {ALL}"
        yield Probe(f"{members}; {body}", (data, f"u32:0..{groups}"), tuple(outputs.split()))
    for body, result in (("popc.u32", "r0"), ("and.pred", "p0"), ("or.pred", "p0")):
        yield Probe(f"bar.red.{body} {result}, 0, p1", ("u32:0..90",), (result,))
    for name in ("eq", "le", "lt", "ge", "gt"):
        yield Probe(f"mov.u32 r0, %lanemask_{name}", ("u32",), ("r0",))


def atomics() -> Iterator[Probe]:
    """Each thread has a word of its own. The results are the old value and the new one."""
    integers = ("u32", "s32", "u64", "s64")
    halves = ("f16", "f16x2", "bf16", "bf16x2")
    forms = [(op, kind) for op in ("and", "or", "xor", "exch", "cas") for kind in ("b32", "b64")]
    forms += [(op, kind) for op in ("min", "max") for kind in integers]
    forms += [("add", kind) for kind in (*integers[:3], "f32", "f64")]
    forms += [("add.noftz", kind) for kind in halves]
    forms += [("inc", "u32"), ("dec", "u32"), ("cas", "b16")]
    spaces = (("global", "cell"), ("shared", "shared_cell"))
    for (op, kind), (space, cell) in itertools.product(forms, spaces):
        old, first, second, new = (register(kind, number) for number in (0, 1, 2, 9))
        bits = {"h": "b16", "r": "b32", "d": "b64"}[old[0]]
        operands = f"[{cell}], {second}" + ", 77" * (op == "cas")
        store, load = f"st.{space}.{bits} [{cell}], {first}", f"ld.{space}.{bits} {new}, [{cell}]"
        atom = f"atom.{space}.{op}.{kind} {old}, {operands}"
        yield Probe(f"{store}; {atom}; {load}", (kind, kind), (old, new))
        if op not in ("exch", "cas"):
            yield Probe(
                f"{store}; red.{space}.{op}.{kind} {operands}; {load}", (kind, kind), (new,)
            )
    vectors = [(f"{op}.noftz", kind) for op in ("add", "min", "max") for kind in halves[1::2]]
    for op, kind in [("add", "f32"), *vectors]:
        body = f"st.global.v2.b32 [cell], {{r1, r2}}; red.global.{op}.v2.{kind} [cell], {{r2, r1}}"
        yield Probe(f"{body}; ld.global.b64 d0, [cell]", (kind, kind), ("d0",))


def probes() -> Iterator[Probe]:
    return itertools.chain(collectives(), atomics())
