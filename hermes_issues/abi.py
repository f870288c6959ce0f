"""`crates/ffi/include/hermes_issues.h`, in ctypes. A Rust test holds the two against each other."""

from __future__ import annotations

import ctypes

VERSION = 1


class Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("len", ctypes.c_size_t))


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("len", ctypes.c_size_t))


Callback = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.POINTER(Bytes), ctypes.POINTER(Bytes))


class Functions:
    """Declares copies: each import of this module has types of its own, while all share one loaded library."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.call, self.free = library["hermes_issues_call"], library["hermes_issues_free"]
        self.call.argtypes = (ctypes.c_char_p, ctypes.c_size_t, Callback, ctypes.py_object)
        self.call.restype = Buffer
        self.free.argtypes = (Buffer,)
        self.free.restype = None


def load(path: str) -> ctypes.CDLL:
    """Raises OSError or AttributeError for a file that is not this library."""
    library = ctypes.CDLL(path)
    library.hermes_issues_abi_version.restype = ctypes.c_uint32
    if (found := library.hermes_issues_abi_version()) != VERSION:
        raise OSError(f"it has ABI version {found}, not {VERSION}")
    return library
