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


@cuda.jit
def mirror(halves, scratch):
    """float16 links code from NVRTC in, and the grid's barrier calls the device runtime."""
    i = cuda.grid(1)
    grid = cuda.cg.this_grid()
    for _ in range(3):
        scratch[i] = halves[i] / halves.dtype.type(2)
        grid.sync()
        halves[i] = scratch[halves.size - 1 - i]  # mirrored
        grid.sync()


values = np.arange(512, dtype=np.float32)
out = cuda.device_array(64, np.float32)
gather[2, 32](cuda.to_device(values), out)
np.testing.assert_array_equal(out.copy_to_host(), values[::8])

stream = cuda.stream()
result = cuda.to_device(np.zeros(1, np.float32))
total[1, 64, stream](out, result)
stream.synchronize()
assert result.copy_to_host()[0] == values[8::16].sum()

halves = np.arange(320, dtype=np.float16)
mirror[5, 64](halves, cuda.device_array_like(halves))
np.testing.assert_array_equal(halves, np.arange(320)[::-1] / 8)
