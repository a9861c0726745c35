#!/usr/bin/env python3
"""Runs every probe on the GPU that the driver offers, and saves the results in a zip file.

Run it on a card, then under `lanewise run` with --like, and give both files to differences.py.
"""

from __future__ import annotations

import argparse
import hashlib
import multiprocessing
import re
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import arithmetic
import matrices
import textures
import warps
from driver import Device, DriverError
from probe import BLOCK, Probe
from samples import columns

SUITES = {"arithmetic": arithmetic, "warps": warps, "matrices": matrices, "textures": textures}
SECONDS = 60  # for one probe


def all_probes(pattern: str) -> dict[str, Probe]:
    """By their names in the zip file. The pattern is searched for in `SUITE/NAME`."""
    return {
        f"{suite}/{hashlib.sha256(probe.name.encode()).hexdigest()[:16]}": probe
        for suite, module in SUITES.items()
        for probe in module.probes()
        if re.search(pattern, f"{suite}/{probe.name}")
    }


def run_probe(device: Device, probe: Probe) -> bytes:
    module = device.result("cuModuleLoadData", probe.ptx(device.architecture()).encode())
    data = b"".join(struct.pack(f"<{len(c)}Q", *c) for c in columns(probe.inputs, probe.threads))
    size = 8 * probe.threads * len(probe.outputs)
    buffers = [device.upload(each) for each in (data, bytes(size), bytes(16 * probe.threads))]
    resource = probe.resource(device) if probe.resource else 0
    device.launch(module, "probe", (probe.threads // BLOCK, 1, 1, BLOCK, 1, 1), *buffers, resource)
    results = device.download(buffers[1], size)
    for buffer in buffers:
        device.call("cuMemFree_v2", buffer)
    device.call("cuModuleUnload", module)
    return results


def run_random_kernel(device: Device, file: Path) -> bytes:
    """A kernel of tests/fuzz/kernels, whose first comment gives its launch."""
    text = file.read_text()
    _, grid, x, y, z, words, *scalars = map(int, re.findall(r"\d+", text.split(".version")[0]))
    buffer = device.upload(bytes(4 * words))
    module = device.result("cuModuleLoadData", text.encode())
    device.launch(module, "fuzz", (grid, 1, 1, x, y, z), buffer, *scalars)
    return device.download(buffer, 4 * words)


def work(jobs: list[Probe | Path], pipe: Connection) -> None:
    """Sends each job's results or error, and ends at an error that outlasts its job."""
    device = Device()
    for job in jobs:
        try:
            pipe.send(
                run_random_kernel(device, job) if isinstance(job, Path) else run_probe(device, job)
            )
        except DriverError as error:
            pipe.send(str(error))
            if device.library.cuCtxSynchronize() != 0:
                return


def run_in_processes(jobs: list[Probe | Path]) -> list[bytes | str]:
    results: list[bytes | str] = []
    context = multiprocessing.get_context("spawn")
    while len(results) < len(jobs):
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(jobs[len(results) :], theirs))
        process.start()
        theirs.close()
        done = len(results)
        try:
            while ours.poll(SECONDS):
                results.append(ours.recv())
            results.append("it does not end")
        except EOFError:
            if len(results) == done:
                results.append("the process died")
        process.kill()
        process.join()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for SUITE/NAME")
    parser.add_argument("--like", type=Path, help="run only what has results in this file")
    parser.add_argument("--kernels", type=Path, help="a folder of random kernels to run as well")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    jobs: dict[str, Probe | Path] = dict(all_probes(options.only))
    for file in sorted(options.kernels.glob("*.ptx")) if options.kernels else []:
        if re.search(options.only, f"kernels/{file.stem}"):
            jobs[f"kernels/{file.stem}"] = file
    if options.like:
        known = set(zipfile.ZipFile(options.like).namelist())
        jobs = {name: job for name, job in jobs.items() if name in known}
    shares = [list(jobs)[first :: options.jobs] for first in range(options.jobs)]
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(run_in_processes, ([jobs[name] for name in share] for share in shares))
    with zipfile.ZipFile(options.output, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("card", Device().name())
        for share, results in zip(shares, outcomes):
            for name, result in zip(share, results):
                file.writestr(name if isinstance(result, bytes) else f"{name}.error", result)


if __name__ == "__main__":
    main()
