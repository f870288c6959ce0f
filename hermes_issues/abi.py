"""`crates/ffi/include/hermes_issues.h`, in ctypes. A Rust test holds the two against each other."""

from __future__ import annotations

import ctypes

VERSION = 1


class Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("len", ctypes.c_size_t))


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("len", ctypes.c_size_t))


Callback = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.POINTER(Bytes), ctypes.POINTER(Bytes))


def load(path: str) -> ctypes.CDLL:
    """Raises OSError or AttributeError for a file that is not this library."""
    library = ctypes.CDLL(path)
    library.hermes_issues_abi_version.restype = ctypes.c_uint32
    if (found := library.hermes_issues_abi_version()) != VERSION:
        raise OSError(f"it has ABI version {found}, not {VERSION}")
    library.hermes_issues_call.argtypes = (ctypes.c_char_p, ctypes.c_size_t, Callback, ctypes.py_object)
    library.hermes_issues_call.restype = Buffer
    library.hermes_issues_free.argtypes = (Buffer,)
    library.hermes_issues_free.restype = None
    return library
