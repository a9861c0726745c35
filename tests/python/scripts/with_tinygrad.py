"""Run with DEV=CUDA. TinyJit replays its third call as a CUDA graph."""

import numpy as np
from tinygrad import Tensor, TinyJit

random = np.random.default_rng(1)
a, b = (random.integers(-4, 5, (32, 32)).astype(np.float16) for _ in range(2))
np.testing.assert_array_equal((Tensor(a) @ Tensor(b)).numpy(), a @ b)


@TinyJit
def step(x):
    return ((x * 2).contiguous() + 1).realize()


for scale in range(4):
    values = np.arange(1024, dtype=np.float32) * scale
    np.testing.assert_array_equal(step(Tensor(values).realize()).numpy(), values * 2 + 1)
