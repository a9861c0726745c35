import cupy

print(cupy.arange(4).sum())
