"""A probe for every form of every instruction that only computes, read from ptx/opcodes.def."""

from __future__ import annotations

import itertools
import random
import re
from collections.abc import Iterator
from pathlib import Path

from probe import Probe, bits_of, register

TABLES = Path(__file__).resolve().parents[3] / "src/ptx"
# These take addresses or objects, or have no defined bits.
LEFT_OUT = {
    "createpolicy",
    "cvta",
    "getctarank",
    "isspacep",
    "istypep",
    "mapa",
    "mov",
    "suq",
    "txq",
}


def rows(file: str, macro: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's text, and the string arguments in it."""
    for row in re.split(rf"^{macro}\(", (TABLES / file).read_text(), flags=re.M)[1:]:
        yield row, re.findall(r'"([^"]*)"', re.sub(r'"\s+"', "", row.split("\n//")[0]))


def forms(text: str) -> Iterator[tuple[list[str], list[str]]]:
    """The words of each mnemonic, and its operands, in the notation of verify/forms.hpp."""
    sets = {row.split(",")[0]: found[0] for row, found in rows("verify/word_sets.def", "WORD_SET")}
    while "$" in text:
        text = re.sub(r"\$(\w+)", lambda match: sets[match[1]], text)
    operands: list[str] = []
    for form in reversed(text.split(";")):
        words, colon, rest = form.partition(":")
        operands = [operand.strip() for operand in rest.split(",")] if colon else operands
        groups = [word.rstrip("?").split("|") + [""] * word.endswith("?") for word in words.split()]
        for choice in itertools.product(*groups):
            yield [word for word in choice if word], operands


def selectors(lanes: str, is_result: bool, generator: random.Random) -> str:
    def digits(count: int, below: int) -> str:
        return "".join(str(generator.randrange(below)) for _ in range(count))

    if lanes == "1":
        return generator.choice(["", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"])
    if is_result:
        return generator.choice(
            [".h0", ".h1", ""] if lanes == "2" else [".b20", ".b3", ".b321", ""]
        )
    return f".h{digits(2, 4)}" if lanes == "2" else f".b{digits(4, 8)}"


def probe_of(opcode: str, words: list[str], operands: list[str], varied: bool) -> Probe | None:
    """If `varied`, the operands take seeded selectors and negations."""
    type_names = {row.split(",")[0] for row, _ in rows("types.def", "TYPE")}
    types = [word for word in words if word in type_names]
    mnemonic = ".".join([opcode, *words])
    generator = random.Random(mnemonic)
    named = {"T": types[0], "U": types[min(1, len(types) - 1)]}
    named["W"] = f"{types[0][0]}{2 * bits_of(types[0])}"
    texts, inputs, outputs = [], [], []
    merges = False
    for position, operand in enumerate(operands):
        rule, optional, condition = operand.partition("?")
        is_reduced = bool({"add", "min", "max"} & set(words))
        if optional and not (
            set(condition.split("|")) & set(words) if condition else is_reduced or merges
        ):
            continue
        name = re.split(r"[^A-Za-z0-9]", rule)[0]
        kind = named.get(name, name)
        if "{" in rule or kind in ("e2m1x2", "e2m1x4"):
            return None
        suffix = ""
        if varied and "." in rule and not (position == 0 and is_reduced and "?" in operands[-1]):
            suffix = selectors(rule.split(".")[1][0], position == 0, generator)
            merges |= position == 0 and bool(suffix)
        if position == 0:
            outputs = [register(kind, 0)] + ["p9"] * ("|" in rule)
            texts.append("|".join(outputs) + suffix)
        elif "#" in rule:
            texts.append(str(generator.randrange(256)))
        else:
            inputs.append(kind)
            sign = "-" if varied and "-" in rule and position == len(words) % 3 + 1 else ""
            texts.append(sign + register(kind, len(inputs)) + suffix)
    body = f"{mnemonic} {', '.join(texts)}"
    if opcode in ("addc", "subc", "madc"):
        inputs.append("u32")
        body = f"add.cc.u32 r8, r{len(inputs)}, 0x80000000; {body}"
    if "cc" in words:
        body += "; addc.u32 r9, 0, 0"
        outputs.append("r9")
    return Probe(body, tuple(inputs), tuple(outputs), 512 if opcode[0] == "v" else 2048)


def probes() -> Iterator[Probe]:
    for row, (opcode, text, *_) in rows("opcodes.def", "OPCODE"):
        if ", pure," not in row or opcode in LEFT_OUT:
            continue
        for (words, operands), varied in itertools.product(forms(text), (False, True)):
            # `and` and `or` combine a comparison with a predicate as `xor` does.
            if opcode == "set" and {"and", "or"} & set(words):
                continue
            if probe := probe_of(opcode, words, operands, varied):
                yield probe
