"""The few calls of the CUDA driver that the probes need: NVIDIA's, or Lanewise's in its place."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence


class DriverError(Exception):
    pass


class Device:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.result("cuDevicePrimaryCtxRetain", 0))

    def call(self, name: str, *arguments: object) -> None:
        words = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        if status := getattr(self.library, name)(*words):
            raise DriverError(f"{name} gives {status}")

    def result(self, name: str, *arguments: object) -> int:
        value = ctypes.c_uint64()
        self.call(name, ctypes.byref(value), *arguments)
        return value.value

    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", text, len(text), 0)
        return text.value.decode()

    def architecture(self) -> int:
        major, minor = (self.result("cuDeviceGetAttribute", key, 0) for key in (75, 76))
        return 10 * major + minor

    def upload(self, data: bytes) -> int:
        address = self.result("cuMemAlloc_v2", len(data))
        self.call("cuMemcpyHtoD_v2", address, data, len(data))
        return address

    def download(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", data, address, size)
        return data.raw

    def launch(self, module: int, kernel: str, shape: Sequence[int], *arguments: int) -> None:
        """`shape` is the grid and then the block."""
        function = self.result("cuModuleGetFunction", module, kernel.encode())
        values = [ctypes.c_uint64(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", function, *shape, 0, 0, pointers, 0)
        self.call("cuCtxSynchronize")
