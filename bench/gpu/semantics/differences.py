#!/usr/bin/env python3
"""Compares two files of run_probes.py: a card's, and Lanewise's. Prints each probe that differs."""

from __future__ import annotations

import argparse
import collections
import struct
import zipfile

from matrices import FILL
from run_probes import all_probes
from samples import columns


def words(data: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // 8}Q", data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("card", type=zipfile.ZipFile)
    parser.add_argument("lanewise", type=zipfile.ZipFile)
    parser.add_argument("--examples", type=int, default=3, help="how many to print of each")
    options = parser.parse_args()

    probes = all_probes("")
    ran = set(options.lanewise.namelist())
    tally: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for key in sorted(options.card.namelist(), key=lambda k: probes[k].name if k in probes else k):
        if "/" not in key or key.endswith(".error") or not {key, f"{key}.error"} & ran:
            continue
        counts, probe = tally[key.split("/")[0]], probes.get(key)
        name = probe.name.replace(f"{FILL}; ", "") if probe else key
        if key not in ran:
            counts["refused"] += 1
            print(f"{name}: {options.lanewise.read(f'{key}.error').decode()}")
            continue
        expected, found = options.card.read(key), options.lanewise.read(key)
        counts["the same" if expected == found else "different"] += 1
        if expected == found:
            continue
        pairs = enumerate(zip(words(expected), words(found)))
        wrong = [(index, card, ours) for index, (card, ours) in pairs if card != ours]
        print(f"{name}: {len(wrong)} of {len(expected) // 8} differ")
        for index, card, ours in wrong[:: len(wrong) // max(options.examples, 1) + 1][
            : options.examples
        ]:
            inputs = columns(probe.inputs, probe.threads)[:4] if probe else []
            values = " ".join(f"{column[index % len(column)]:#x}" for column in inputs)
            print(f"    [{index}] {values} -> {card:#x}, not {ours:#x}")
    for suite, counts in tally.items():
        print(f"{suite}: " + ", ".join(f"{count} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    main()
