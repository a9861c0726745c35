#!/usr/bin/env python3
"""Runs a command on a card under Nsight Compute, and prints a CSV row for each launch.

The card's clocks are left alone, and the one that each launch saw is recorded. Caches are flushed
before each. A column that Lanewise counts too has the name of its metric.
"""

from __future__ import annotations

import argparse
import csv
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

Row = dict[str, str]

ACCESSES = {
    "global_load": "global_op_ld",
    "global_store": "global_op_st",
    "global_atom": "global_op_atom",
    "global_red": "global_op_red",
    "local_load": "local_op_ld",
    "local_store": "local_op_st",
}
SHARED = {"load": "ld", "store": "st", "atomic": "atom"}
WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts"
COUNTERS = {
    "machine_instructions": "smsp__inst_executed.sum",
    "machine_thread_instructions": "smsp__thread_inst_executed.sum",
    **{
        f"{access}_{unit}": f"l1tex__t_{unit}_pipe_lsu_mem_{theirs}.sum"
        for access, theirs in ACCESSES.items()
        for unit in ("requests", "sectors")
    },
    **{f"shared_{a}_requests": f"smsp__inst_executed_op_shared_{b}.sum" for a, b in SHARED.items()},
    "ldmatrix_requests": "smsp__inst_executed_op_ldsm.sum",
    **{f"shared_{a}_wavefronts": f"{WAVEFRONTS}_mem_shared_op_{b}.sum" for a, b in SHARED.items()},
    "shared_wavefronts": f"{WAVEFRONTS}_mem_shared.sum",
}
STALLS = [
    "barrier",
    "branch_resolving",
    "dispatch_stall",
    "drain",
    "imc_miss",
    "lg_throttle",
    "long_scoreboard",
    "math_pipe_throttle",
    "membar",
    "mio_throttle",
    "misc",
    "no_instruction",
    "not_selected",
    "short_scoreboard",
    "sleeping",
    "tex_throttle",
    "wait",
]
TIMING = {
    "time_ms": "gpu__time_duration.sum",
    "clock_mhz": "gpc__cycles_elapsed.avg.per_second",
    "cycles": "gpc__cycles_elapsed.max",
    "sm_active_cycles": "sm__cycles_active.avg",
    "busiest_sm_active_cycles": "sm__cycles_active.max",
    "registers": "launch__registers_per_thread",
    "achieved_occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "l1_wavefronts": f"{WAVEFRONTS}.sum",
    "l2_to_l1_bytes": "l1tex__m_xbar2l1tex_read_bytes.sum",
    "l2_sectors_from_l1": "lts__t_sectors_srcunit_tex.sum",
    "l2_sectors": "lts__t_sectors.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
    **{
        f"stall_{reason}": f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio"
        for reason in STALLS
    },
}
MILLIONS = ("time_ms", "clock_mhz")  # Nsight Compute's base units are ns and Hz


def measure(command: list[str], metrics: dict[str, str], options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "ncu.csv"
        ncu = ["ncu", "--clock-control", "none", "--csv", "--page", "raw", "--print-units", "base"]
        ncu += ["--kernel-name-base", "mangled", "--print-kernel-base", "mangled"]
        ncu += ["--log-file", str(log), "--metrics", ",".join(metrics.values())]
        subprocess.run([*ncu, *options, *command], stdout=sys.stderr, check=False)
        return log.read_text()


def rows_of(log: str, metrics: dict[str, str]) -> list[Row]:
    rows = []
    launches: Counter[str] = Counter()
    table = csv.DictReader(line for line in log.splitlines() if line.startswith('"'))
    for theirs in list(table)[1:]:  # the first row holds the units
        kernel = theirs["Kernel Name"]
        launches[kernel] += 1
        row = {"kernel": kernel, "launch": str(launches[kernel])}
        for shape in ("grid", "block"):
            sizes = re.findall(r"\d+", theirs[f"{shape.title()} Size"])
            row |= {f"{shape}_{axis}": size for axis, size in zip("xyz", sizes, strict=True)}
        for column, metric in metrics.items():
            value = float(theirs[metric].replace(",", "")) / (1e6 if column in MILLIONS else 1)
            row[column] = f"{value:.0f}" if value.is_integer() or value >= 1000 else f"{value:.5g}"
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counters-only", action="store_true", help="no time, traffic or stalls")
    parser.add_argument("--every-launch", action="store_true", help="not only each kernel's first")
    parser.add_argument("--count", type=int, help="end the program after this many launches")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("give the program to run")

    metrics = COUNTERS if options.counters_only else TIMING | COUNTERS
    choice = [] if options.every_launch else ["--kernel-id", ":::1"]
    if options.count:
        choice += ["--launch-count", str(options.count), "--kill", "yes"]
    log = measure(options.command, metrics, choice)
    rows = rows_of(log, metrics)
    if not rows:
        sys.exit(f"Nsight Compute measured no launch. It said:\n{log}")
    program = {"program": Path(options.command[0]).name, "args": shlex.join(options.command[1:])}
    writer = csv.DictWriter(sys.stdout, [*program, *rows[0]], lineterminator="\n")
    writer.writeheader()
    writer.writerows(program | row for row in rows)


if __name__ == "__main__":
    main()
