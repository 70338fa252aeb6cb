"""Folders, path lists, archives and arrays, as people really have them."""

import base64
import codecs
import io
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.data.image_files import encode, noise
from tests.job import harness as h


def test_a_messy_folder_gives_every_photo_once_in_sorted_order():
    names = ["A.JPG", "a b/é \u2028.webp", "a/no extension", 'b/"q"\n.gif', "b/wrong.png", "c.TIFF"]
    kinds = ["JPEG", "WEBP", "PNG", "GIF", "BMP", "TIFF"]
    files = [h.write(f"photos/{n}", h.photo(i, kinds[i])) for i, n in enumerate(names)]
    files.append(h.write(os.fsdecode(b"photos/caf\xe9.png"), h.photo(7)))
    files.append(h.write("elsewhere/linked.png", h.photo(8)))
    for junk in (".DS_Store", "._A.JPG", "labels.csv", "a/BMW.txt", "Thumbs.db"):
        h.write(f"photos/{junk}", b"BMW, a label that starts as a BMP does")
    os.mkfifo("photos/pipe.jpg")
    for link, target in {"a/loop": "..", "0": "b", "self": "self", "z": "../elsewhere"}.items():
        os.symlink(target, f"photos/{link}")

    assert "passed over 9 other files" in h.extract("photos", out="photos/out")
    h.assert_rows_are(files, "photos/out")
    last = ["photos/caf\\xe9.png", "photos/z/linked.png"]
    assert h.paths("photos/out") == [f"photos/{name}" for name in names] + last
    assert base64.b64decode(h.items("photos/out")[6]["path_base64"]) == b"photos/caf\xe9.png"
    assert h.skipped("photos/out") == {}
    assert "nothing to compute" in h.extract("photos", out="photos/out")


def test_a_folder_is_sorted_by_the_bytes_of_whole_paths():
    names = [
        "a/1.png",
        "a.png",
        "a b/1.png",
        "a b.png",
        "a b c/1.png",
        "a0.png",
        "a/a/1.png",
        "B.png",
    ]
    files = [str(h.write(f"photos/{name}", h.photo(0))) for name in names]
    h.extract("photos/")
    assert h.paths() == sorted(files)


@pytest.mark.parametrize("batch_size", [1, 3, 64])
def test_bad_images_are_skipped_with_reasons_and_rows_stay_in_step(batch_size):
    files = h.make_photos(12)
    bad = {
        0: (b"", "empty"),
        3: (h.photo(3, "JPEG")[:-30], "cut off"),
        4: (b"<html>", "not a JPEG"),
        5: (b"\xff\x0a" + bytes(30), "JPEG XL images cannot be read"),
        11: (encode(noise(30, 30), "PNG"), "over the limit of 800 pixels"),
    }
    for index, (content, _) in bad.items():
        files[index].write_bytes(content)
    os.symlink("gone.png", "photos/dangling.png")

    messages = h.extract("photos", "--batch-size", batch_size, "--max-pixels", 800)
    assert "skipped 6 inputs" in messages
    good = [file for index, file in enumerate(files) if index not in bad]
    h.assert_rows_are(good)
    assert h.paths() == list(map(str, good))
    for index, (_, reason) in bad.items():
        assert reason in h.skipped()[str(files[index])]
    assert "No such file" in h.skipped()["photos/dangling.png"]
    assert (h.manifest()["rows"], h.manifest()["skipped"]) == (7, 6)
    assert h.computed(h.extract("photos")) == 1, "a higher limit tries the large one again"


def test_on_error_fail_stops_at_the_first_and_keeps_the_work():
    files = h.make_photos(9)
    for index in (5, 7):
        files[index].write_bytes(b"")
    assert "'photos/005.png': the file is empty" in h.extract("photos", "--on-error=fail", status=1)
    assert not h.is_complete()
    assert h.computed(h.extract("photos")) == 2
    assert "005.png" in h.extract("photos", "--on-error=fail", status=1)


def test_a_job_that_finds_or_decodes_no_image_fails():
    h.write("photos/notes.txt", b"hello")
    assert "there is no image in 'photos'" in h.extract("photos", status=1)
    assert "'fotos'" in h.extract("fotos", status=1)
    assert not Path("out").exists()
    h.write("photos/a.jpg", b"")
    for _ in range(2):
        assert "no image could be decoded" in h.extract("photos", status=1)
    assert list(h.skipped()) == ["photos/a.jpg"] and not h.is_complete()


def test_a_stray_hidden_pixel_does_not_hide_a_drawing_in_its_alpha():
    drawing = Image.new("RGBA", (12, 12))
    drawing.paste((0, 0, 0, 255), (4, 4, 8, 8))
    drawing.putpixel((0, 0), (255, 255, 255, 0))
    h.extract(h.write("a.png", encode(drawing, "PNG")))
    h.assert_rows_are(
        [encode(Image.alpha_composite(Image.new("RGBA", (12, 12), "white"), drawing), "PNG")]
    )


def test_items_give_the_upright_size_and_the_crop_box():
    exif = Image.Exif()
    exif[0x112] = 6
    h.write("a.jpg", encode(noise(20, 40), "JPEG", exif=exif))
    h.extract("a.jpg")
    h.extract("a.jpg", "--exif=ignore", "--fit=pad", out="padded")
    start = {"row": 0, "path": "a.jpg"}
    assert h.items() == [start | {"width": 20, "height": 40, "crop": [2, 12, 18, 28]}]
    assert h.items("padded") == [start | {"width": 40, "height": 20, "crop": [0, -10, 40, 30]}]


TEXT = "b/é 1.png\na.png\nb/é 1.png\n"
LISTS = {
    "plain": TEXT.encode(),
    "crlf and bom": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "backslashes": TEXT.replace("/", "\\").encode(),
    "print0": TEXT.replace("\n", "\0").encode(),
    "quotes and blanks": "# photos\n\n\"b/é 1.png\"\n  \n a.png \t\n'b/é 1.png'".encode(),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_path_list_is_read_however_it_was_saved(form):
    b, a = h.write("set/b/é 1.png", h.photo(0)), h.write("set/a.png", h.photo(1))
    h.extract(h.write("set/list.txt", LISTS[form]))
    assert h.paths() == [str(b), str(a), str(b)] and h.skipped() == {}
    h.assert_rows_are([b, a, b])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
def test_a_list_that_does_not_declare_its_encoding_is_refused_with_the_remedy(encoding):
    h.write("b/é 1.png", h.photo(0))
    assert "save the list as UTF-8" in h.extract(h.write("a.txt", TEXT.encode(encoding)), status=1)


@pytest.mark.parametrize("line", ['"a/b.png"', " a/b.png ", "a\\b.png"])
def test_a_line_means_the_same_whatever_files_exist(line):
    meant, literal = h.write("a/b.png", h.photo(0)), h.write(line, h.photo(1))
    h.extract(h.write("lines.txt", line.encode()))
    h.assert_rows_are([meant])
    h.extract(h.write("print0.txt", f"{line}\0".encode()), out="exact")
    h.assert_rows_are([literal], "exact")


def test_a_comment_that_is_a_file_s_name_is_refused():
    h.write("#1.png", h.photo(0))
    assert "put ./ before it" in h.extract(h.write("a.txt", b"#1.png"), status=1)
    h.extract(h.write("a.txt", b"./#1.png"))
    h.assert_rows_are(["#1.png"])


def test_relative_paths_may_start_at_the_current_folder_but_are_never_guessed():
    files = h.make_photos(2)
    h.write("lists/a.txt", f"{files[1]}\nphotos/gone.png\n{files[0].absolute()}\nphotos".encode())
    h.extract("lists/a.txt")
    h.assert_rows_are(files[::-1])
    assert list(h.skipped()) == ["photos/gone.png"]
    h.make_photos(2, "lists/photos")
    assert "could mean" in h.extract("lists/a.txt", out="other", status=1)


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_tar_samples_carry_their_keys_and_labels(form):
    long = "dir.v2/é" + "x" * 120
    first = {"s1.cls": b"7\n", "s1.jpg": h.photo(1, "JPEG"), "s1.json": b"{}", "._s1.jpg": b"\0"}
    first |= {"bad.png": b"", f"{long}.left.png": h.photo(2), f"{long}.txt": 'a "é"\nb'.encode()}
    h.write_tar("a.tar", first, format=form)
    h.write_tar("b.tar.gz", {"s1.img": h.photo(3), "s1.cls": b"cat"}, "w:gz", format=form)

    assert "passed over 2" in h.extract("a.tar", "b.tar.gz")
    h.assert_rows_are([h.photo(1, "JPEG"), h.photo(2), h.photo(3)])
    assert [[item.get(key) for key in ("path", "key", "cls", "txt")] for item in h.items()] == [
        ["a.tar/s1.jpg", "s1", 7, None],
        [f"a.tar/{long}.left.png", long, None, 'a "é"\nb'],
        ["b.tar.gz/s1.img", "s1", "cat", None],
    ]
    assert list(h.skipped()) == ["a.tar/bad.png"]
    h.extract(h.write("shards.txt", b"a.tar\nb.tar.gz\n"), out="listed")
    assert h.contents("listed") == h.contents()


def test_labels_pair_with_the_adjacent_members_of_their_sample():
    members = ["0.jpg", "._0.cls", "0.cls", "1.png", "2.TXT", "2.png", "0.png", "0.CLS", "1.jpg"]
    members += ["1.cls", "3.png", "3.png", "3.cls", "4.png", "5.png", "4.cls"]
    h.write_tar(
        "a.tar",
        [(n, h.photo(i) if n.endswith("g") else b"%d" % i) for i, n in enumerate(members)],
    )
    h.extract("a.tar")
    assert [item.get("cls") for item in h.items()] == [2, None, None, 7, 9, None, 12, 15, None]
    assert [item.get("txt") for item in h.items()] == [None, None, "4", *[None] * 6]


def test_member_picks_one_picture_of_each_sample():
    members = {"0.png": h.photo(0), "0.depth.png": h.photo(1), "0.cls": b"5", "1.png": h.photo(2)}
    h.write_tar("a.tar", members | {"2.DEPTH.PNG": h.photo(3)})
    h.extract("a.tar", "--member=.Depth.png")
    h.assert_rows_are([h.photo(1), h.photo(3)])
    assert h.items()[0]["cls"] == 5
    assert h.skipped() == {"a.tar/1": "the sample has no picture that ends in depth.png, only png"}
    h.extract("a.tar", "--member=png", "--prune")
    assert h.paths() == ["a.tar/0.png", "a.tar/1.png"]
    assert "only png, depth.png" in h.extract("a.tar", "--member=jpg", out="none", status=1)
    assert "no input is one" in h.extract(*h.make_photos(1), "--member=png", status=1)


def test_archives_in_a_folder_are_reported_and_refused_if_they_are_as_many_as_the_pictures():
    h.make_photos(3, "my set")
    h.write_tar("my set/a.tar.gz", {"0.png": h.photo(9), "inner.tar": b""}, "w:gz")
    h.write("my set/b.ZIP", b"PK")
    h.extract("my set")
    assert "name it" in h.skipped()["my set/a.tar.gz"] and "unpack" in h.skipped()["my set/b.ZIP"]
    h.extract("my set", "my set/a.tar.gz")
    assert len(h.paths()) == 4 and list(h.skipped()) == [
        "my set/a.tar.gz/inner.tar",
        "my set/b.ZIP",
    ]
    os.remove("my set/000.png")
    message = h.extract("my set", out="other", status=1)
    assert "2 archives and 2 pictures" in message
    assert message.endswith("layertap extract MODEL 'my set/'*.tar.gz\n")


@pytest.mark.parametrize(
    "inputs",
    [
        "photos photos/a",
        "photos/a photos",
        "photos ./photos/ link",
        "photos/a/000.png photos photos/b/002.png",
        "photos list.txt",
        "list.txt photos list.txt",
        "folders.txt",
    ],
)
def test_a_file_that_is_given_twice_counts_once(inputs):
    files = h.make_photos(2, "photos/a") + h.make_photos(2, "photos/b", first=2)
    os.symlink("photos/b", "link")
    h.write("list.txt", b"photos/a/000.png\nphotos/a/001.png\n")
    h.write("folders.txt", b"photos/a/000.png\nphotos/a/\nphotos\nlink/003.png\n")
    h.write_tar("a.tar", {"0.png": h.photo(9)})
    h.extract(*inputs.split(), "a.tar", "./a.tar")
    h.assert_rows_are([*files, h.photo(9)])


@pytest.mark.parametrize("out", ["photos", "photos/more"])
def test_photos_in_the_result_folder_are_read(out):
    files = h.make_photos(2) + h.make_photos(2, "photos/more", first=2)
    for _ in range(2):
        assert "passed over" not in h.extract("photos", out=out)
        h.assert_rows_are(files, out)


def test_a_cut_off_tar_keeps_its_whole_members_and_is_reported():
    photos = {f"{i}.png": encode(noise(120, 120, seed=i), "PNG") for i in range(4)}
    h.write_tar("a.tar", photos)
    with tarfile.open("a.tar") as archive:
        os.truncate("a.tar", archive.getmember("2.png").offset_data + 30000)
    h.extract("a.tar", h.write("b.tar", b"not an archive"))
    h.assert_rows_are(list(photos.values())[:2])
    assert "cut off" in h.skipped()["a.tar"] and "b.tar" in h.skipped()


def test_a_tar_that_stops_between_two_members_is_reported():
    h.write_tar("a.tar", {f"{i}.png": h.photo(i) for i in range(4)})
    with tarfile.open("a.tar") as archive:
        os.truncate("a.tar", archive.getmember("2.png").offset)
    h.extract("a.tar")
    h.assert_rows_are([h.photo(0), h.photo(1)])
    assert "cut off" in h.skipped()["a.tar"]


def test_a_rewritten_tar_is_computed_again_though_its_members_look_the_same():
    for seed in (1, 2):
        photo = encode(noise(9, 9, seed=seed), "BMP")
        h.write_tar("a.tar", {"0.bmp": photo})
        os.utime("a.tar", (seed, seed))
        h.extract("a.tar")
        h.assert_rows_are([photo])


def test_joined_tars_with_the_same_keys_keep_their_own_labels():
    for name in "12":
        h.write_tar(name, {"0.png": h.photo(int(name)), "0.cls": name.encode()})
    h.extract(h.write("a.tar", Path("1").read_bytes() + Path("2").read_bytes()))
    assert [item["cls"] for item in h.items()] == [1, 2]
    assert h.skipped() == {}


def test_a_named_file_that_cannot_be_read_is_reported_unless_it_is_plainly_no_picture():
    odd = [h.write("a.sgi", b"\x01\xda" + bytes(600)), h.write("a.json", b"{}")]
    h.extract(h.write("store/aa", h.photo(1)), h.write("store/bb", b""), *odd)
    assert list(h.skipped()) == ["store/bb", "a.sgi"]


def test_a_png_is_turned_by_exif_in_a_text_chunk():
    exif = Image.Exif()
    exif[0x112] = 6
    raw = exif.tobytes()
    text = PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(raw):8}\n{raw.hex()}\n")
    Image.open(io.BytesIO(h.photo(3))).save("a.png", pnginfo=text)
    h.extract("a.png")
    upright = Image.open("a.png").transpose(Image.Transpose.ROTATE_270)
    h.assert_rows_are([encode(upright, "PNG")])


def test_shards_with_the_same_names_sizes_and_times_are_not_confused():
    photos = [encode(noise(9, 9, seed=seed), "BMP") for seed in range(2)]
    for name, content in zip("ab", photos, strict=True):
        h.write_tar(f"{name}.tar", {"0.bmp": content})
        os.utime(f"{name}.tar", (1, 1))
    h.extract("a.tar")
    h.extract("b.tar")
    h.assert_rows_are(photos)


DOUBLE = h.MODELS / "double.ltap"
ROWS = np.arange(7 * 60).reshape(7, 3, 4, 5) - 9


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2", ">f2"])
def test_arrays_in_either_order_and_byte_order(order, dtype):
    np.save("a.npy", ROWS[:5].astype(dtype, order=order))
    np.save("b=1.npy", ROWS[5:].astype(dtype, order=order))
    h.extract("a.npy", "b=1.npy", model=DOUBLE)
    np.testing.assert_array_equal(np.load("out/y.npy"), 2 * ROWS)
    assert h.items()[6] == {"row": 6, "path": "b=1.npy", "index": 1}


@pytest.mark.parametrize("dtype", ["<i8", ">i2", "i1"])
def test_a_model_with_several_inputs_takes_an_array_for_each(dtype):
    ids = np.arange(12).reshape(4, 3) - 5
    np.save("ids.npy", ids.astype(dtype))
    np.save("x.npy", np.full((4, 3), 0.5, np.float32))
    model = h.MODELS / "pair.ltap"
    h.extract("ids=ids.npy", "x=x.npy", "--output-dtype=f16", model=model)
    np.testing.assert_array_equal(np.load("out/y.npy"), np.float16(ids + 0.5), strict=True)
    np.testing.assert_array_equal(np.load("out/same_ids.npy"), ids, strict=True)

    np.save("short.npy", ids[:3])
    for inputs, message in {
        "x=x.npy": "input 'ids', i64[batch, 3], is missing",
        "x.npy ids.npy": "say which",
        "x=x.npy id=ids.npy": "nearest names are 'ids'",
        "x=x.npy ids=short.npy": "has 3 rows",
        "x=x.npy x=x.npy": "twice",
    }.items():
        assert message in h.extract(*inputs.split(), model=model, out="other", status=1)


def test_unsuitable_arrays_are_refused_with_the_cause():
    def refusal(array, keep=None):
        np.save("a.npy", array)
        h.write("a.npy", Path("a.npy").read_bytes()[:keep])
        return h.extract("a.npy", model=DOUBLE, status=1)

    rows = np.float32(ROWS)
    assert "float32[3, 4, 5], but input 'x' takes f32[batch, 3, 4, 5]" in refusal(rows[0])
    assert "holds uint8" in refusal(rows.astype(int).astype(np.uint8))
    assert "not plain numbers" in refusal(np.array([{}]))
    assert "not plain numbers" in refusal(np.complex128(rows))
    assert "no row" in refusal(rows[:0])
    assert "cut off" in refusal(rows, keep=-1)
    assert "cut-off" in refusal(rows, keep=40)
    assert "not an .npy file" in refusal(rows, keep=0)
    assert "not both" in h.extract("a.npy", *h.make_photos(1), status=1)


def test_a_model_without_one_independent_row_for_each_item_is_refused():
    np.save("a.npy", np.ones((3, 1)))
    assert "mixes the rows" in h.extract("a.npy", model=h.MODELS / "mixer.ltap", status=1)
    assert "'y' is f32[1, batch]" in h.extract("a.npy", model=h.MODELS / "sideways.ltap", status=1)
