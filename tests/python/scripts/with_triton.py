"""Compiles Triton kernels ahead of time for sm_80, and launches their PTX."""

import numpy as np
import triton
import triton.language as tl
from launcher import launch, start
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    left = tl.load(x + at, mask=at < n)  # left
    right = tl.load(y + at, mask=at < n)
    tl.store(out + at, left + right, mask=at < n)  # sum


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + columns
    row = tl.load(x + at, mask=columns < n, other=-float("inf"))  # row
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=columns < n)


@triton.jit
def product(a, b, c, n, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    steps = tl.arange(0, STEP)
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, n, STEP):
        left = tl.load(a + rows[:, None] * n + (k + steps)[None, :])  # tile of a
        right = tl.load(b + (k + steps)[:, None] * n + columns[None, :])
        sums += tl.dot(left, right)
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.float16))


def run(kernel, grid, arrays, n, **constants):
    types = [f"*fp{8 * array.itemsize}" for array in arrays] + ["i32"]
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants)))
    aligned = range(len(types))  # every n is a multiple of 16 too
    hints = {(index,): [["tt.divisibility", 16]] for index in aligned}
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, hints), target=GPUTarget("cuda", 80, 32)
    )
    about = compiled.metadata
    scratch = [np.uint64(0)] * 2  # Triton adds two pointers, which these kernels do not use
    arguments = [*arrays, np.int32(n), *scratch]
    ptx = compiled.asm["ptx"]
    launch(ptx.encode(), about.name, grid, 32 * about.num_warps, arguments, about.shared)
    return ptx


start()
random = np.random.default_rng(1)

x, y, out = random.random((3, 1008), np.float32)
run(add, (4, 1), [x, y, out], 1008, BLOCK=256)
np.testing.assert_array_equal(out, x + y)

x, out = random.standard_normal((2, 8, 208), np.float32)
run(softmax, (8, 1), [x, out], 208, BLOCK=256)
np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)

a, b, c = random.standard_normal((3, 128, 128)).astype(np.float16)
ptx = run(product, (2, 2), [a, b, c], 128, TILE=64, STEP=32)
assert all(name in ptx for name in ("mma.sync", "ldmatrix", "cp.async"))
np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=1e-3, atol=1e-3)
