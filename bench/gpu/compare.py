#!/usr/bin/env python3
"""Compares Lanewise's counts and predictions with a table from record.py.

A profile, from `lanewise profile -o`, is named PROGRAM.lw or PROGRAM.ANYTHING.lw. A kernel is
compared if a profile has exactly the launches that the table has, and is predicted at the clock
that was measured. Each kernel's figures go to standard output as CSV, and a summary to standard
error.
"""

from __future__ import annotations

import argparse
import csv
import json
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

Row = dict[str, str]
Pairs = dict[str, tuple[float, float]]  # Lanewise's figure and the card's, by name

# The columns that add up to each of Lanewise's figures, where that is not the one of its own name.
COLUMNS = {
    "global_atomic_requests": ["global_atom_requests", "global_red_requests"],
    "global_atomic_sectors": ["global_atom_sectors", "global_red_sectors"],
    "dram_bytes": ["dram_read_bytes", "dram_write_bytes"],
}


def document(lanewise: str, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([lanewise, *arguments, "--json", "-"]))


def launches_of(rows: list[Row]) -> Counter[tuple[int, ...]]:
    keys = [f"{shape}_{axis}" for shape in ("grid", "block") for axis in "xyz"]
    return Counter(tuple(int(row[key]) for key in keys) for row in rows)


def compare(options: argparse.Namespace, profile: Path, kernel: Any, rows: list[Row]) -> Pairs:
    arguments = ["predict", str(profile), "--gpu", options.gpu, "--kernel", f"^{kernel['name']}$"]
    if "clock_mhz" in rows[0]:
        arguments += ["--clock", f"{statistics.fmean(float(r['clock_mhz']) for r in rows):.0f}"]
    predicted = document(options.lanewise, *arguments)["predictions"][0]
    ours = {"time_ms": predicted["time_us"] / 1000}
    ours |= {name: predicted[name] for name in ("machine_instructions", "dram_bytes")}
    ours |= kernel["metrics"]
    wavefronts = (f"shared_{access}_wavefronts" for access in ("load", "store", "atomic"))
    ours["shared_wavefronts"] = sum(ours[name] for name in wavefronts)
    pairs = {}
    for name, value in ours.items():
        columns = COLUMNS.get(name, [name])
        if columns[0] in rows[0]:
            pairs[name] = (value, sum(float(row[column]) for row in rows for column in columns))
    return pairs


def summarize(name: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [ours / theirs if theirs else float("inf") for ours, theirs in pairs if ours or theirs]
    if not ratios:
        return
    errors = [abs(ratio - 1) for ratio in ratios]
    counts = [len(errors), *(sum(error <= limit for error in errors) for limit in (0, 0.01, 0.25))]
    counts.append(sum(not 0.5 <= ratio <= 2 for ratio in ratios))
    cells = [f"{statistics.median(errors):.1%}", f"{statistics.fmean(errors):.1%}"]
    print(name, *counts, *cells, f"{statistics.median(ratios):.2f}", sep=" | ", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("profiles", type=Path, nargs="+")
    parser.add_argument("--gpu", required=True)
    parser.add_argument("--lanewise", default="lanewise")
    options = parser.parse_args()

    waiting: dict[tuple[str, str], list[Row]] = defaultdict(list)
    with options.table.open(newline="") as file:
        for row in csv.DictReader(file):
            waiting[row["program"], row["kernel"]].append(row)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["program", "kernel", "figure", "lanewise", "measured"])
    figures: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for profile in options.profiles:
        for kernel in document(options.lanewise, "report", str(profile))["kernels"]:
            key = (profile.name.split(".")[0], kernel["name"])
            shapes = {(*s["grid"], *s["block"]): s["launches"] for s in kernel["shapes"]}
            if launches_of(waiting.get(key, [])) != shapes:
                continue
            for name, pair in compare(options, profile, kernel, waiting.pop(key)).items():
                figures[name].append(pair)
                if any(pair):
                    writer.writerow([*key, name, *(f"{value:.10g}" for value in pair)])

    for key in waiting:
        print("no profile has the measured launches of", *key, file=sys.stderr)
    print(
        "figure | kernels | equal | within 1% | within 25% | off by over 2x | median error"
        " | mean error | median ratio",
        file=sys.stderr,
    )
    for name, pairs in figures.items():
        summarize(name, pairs)


if __name__ == "__main__":
    main()
