import numpy as np
from numba import cuda, float32


@cuda.jit
def gather(values, out):
    i = cuda.grid(1)
    value = values[8 * i]  # strided
    out[i] = value  # dense


@cuda.jit
def total(values, out):
    tile = cuda.shared.array(64, float32)
    i = cuda.threadIdx.x
    tile[i] = values[i]
    cuda.syncthreads()
    if i % 2 == 0:  # divergent
        cuda.atomic.add(out, 0, tile[63 - i])


values = np.arange(512, dtype=np.float32)
out = cuda.device_array(64, np.float32)
gather[2, 32](cuda.to_device(values), out)
np.testing.assert_array_equal(out.copy_to_host(), values[::8])

stream = cuda.stream()
result = cuda.to_device(np.zeros(1, np.float32))
total[1, 64, stream](out, result)
stream.synchronize()
assert result.copy_to_host()[0] == values[8::16].sum()
