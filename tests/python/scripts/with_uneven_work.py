"""A kernel that every command has something to say about."""

import numpy as np
from numba import cuda, int32


@cuda.jit
def walk(steps, out):
    i = cuda.grid(1)
    x = int32(i)
    for _ in range(steps[i]):
        x = int32(x * 5 + 1)
    out[i] = x


steps = np.random.default_rng(1).integers(0, 200, 1024, np.int32)
out = np.zeros_like(steps)
walk[8, 128](steps, out)
expected = np.arange(1024, dtype=np.int32)
for step in range(200):
    expected = np.where(step < steps, expected * 5 + 1, expected)
np.testing.assert_array_equal(out, expected)
