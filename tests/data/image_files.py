"""Writes image files of the kinds that Pillow can read but not write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def noise(height, width, channels=3, seed=0, bits=8):
    generator = np.random.default_rng([seed, height, width])
    return generator.integers(0, 1 << bits, (height, width, channels), dtype=f"u{(bits + 7) // 8}")


def encode(image, kind, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def pack_row(samples, bits):
    """Big-endian samples of any depth, padded to a whole byte."""
    shifts = np.arange(bits - 1, -1, -1)
    return np.packbits((samples.reshape(-1, 1).astype(int) >> shifts) & 1).tobytes()


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(samples, colour_type, bits, interlaced=False, chunks=b"", size=None):
    height, width = size or samples.shape[:2]
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if interlaced else [(0, 0, 1, 1)]
    rows = [row for y, x, dy, dx in passes for row in samples[y::dy, x::dx] if row.size]
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + pack_row(row, bits) for row in rows))
    parts = [png_chunk(b"IHDR", header), chunks, png_chunk(b"IDAT", data), png_chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def bmp(width, height, bits, data, compression=0, table=b"", os2=False):
    """`table` is the palette or the bit masks."""
    if os2:
        header = struct.pack("<IHHHH", 12, width, height, 1, bits)
    else:
        header = struct.pack("<IiiHHII16x", 40, width, height, 1, bits, compression, len(data))
    offset = 14 + len(header) + len(table)
    return struct.pack("<2sIII", b"BM", offset + len(data), 0, offset) + header + table + data


def tiff(samples, photometric, order="<", planar=False, tile=None, tags=None, bits=None):
    """With `bits`, the samples are packed. A tag is a list of whole numbers."""
    height, width, channels = samples.shape
    planes = np.split(samples, channels, axis=2) if planar else [samples]
    if tile:
        planes = [np.pad(p, ((0, -height % tile), (0, -width % tile), (0, 0))) for p in planes]
    down, across = (tile, tile) if tile else (5, width)

    def stored(block):
        if bits:
            return b"".join(pack_row(row, bits) for row in block)
        return block.astype(samples.dtype.newbyteorder(order)).tobytes()

    blocks = [
        stored(plane[y : y + down, x : x + across])
        for plane in planes
        for y in range(0, height, down)
        for x in range(0, width, across)
    ]
    sizes = [len(block) for block in blocks]
    offsets = [8 + sum(sizes[:i]) for i in range(len(blocks))]
    fields = {256: [width], 257: [height], 258: [bits or 8 * samples.itemsize] * channels, 259: [1]}
    if samples.dtype.kind != "u":
        fields[339] = [2 if samples.dtype.kind == "i" else 3] * channels
    fields |= {262: [photometric], 277: [channels], 284: [1 + planar]} | (tags or {})
    if tile:
        fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        fields |= {273: offsets, 278: [down], 279: sizes}
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(fields.items()):
        value = struct.pack(f"{order}{len(values)}I", *values)
        if len(values) > 1:
            value, body = struct.pack(order + "I", 8 + len(body)), body + value
        entries += struct.pack(order + "HHI", tag, 4, len(values)) + value
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return start + body + struct.pack(order + "H", len(fields)) + entries + bytes(4)


def netpbm(samples, white, text=False):
    height, width, channels = samples.shape
    kind = (2 if channels == 1 else 3) + (0 if text else 3)
    header = f"P{kind}\n{width} {height}\n{white}\n".encode()
    if text:
        return header + " ".join(map(str, samples.flat)).encode() + b"\n"
    return header + samples.astype(">u2" if white > 255 else "u1").tobytes()


def resampled_jpeg(luma_sampling, width, height):
    """A JPEG whose 4:2:0 blocks are relabelled as another sampling with four luma blocks."""
    across, down = luma_sampling
    data = bytearray(encode(noise(16 * height, 16 * width), "JPEG", subsampling=2))
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", 8 * down * height, 8 * across * width)
    data[frame + 11] = across << 4 | down
    return bytes(data)


def ycck_jpeg(image):
    """A CMYK JPEG relabelled as YCCK, which makes the decoder convert its colours."""
    data = bytearray(encode(image.convert("CMYK"), "JPEG"))
    data[data.index(b"Adobe") + 11] = 2
    return bytes(data)
