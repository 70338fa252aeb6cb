"""A library of GPU arrays for the simulated GPUs, which follows the DLPack protocol.

Like PyTorch, it queues its work on a stream of its own and does not wait for it. The simulation
runs queued work only when something waits for it, so a missing wait shows as wrong values.
"""

import ctypes as c
import os
from pathlib import Path

import numpy as np

LIBRARY = str(Path("tests/cuda/libsimulated_cuda.so").resolve())
os.environ.update(LAYERTAP_CUDA_LIBRARY=LIBRARY, SIMULATE_LAZY="1")
_runtime = c.CDLL(LIBRARY)
_CUDA, _UP, _DOWN, _PORTABLE, _NON_BLOCKING, _DEVICE_MEMORY = 2, 1, 2, 1, 1, 2
_KINDS = "iuf"


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Managed(c.Structure):
    NAME, USED = b"dltensor", b"used_dltensor"
    _fields_ = [("tensor", Tensor), ("context", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    NAME, USED = b"dltensor_versioned", b"used_dltensor_versioned"
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    ]


def _python(name, result, *arguments):
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


_new_capsule = _python("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
_open_capsule = _python("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
_rename_capsule = _python("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)


def cuda(function, *arguments):
    """Every argument is a pointer or a number of at most that size."""
    assert getattr(_runtime, function)(*map(c.c_void_p, arguments)) == 0, function


def new(function, *arguments):
    handle = c.c_void_p()
    cuda(function, c.addressof(handle), *arguments)
    return handle.value


def pinned(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = (c.c_char * size).from_address(new("cudaHostAlloc", max(size, 1), _PORTABLE))
    return np.frombuffer(memory, dtype).reshape(shape)


def is_allocated(address):
    attributes = (c.c_int32 * 64)()
    cuda("cudaPointerGetAttributes", c.addressof(attributes), address)
    return attributes[0] == _DEVICE_MEMORY


class Producer:
    """An array that holds zeros, and whose values are still on their way."""

    OFFSET = 256

    def __init__(self, values, gpu=0, strides=None, keeps_order=True):
        self.values, self.gpu, self.dtype = values, gpu, values.dtype
        self.strides, self.keeps_order = strides, keeps_order
        self.borrowers, self.exports = 0, []
        cuda("cudaSetDevice", gpu)
        self.stream = new("cudaStreamCreateWithFlags", _NON_BLOCKING)
        self.memory = new("cudaMalloc", self.OFFSET + values.nbytes + 1)
        self._queue_upload(np.zeros_like(values))
        cuda("cudaStreamSynchronize", self.stream)
        self._queue_upload(values)

    def _queue_upload(self, values):
        host = pinned(values.shape, values.dtype)
        host[...] = values
        target = self.memory + self.OFFSET
        cuda("cudaMemcpyAsync", target, host.ctypes.data, host.nbytes, _UP, self.stream)

    def __dlpack_device__(self):
        return _CUDA, self.gpu

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream > 2
        if self.keeps_order:
            cuda("cudaSetDevice", self.gpu)
            event = new("cudaEventCreateWithFlags", 0)
            cuda("cudaEventRecord", event, self.stream)
            cuda("cudaStreamWaitEvent", stream, event, 0)
        sizes = c.c_int64 * self.values.ndim
        tensor = Tensor(
            self.memory,
            self.__dlpack_device__(),
            self.values.ndim,
            _KINDS.index(self.dtype.kind),
            8 * self.dtype.itemsize,
            1,
            sizes(*self.values.shape),
            self.strides and sizes(*self.strides),
            self.OFFSET,
        )
        parts = {"tensor": tensor, "deleter": Deleter(self._give_back)}
        managed = Versioned(version=(1, 0), **parts) if max_version else Managed(**parts)
        self.exports.append((managed, parts))
        self.borrowers += 1
        return _new_capsule(c.addressof(managed), managed.NAME, None)

    def _give_back(self, _):
        """As a caching allocator may, it hands the memory to someone else at once."""
        self.borrowers -= 1
        cuda("cudaSetDevice", self.gpu)
        self._queue_upload(np.full_like(self.values, 99))
        cuda("cudaStreamSynchronize", self.stream)


class OldProducer(Producer):
    """From before version 1 of the protocol."""

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class Consumer:
    """Takes an array, and queues its download."""

    def __init__(self, array, versioned=True):
        kind, self.gpu = array.__dlpack_device__()
        assert kind == _CUDA
        cuda("cudaSetDevice", self.gpu)
        named = new("cudaStreamCreateWithFlags", _NON_BLOCKING)
        form = Versioned if versioned else Managed
        capsule = array.__dlpack__(stream=named, **({"max_version": (1, 0)} if versioned else {}))
        self.managed = form.from_address(_open_capsule(capsule, form.NAME))
        _rename_capsule(capsule, form.USED)
        tensor = self.managed.tensor
        assert tuple(tensor.device) == (_CUDA, self.gpu)
        shape = tensor.shape[: tensor.ndim]
        self.host = pinned(shape, f"{_KINDS[tensor.code]}{tensor.bits // 8}")
        self.address = tensor.data + tensor.byte_offset
        if self.host.size:
            assert tensor.strides[: tensor.ndim] == [
                s // self.host.itemsize for s in self.host.strides
            ]
        # A program may go on to use a tensor on another stream than the one that took it.
        self.stream = new("cudaStreamCreateWithFlags", _NON_BLOCKING)
        size = self.host.nbytes
        cuda("cudaMemcpyAsync", self.host.ctypes.data, self.address, size, _DOWN, self.stream)

    def let_go(self):
        self.managed.deleter(c.addressof(self.managed))

    def wait(self):
        cuda("cudaStreamSynchronize", self.stream)
        return self.host


def download(array, **options):
    consumer = Consumer(array, **options)
    values = consumer.wait()
    consumer.let_go()
    return values
