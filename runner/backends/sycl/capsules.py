"""Hands objects of SYCL's, by their addresses, to dpctl, which makes a copy of each."""

import ctypes
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi
from typing import Any

import dpctl
import dpctl.program

# dpctl's extension module resolves to the copies of its libraries that it has loaded.
INTERFACE = ctypes.CDLL(dpctl._sycl_queue.__file__)
NEW_CAPSULE = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
CAPSULES_NAME = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
CAPSULES_CONTENT = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))


def as_event(address: int) -> Any:
    return dpctl.SyclEvent(NEW_CAPSULE(address, b"SyclEventRef", None))


def as_queue(address: int) -> Any:
    return dpctl.SyclQueue(NEW_CAPSULE(address, b"SyclQueueRef", None))


def as_kernel(address: int, name: str) -> Any:
    """Only dpctl's interface for C extensions makes one."""
    capsule = dpctl.program._program.__pyx_capi__["SyclKernel_Make"]
    function = CAPSULES_CONTENT(capsule, CAPSULES_NAME(capsule))
    return PYFUNCTYPE(py_object, c_void_p, c_char_p)(function)(address, name.encode())
