"""A probe is a few PTX instructions with typed inputs, which every thread runs on its own data."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driver import Device

# The registers are named as in tests/engine/arithmetic: input i is p, c, h, r and d number i.
REGISTERS = {"p": "pred", "c": "b8", "h": "b16", "r": "b32", "d": "b64"}
BLOCK = 64


def bits_of(kind: str) -> int:
    name, _, count = kind.partition("x")
    if name == "pred":
        return 1
    narrow = {"e4m3": 8, "e5m2": 8, "e2m3": 8, "e3m2": 8, "e2m1": 4, "ue8m0": 8}
    return (narrow.get(name) or int(re.sub(r"\D", "", name))) * int(count or 1)


def register(kind: str, number: int) -> str:
    letter = {1: "p", 8: "h", 16: "h", 32: "r", 64: "d"}[bits_of(kind)]
    return f"{letter}{number}"


@dataclass(frozen=True)
class Probe:
    body: str
    inputs: tuple[str, ...]  # each a type, and after a colon the kind of data (see samples.py)
    outputs: tuple[str, ...]  # registers
    threads: int = 2048
    # Makes the texture or surface that the body finds in `object`, and describes it.
    resource: Callable[[Device], int] | None = None
    setting: str = ""

    @property
    def name(self) -> str:
        kinds = {kind.partition(":")[2] for kind in self.inputs} - {""}
        return " # ".join(part for part in (self.body, self.setting, *sorted(kinds)) if part)

    def ptx(self, architecture: int) -> str:
        """`cell` points to 16 bytes of the thread's own, and `tile` to 8 KiB for the block."""
        code = []
        used = set(re.findall(r"\b[pchrd]\d+\b", self.body)) | set(self.outputs)
        for i in range(1, len(self.inputs) + 1):
            code.append(f"ld.global.b64 d{i}, [source+{8 * self.threads * (i - 1)}];")
            views = {"r": f"cvt.u32.u64 r{i}, d{i};", "h": f"cvt.u16.u64 h{i}, d{i};"}
            views["p"] = f"setp.ne.u64 p{i}, d{i}, 0;"
            code += [text for letter, text in views.items() if f"{letter}{i}" in used]
        code.append(f"{self.body};")
        for i, name in enumerate(self.outputs):
            address = f"[target+{8 * self.threads * i}]"
            if name[0] == "p":
                code.append(f"selp.u32 flag, 1, 0, {name}; st.global.b32 {address}, flag;")
            else:
                code.append(f"st.global.{REGISTERS[name[0]]} {address}, {name};")
        registers = " ".join(f".reg .{kind} {letter}<64>;" for letter, kind in REGISTERS.items())
        lines = "\n  ".join(code)
        return f""".version 9.0
.target sm_{architecture}
.address_size 64
.entry probe(.param .u64 inputs, .param .u64 outputs, .param .u64 cells, .param .u64 resource) {{
  {registers}
  .reg .b64 source, target, cell, object, offset;
  .reg .b32 thread, lane, group, index, flag, shared_cell;
  .shared .align 128 .b8 tile[8192];
  mov.u32 thread, %tid.x; mov.u32 lane, %laneid; mov.u32 group, %ctaid.x;
  mad.lo.u32 index, group, {BLOCK}, thread;
  mul.wide.u32 offset, index, 8;
  ld.param.u64 source, [inputs]; add.u64 source, source, offset;
  ld.param.u64 target, [outputs]; add.u64 target, target, offset;
  ld.param.u64 cell, [cells]; mad.wide.u32 cell, index, 16, cell;
  ld.param.u64 object, [resource];
  mov.u32 shared_cell, tile; mad.lo.u32 shared_cell, thread, 16, shared_cell;
  {lines}
  ret;
}}
"""
