"""Decoding and preprocessing give Pillow's pixels, byte for byte."""

import random
import struct

import numpy as np
import pytest
from PIL import Image

from tests.data import image_files as files
from tests.data.image_files import encode, noise
from tests.data.pixels_harness import FILTERS, assert_same, pillow

PHOTO = Image.fromarray(noise(37, 53))
RGBA = Image.fromarray(noise(37, 53, 4))
INKS = Image.frombytes("CMYK", (53, 37), noise(37, 53, 4).tobytes())
CROP, STRETCH, PAD, STRETCH_CROP, NATIVE = range(5)


def samples():
    for progressive in (False, True):
        for subsampling in ("4:4:4", "4:2:2", "4:2:0"):
            options = {"progressive": progressive, "subsampling": subsampling}
            yield f"jpeg {options}", encode(PHOTO, "JPEG", **options)
    yield "jpeg 4:1:1", files.resampled_jpeg((4, 1), 2, 3)
    yield "jpeg 1x4", files.resampled_jpeg((1, 4), 3, 2)
    yield "jpeg grey", encode(PHOTO.convert("L"), "JPEG")
    yield "jpeg rgb", encode(PHOTO, "JPEG", keep_rgb=True)
    yield "jpeg cmyk", encode(INKS, "JPEG")
    yield "jpeg ycck", files.ycck_jpeg(INKS)
    yield "jpeg restarts", encode(PHOTO, "JPEG", restart_marker_blocks=2)
    yield "jpeg stray bytes", encode(PHOTO, "JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    yield "jpeg trailer", encode(PHOTO, "JPEG") + b"a motion photo's video"
    yield "mpo", encode(PHOTO, "MPO", save_all=True, append_images=[PHOTO.rotate(9)])

    depths = {0: (1, 2, 4, 8), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
    for kind, channels in {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}.items():
        for bits in depths[kind]:
            chunks = files.png_chunk(b"gAMA", struct.pack(">I", 100_000))
            if kind == 3:
                chunks += files.png_chunk(b"PLTE", noise(1, 1 << bits).tobytes())
                chunks += files.png_chunk(b"tRNS", b"\0")
            for interlaced in (False, True):
                data = files.png(noise(13, 11, channels, bits=bits), kind, bits, interlaced, chunks)
                yield f"png type {kind}, {bits} bits, {interlaced=}", data

    frames = {"save_all": True, "append_images": [PHOTO.rotate(9)]}
    yield "png animated", encode(PHOTO, "PNG", **frames)
    yield "webp", encode(PHOTO, "WEBP")
    yield "webp alpha", encode(RGBA, "WEBP")
    yield "webp lossless", encode(RGBA, "WEBP", lossless=True)
    yield "webp animated", encode(RGBA, "WEBP", **frames)
    for subsampling in ("4:4:4", "4:2:2", "4:2:0", "4:0:0"):
        for levels in ("full", "limited"):
            for image in (PHOTO, RGBA.crop((0, 0, 52, 36))):
                data = encode(image, "AVIF", subsampling=subsampling, range=levels, speed=10)
                yield f"avif {image.mode} {subsampling} {levels}", data
    for levels in ("full", "limited"):
        data = encode(PHOTO, "AVIF", subsampling="4:4:4", range=levels, speed=10)
        at = data.index(b"nclx") + 4
        for primaries, matrix in [
            (1, 0),
            (1, 1),
            (1, 2),
            (1, 7),
            (9, 9),
            (1, 12),
            (6, 12),
            (9, 12),
        ]:
            colours = struct.pack(">3H", primaries, 13, matrix)
            yield f"avif {primaries=} {matrix=} {levels}", data[:at] + colours + data[at + 6 :]
    yield "avif", encode(PHOTO, "AVIF")
    yield "avif of one pixel", encode(PHOTO.crop((0, 0, 1, 1)), "AVIF")
    yield "avif of a general brand", encode(PHOTO, "AVIF").replace(b"ftypavif", b"ftypmif1")
    yield "avif animated", encode(PHOTO, "AVIF", **frames)

    for mode in ("1", "L", "RGB"):
        yield f"netpbm {mode}", encode(PHOTO.convert(mode), "PPM")
    yield "netpbm bits as text", b"P1\n# a comment\n3 2\n101\n0 1 1"
    for channels, white in [(1, 1), (1, 100), (1, 255), (3, 6), (3, 255), (3, 1000), (3, 65535)]:
        values = noise(9, 7, channels, bits=16).astype(int) % (white + 1)
        for text in (False, True):
            yield f"netpbm {channels=} {white=} {text=}", files.netpbm(values, white, text)

    yield "gif", encode(PHOTO, "GIF", interlace=False)
    yield "gif interlaced", encode(PHOTO, "GIF", interlace=True)
    yield "gif animated", encode(PHOTO, "GIF", **frames)
    gif = encode(PHOTO.quantize(16), "GIF", transparency=3)
    yield "gif frame within a larger screen", gif[:6] + struct.pack("<HH", 60, 40) + gif[10:]

    for mode in ("1", "L", "P", "RGB", "RGBA"):
        yield f"bmp {mode}", encode(RGBA.convert(mode), "BMP")
    data, palette = noise(6, 8, 4).tobytes(), noise(1, 256, 4).tobytes()
    yield "bmp top-down", files.bmp(8, -6, 24, data[:144])
    yield "bmp os2", files.bmp(8, 6, 4, data[:24], table=palette[:48], os2=True)
    yield "bmp 555", files.bmp(8, 6, 16, data[:96])
    yield "bmp 565", files.bmp(8, 6, 16, data[:96], 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F))
    runs = bytes([4, 0x17, 0, 4, 1, 2, 3, 4, 0, 0, 8, 0x9A, 0, 0, 0, 1])
    yield "bmp rle8", files.bmp(8, 2, 8, runs, 1, palette)
    yield "bmp rle4", files.bmp(8, 2, 4, runs[:6] + runs[8:], 2, palette[:64])

    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        yield f"tiff {mode}", encode(RGBA.convert(mode), "TIFF", compression="tiff_lzw")
    for compression in ("raw", "packbits", "tiff_adobe_deflate", "jpeg"):
        yield f"tiff {compression}", encode(PHOTO, "TIFF", compression=compression)
    yield "tiff ycbcr jpeg", encode(PHOTO.convert("YCbCr"), "TIFF", compression="jpeg")
    yield "tiff fax", encode(PHOTO.convert("1"), "TIFF", compression="group4")
    yield "tiff cmyk", encode(INKS, "TIFF")
    yield "tiff big", encode(PHOTO, "TIFF", big_tiff=True)
    yield "tiff pages", encode(PHOTO, "TIFF", **frames)
    yield "tiff tiles", files.tiff(noise(37, 53), 2, tile=16)
    yield "tiff planes", files.tiff(noise(37, 53), 2, planar=True)
    yield "tiff white is zero", files.tiff(noise(37, 53, 1), 0)
    yield "tiff premultiplied", files.tiff(noise(37, 53, 4), 2, tags={338: [1]})
    for order in "<>":
        yield f"tiff 16 bits {order}", files.tiff(noise(37, 53, bits=16), 2, order)


SAMPLES = dict(samples())
EACH_FORMAT = ["jpeg grey", "jpeg cmyk", "webp", "webp lossless", "gif", "bmp RGB", "bmp rle8"]
EACH_FORMAT += ["tiff raw", "tiff P", "tiff tiles", "png type 2, 8 bits, interlaced=True"]
EACH_FORMAT += ["avif", "netpbm RGB", "netpbm 1"]


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("name", SAMPLES)
def test_decodes_as_pillow_does(tool, name):
    assert_same(tool.decode(SAMPLES[name]), pillow(SAMPLES[name]))
    assert not tool.adjusted or name.startswith("netpbm")


def test_16_bit_grey_keeps_its_high_byte(tool):
    grey = noise(9, 7, 1, bits=16)
    for data in (files.png(grey, 0, 16), files.tiff(grey, 1), files.tiff(grey, 1, ">")):
        assert_same(tool.decode(data), (grey >> 8).repeat(3, axis=2))
    assert_same(tool.decode(files.netpbm(grey, 65535)), (grey >> 8).repeat(3, axis=2))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_exif_orientation_is_applied_unless_ignored(tool, kind, mode):
    image = Image.fromarray(noise(70, 131)).convert("RGB" if kind == "JPEG" else mode)
    stored = pillow(encode(image, kind))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        exif.endian = "<>"[orientation % 2]
        data = encode(image, kind, exif=exif)
        assert_same(tool.decode(data), pillow(data))
        assert_same(tool.decode(data, exif=0), stored)


def test_an_avif_is_turned_as_its_own_boxes_say(tool):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        data = encode(PHOTO, "AVIF", exif=exif)
        assert_same(tool.decode(data), pillow(data))
        assert_same(tool.decode(data, exif=0), pillow(SAMPLES["avif"]))


def test_xmp_orientation_counts_where_exif_has_none(tool):
    data = encode(PHOTO, "JPEG", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert pillow(data).size == (37, 53)
    assert_same(tool.decode(data), pillow(data))


@pytest.mark.parametrize("name", [*EACH_FORMAT, next(n for n in SAMPLES if "True" in n)])
def test_a_cut_off_file_is_refused_unless_all_its_pixels_are_there(tool, name):
    data = SAMPLES[name]
    for length in range(0, len(data), max(len(data) // 60, 1)):
        result = tool.decode(data[:length])
        if not isinstance(result, str):
            assert length > 0.9 * len(data)
            assert_same(result, pillow(data))


@pytest.mark.parametrize("name", EACH_FORMAT)
def test_damage_never_crashes_the_decoder(tool, name):
    generator = random.Random(name)
    for _ in range(150):
        data = bytearray(SAMPLES[name])
        for _ in range(3):
            data[generator.randrange(-120, 120) % len(data)] = generator.randrange(256)
        tool.decode(bytes(data), max_pixels=1_000_000)
    assert_same(tool.decode(SAMPLES[name]), pillow(SAMPLES[name]))


def test_a_jpeg_with_a_hole_is_refused(tool):
    data = encode(PHOTO, "JPEG")
    assert "Corrupt JPEG" in tool.decode(data[:-400] + data[-2:])


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"optimize": True}]
)
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(tool, options):
    data = encode(PHOTO.crop((0, 0, 24, 17)), "JPEG", **options)
    for length in (len(data) - 1, len(data) - 2):
        assert_same(tool.decode(data[:length]), pillow(data))
    for length in range(3, len(data) - 2):
        assert "cut off" in str(tool.decode(data[:length])), length


def test_a_netpbm_header_may_have_any_blanks_and_comments(tool):
    grey = noise(2, 3, 1)
    for header in (b"P5 3 2 255 ", b"P5\r\n# made by\r\n3\t2\r\n255\n", b"P5#a\n3#b\n2 255#c\n"):
        assert_same(tool.decode(header + grey.tobytes()), grey.repeat(3, axis=2))
    assert "maximum is 0" in tool.decode(b"P5 3 2 0\n" + bytes(6))
    assert "the value 10" in tool.decode(b"P2 1 1 9 10")
    assert "not a JPEG" in tool.decode(b"P3 is the third portrait")


def test_what_cannot_be_read_says_why(tool):
    assert "empty" in tool.decode(b"")
    assert "not a JPEG" in tool.decode(b"<html>404</html>")
    assert "JPEG XL images cannot be read" in tool.decode(b"\xff\x0a" + bytes(40))
    assert "preview" in tool.decode(files.tiff(noise(8, 8), 2, tags={254: [1]}))


@pytest.mark.parametrize("name", EACH_FORMAT)
def test_the_pixel_limit_holds_for_each_format(tool, name):
    width, height = pillow(SAMPLES[name]).size
    assert "over the limit" in tool.decode(SAMPLES[name], max_pixels=width * height - 1)
    assert tool.decode(SAMPLES[name], max_pixels=width * height).shape == (height, width, 3)


def test_a_huge_picture_is_refused_from_its_header(tool):
    assert "60000x60000" in tool.decode(files.png(noise(1, 1), 2, 8, size=(60000, 60000)))
    assert "on a side" in tool.decode(files.png(noise(1, 1), 2, 8, size=(1, 2_000_000)))
    assert tool.peak_memory() < 50e6


def resize(pixels, height, width, name="BICUBIC"):
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling[name]))


@pytest.mark.parametrize("name", FILTERS)
def test_stretching_matches_pillow(tool, name):
    generator = random.Random(name)
    sizes = [[generator.randint(1, 150) for _ in range(4)] for _ in range(60)]
    sizes += [(1, 1, 9, 9), (64, 48, 64, 20), (64, 48, 20, 48), (900, 3, 32, 32), (3, 900, 32, 32)]
    sizes += [(height, 40, 32, 32) for height in (47, 48, 49)] + [(33, 9, 32, 32), (31, 9, 32, 32)]
    for height, width, *size in sizes:
        pixels = noise(height, width)
        assert_same(tool.preprocess(pixels, size, STRETCH, name=name), resize(pixels, *size, name))


def test_the_order_of_pillow_12_takes_the_width_first_except_in_a_thread(tool):
    pixels = noise(120, 60)
    expected = resize(resize(pixels, 120, 32), 32, 32)
    assert (expected != resize(pixels, 32, 32)).any()
    assert_same(tool.preprocess(pixels, (32, 32), STRETCH, pillow=12), expected)
    thread = noise(900, 3)
    expected = resize(resize(thread, 32, 3), 32, 32)
    assert_same(tool.preprocess(thread, (32, 32), STRETCH, pillow=12), expected)


@pytest.mark.parametrize("shape", [(50, 120), (120, 50)])
def test_a_picture_is_made_grey_before_it_is_resized(tool, shape):
    pixels = noise(*shape)
    expected = Image.fromarray(pixels).convert("L").resize((32, 32)).convert("RGB")
    assert_same(tool.preprocess(pixels, (32, 32), STRETCH, grey=True), expected)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("floor", [0, 1])
def test_resizing_the_short_side_and_cropping_matches_pillow(tool, name, floor):
    generator = random.Random(name)
    sizes = [(generator.randint(20, 300), generator.randint(20, 300)) for _ in range(20)]
    for (height, width), short, crop in [((375, 500), 235, 224), *((s, 47, 40) for s in sizes)]:
        pixels = noise(height, width)
        size = [int(short * side / min(height, width)) for side in (height, width)]
        top, left = ((side - crop) // 2 if floor else round((side - crop) / 2) for side in size)
        expected = resize(pixels, *size, name)[top : top + crop, left : left + crop]
        result = tool.preprocess(pixels, (crop, crop), CROP, (short, short), name, floor)
        assert_same(result, expected)


def test_an_oblong_input_is_covered_and_then_cropped(tool):
    pixels = noise(100, 130)
    expected = resize(pixels, 54, 70)[11:43, 3:67]
    assert_same(tool.preprocess(pixels, (32, 64), CROP, (35, 70)), expected)


def test_stretching_may_be_followed_by_a_crop(tool):
    pixels = noise(100, 130)
    expected = resize(pixels, 39, 39)[3:35, 3:35]
    assert_same(tool.preprocess(pixels, (32, 32), STRETCH_CROP, (39, 39), floor=1), expected)


@pytest.mark.parametrize("name", EACH_FORMAT)
def test_the_native_fit_takes_the_whole_picture(tool, name):
    image = pillow(SAMPLES[name])
    for size in [image.size, (56, 42), (image.width, 14)]:
        pixels = tool.ask("preprocess", SAMPLES[name], *size[::-1], NATIVE, 1, 1, 1, 0, 1, 0, 0)
        assert_same(pixels, resize(np.asarray(image), *size[::-1]))


def test_padding_centres_the_whole_picture_on_the_mean_colour(tool):
    pixels = noise(50, 120)
    expected = np.full((32, 32, 3), (124, 116, 104), np.uint8)
    expected[9:22] = resize(pixels, 13, 32)
    assert_same(tool.preprocess(pixels, (32, 32), PAD), expected)


@pytest.mark.parametrize("shape", [(1, 60000), (60000, 1), (2, 1_000_000)])
def test_a_thread_of_a_picture_takes_little_memory(tool, shape):
    pixels = np.full((*shape, 3), (10, 200, 77), np.uint8)
    for fit in (CROP, STRETCH, PAD):
        result = tool.preprocess(pixels, (224, 224), fit, (256, 256))
        assert_same(result[111, 111], [10, 200, 77])
    assert tool.peak_memory() < 100e6
