"""Launches kernels through cuda-python's driver API."""

import ctypes

import numpy as np
from cuda.bindings import driver


def check(result):
    error, *values = result
    if error != 0:
        raise RuntimeError(str(error))
    return values[0] if len(values) == 1 else values


def start():
    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))


def launch(image, name, grid, block, arguments, shared_bytes=0):
    """Arrays are copied to the device and back. Anything else is a NumPy scalar."""
    module = check(driver.cuModuleLoadData(image + b"\0"))
    function = check(driver.cuModuleGetFunction(module, name.encode()))
    arrays, values = [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            address = check(driver.cuMemAlloc(argument.nbytes))
            check(driver.cuMemcpyHtoD(address, argument.ctypes.data, argument.nbytes))
            arrays.append((argument, address))
            argument = np.uint64(int(address))
        values.append(np.array([argument]))
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    check(
        driver.cuLaunchKernel(
            function, *grid, 1, block, 1, 1, shared_bytes, 0, ctypes.addressof(pointers), 0
        )
    )
    for array, address in arrays:
        check(driver.cuMemcpyDtoH(array.ctypes.data, address, array.nbytes))
        check(driver.cuMemFree(address))
