"""nvJPEG's images per second, and how far its pixels are from Pillow's. It only decodes: no resize.

It runs with and without interpolated chroma, which libjpeg-turbo has by default.
"""

import argparse
import contextlib
import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tools.gpu.records import cannot_run, record

# From nvjpeg.h.
BACKENDS = {"gpu_hybrid": 2, "hardware": 3}
UPSAMPLING_WITH_INTERPOLATION = 1 << 5
OUTPUT_RGBI = 5
ARCH_MISMATCH = 7

# The hybrid backend uses the GPU's Huffman decoder only for batches above 50.
BATCH = 256
SECONDS = 1.5


class Planes(ctypes.Structure):
    """nvjpegImage_t"""

    _fields_ = [("channel", c_void_p * 4), ("pitch", c_size_t * 4)]


class Library:
    """Arguments must be ctypes' own types, or else ints that fit a C int."""

    def __init__(self, path: Path, backend: str, flags: int) -> None:
        self._library = ctypes.CDLL(str(path))
        self.handle = c_void_p()
        self.call("nvjpegCreateEx", BACKENDS[backend], None, None, flags, byref(self.handle))

    def call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status == ARCH_MISMATCH and name == "nvjpegCreateEx":
            cannot_run("nvJPEG does not have this backend for this card")
        if status != 0:
            raise RuntimeError(f"{name} returned status {status}")

    def count_supported(self, jpegs: list[bytes]) -> int:
        parsed, refused, count = c_void_p(), c_int(), 0
        self.call("nvjpegJpegStreamCreate", self.handle, byref(parsed))
        for jpeg in jpegs:
            self.call("nvjpegJpegStreamParseHeader", self.handle, jpeg, c_size_t(len(jpeg)), parsed)
            self.call("nvjpegDecodeBatchedSupported", self.handle, parsed, byref(refused))
            count += refused.value == 0
        self.call("nvjpegJpegStreamDestroy", parsed)
        return count

    def describe_hardware(self) -> dict[str, int]:
        engines, cores = c_uint(), c_uint()
        self.call("nvjpegGetHardwareDecoderInfo", self.handle, byref(engines), byref(cores))
        return {"engines": engines.value, "cores_per_engine": cores.value}


class Decoder:
    """One thread's state, stream and pictures. Threads may share a library's handle."""

    def __init__(self, library: Library, jpegs: list[bytes], expected: list[np.ndarray]) -> None:
        count = len(jpegs)
        self._library = library
        self._state = c_void_p()
        self._stream = torch.cuda.Stream()
        self._jpegs = (c_char_p * count)(*jpegs)
        self._lengths = (c_size_t * count)(*map(len, jpegs))
        self._planes = (Planes * count)()
        self.pictures = [torch.zeros(e.shape, dtype=torch.uint8, device="cuda") for e in expected]
        for planes, picture in zip(self._planes, self.pictures, strict=True):
            planes.channel[0] = picture.data_ptr()
            planes.pitch[0] = picture.stride(0)
        torch.cuda.synchronize()
        library.call("nvjpegJpegStateCreate", library.handle, byref(self._state))
        library.call(
            "nvjpegDecodeBatchedInitialize", library.handle, self._state, count, 1, OUTPUT_RGBI
        )

    def decode_until(self, deadline: float) -> int:
        """Decodes the batch at least once, and returns the number of pictures."""
        done = 0
        while done == 0 or time.perf_counter() < deadline:
            self._library.call(
                "nvjpegDecodeBatched",
                self._library.handle,
                self._state,
                self._jpegs,
                self._lengths,
                self._planes,
                c_void_p(self._stream.cuda_stream),
            )
            self._stream.synchronize()
            done += len(self.pictures)
        return done

    def close(self) -> None:
        self._library.call("nvjpegJpegStateDestroy", self._state)


def rate(library: Library, jpegs: list[bytes], expected: list[np.ndarray], threads: int) -> float:
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
        decoders = [
            stack.enter_context(contextlib.closing(Decoder(library, jpegs, expected)))
            for _ in range(threads)
        ]
        for decoder in decoders:
            decoder.decode_until(0)
        start = time.perf_counter()
        done = sum(pool.map(lambda decoder: decoder.decode_until(start + SECONDS), decoders))
        return done / (time.perf_counter() - start)


def record_pixels(what: str, decoder: Decoder, expected: list[np.ndarray]) -> None:
    decoder.decode_until(0)
    counts = np.zeros(256, np.int64)
    for picture, right in zip(decoder.pictures, expected, strict=True):
        levels = np.abs(picture.cpu().numpy().astype(np.int16) - right)
        counts += np.bincount(levels.ravel(), minlength=256)
    mean = float(counts @ np.arange(256) / counts.sum())
    record("pixels", what=what, mean_levels=mean, by_level=np.trim_zeros(counts, "b").tolist())
    if mean > 8:
        raise RuntimeError("the pixels are not those of the pictures")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--backend", choices=BACKENDS, required=True)
    arguments = parser.parse_args()
    files = sorted(arguments.photos.glob("000/*.jpg"))[:BATCH]
    jpegs = [file.read_bytes() for file in files]
    expected = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    # Makes the context in which nvJPEG then works.
    torch.zeros(1, device="cuda")
    libraries = {}
    for what, flags in ("interpolated", UPSAMPLING_WITH_INTERPOLATION), ("default", 0):
        library = libraries[what] = Library(arguments.library, arguments.backend, flags)
        with contextlib.closing(Decoder(library, jpegs, expected)) as decoder:
            record_pixels(what, decoder, expected)
        record("rate", what=f"{what}, 1 thread", per_second=rate(library, jpegs, expected, 1))
    # What is more likely to fail comes later.
    for what, library in libraries.items():
        record("rate", what=f"{what}, 4 threads", per_second=rate(library, jpegs, expected, 4))
    if arguments.backend == "hardware":
        record("decoders", **library.describe_hardware())
        record("supported", files=library.count_supported(jpegs), of=len(jpegs))


if __name__ == "__main__":
    main()
