#!/usr/bin/env python3
"""Profiles the launches of a table of measured kernels, in a folder of programs built elsewhere.

The table has the columns program, args, kernel, launch, grid_x to block_z, and time_ms. A program
is FOLDER/program/main. Only first launches are taken, and only if their shape is the measured one.
What is printed is model_bench's input. Results are kept in OUT, so a second run resumes.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

Row = dict[str, str]


def plain_name(kernel: str) -> str:
    """Profilers differ in how they spell template arguments and namespaces, so both are dropped."""
    head = re.split(r"[<(]", re.sub(r"<?unnamed>::", "", kernel))[0]
    return re.split(r"[ :]", head.strip())[-1]


def first_launches(table: Path) -> dict[str, dict[str, Row]]:
    programs: dict[str, dict[str, Row]] = {}
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["launch"] == "1":
                programs.setdefault(row["program"], {}).setdefault(plain_name(row["kernel"]), row)
    return programs


def run(command: list[str], folder: Path, log: Path, seconds: float) -> int | None:
    with log.open("w") as file:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=file,
            preexec_fn=os.setpgrp,
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def profile(options: argparse.Namespace, name: str, row: Row, saved: Path) -> str:
    """Returns "ok", or why the launch cannot be compared."""
    command = [options.lanewise, "predict", "--gpu", options.gpu, "--threads", "1"]
    command += ["--kernel", rf"(^|[ :]){name}([<(]|$)", "--launch-count", "1", "--kill"]
    command += ["--allow-stray-loads", "-o", str(saved), "--", "./main", *shlex.split(row["args"])]
    log = saved.with_suffix(".log")
    status = run(command, options.folder / row["program"], log, options.seconds)
    if status is None:
        return f"takes over {options.seconds:g} s"
    if status != 0:
        return f"exit status {status}; see {log}"
    report = subprocess.check_output([options.lanewise, "report", "--json", "-", str(saved)])
    shape = json.loads(report)["kernels"][0]["shapes"][0]
    for key in ("grid", "block"):
        if shape[key] != [int(row[f"{key}_{axis}"]) for axis in "xyz"]:
            return f"its {key} is {shape[key]}, and not the measured one"
    return "ok"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--gpu", required=True)
    parser.add_argument("--lanewise", default="lanewise")
    parser.add_argument("--kernels", type=int, default=3, help="the most of one program")
    parser.add_argument("--seconds", type=float, default=60, help="the limit for one launch")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    entries = []
    for program, rows in first_launches(options.table).items():
        if not (options.folder / program / "main").exists():
            continue
        for name, row in list(rows.items())[: options.kernels]:
            saved = options.out.resolve() / f"{program}-{name}.lw"
            result = saved.with_suffix(".result")
            if not result.exists():
                result.write_text(profile(options, name, row, saved))
            verdict = result.read_text()
            print(f"{program} {name}: {verdict}", file=sys.stderr)
            if verdict == "ok":
                measured = {"time_us": 1000 * float(row["time_ms"])}
                entries.append({"program": program, "profile": str(saved), "measured": measured})
            elif verdict.startswith("takes over"):
                break  # its later kernels come after this one
    json.dump({"rankings": [{"gpu": options.gpu, "configurations": entries}]}, sys.stdout, indent=1)


if __name__ == "__main__":
    main()
