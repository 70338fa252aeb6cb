"""Taps whose shape differs from row to row, on their way through a job."""

import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job import varying as v
from tests.job.reading import read_features

FORMATS = ["npy", "safetensors", "parquet"]


def of_texts(*flags, model=v.TEXT_MODEL, **options):
    return h.extract("texts.txt", *flags, model=model, **options)


def of_photos(*flags, **options):
    return h.extract("photos", *flags, model=v.NATIVE_MODEL, **options)


def dry_run(*arguments, model, status=0):
    return h.run(h.command(*arguments, "--dry-run", model=model), status)


@pytest.mark.parametrize("kind", FORMATS)
def test_photos_keep_their_sizes_through_updates(kind):
    files = v.make_photos(9, first=3)
    h.write("photos/005b.jpg", b"")
    of_photos("--fit=native", "--format", kind)
    v.assert_rows_are_of_photos(files)
    tap = h.manifest()["taps"][0]
    assert tap["shape"] == [4, None, None] and "offsets_file" not in h.manifest()["taps"][1]
    names = [tap[file] for file in ["file", "offsets_file", "shapes_file"]]
    assert kind != "npy" or names == ["map.npy", "map.offsets.npy", "map.shapes.npy"]
    assert {*names, "manifest.json"} <= h.contents().keys()
    assert {file["file"] for file in h.manifest()["files"]} == h.contents().keys() - {
        "manifest.json"
    }

    files = [*v.make_photos(2), *files, *v.make_photos(1, first=20)]
    h.write(files[4], encode(noise(30, 2), "PNG"))
    gone = files[7].rename("gone.png")
    assert h.computed(of_photos("--format", kind)) == 4
    v.assert_rows_are_of_photos([*files[:7], gone, *files[8:]])
    assert "nothing to compute" in of_photos("--format", kind, "--prune")
    of_photos("--format", kind, out="fresh")
    assert h.contents() == h.contents("fresh")


def test_a_large_photo_is_scaled_down_to_the_longest_side():
    image = Image.fromarray(noise(40, 80))
    h.write("photos/a.png", encode(image, "PNG"))
    of_photos("--max-side=20")
    expected = v.expected_map(image.resize((20, 10), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(read_features()["map"][0], expected, atol=1e-4)
    item = h.items()[0]
    assert (item["width"], item["height"], item["input_size"]) == (80, 40, [10, 20])
    assert h.manifest()["preprocessing"]["max_side"] == 20
    assert re.search("side was 20 and is now 1024", of_photos(status=1))
    assert "draft was" in of_photos("--max-side=20", "--jpeg-draft", status=1)
    assert "the fit was native and is now pad" in of_photos("--fit=pad", status=1)


def test_another_fit_gives_rows_of_one_shape():
    files = v.make_photos(3)
    of_photos("--fit=stretch")
    resized = [Image.open(file).resize((8, 8), Image.Resampling.BILINEAR) for file in files]
    np.testing.assert_allclose(np.load("out/map.npy"), [*map(v.expected_map, resized)], atol=1e-4)
    assert "map.offsets.npy" not in h.contents()


def test_options_of_sizes_are_refused_where_they_do_not_apply():
    v.make_photos(1)
    assert "has one size" in h.extract("photos", "--fit=native", status=1)
    assert "--max-side goes only with --fit native" in h.extract("photos", "--max-side=9", status=1)
    assert "--max-side must be from 2 to 2048" in of_photos("--max-side=2050", status=1)
    assert os.listdir() == ["photos"]


@pytest.mark.parametrize(
    ("fault", "kind", "photos"),
    [("kill", "npy", True), ("full", "safetensors", False)],
)
def test_a_fault_at_every_write_of_an_update(fault, kind, photos):
    flags = ["photos" if photos else "texts.txt", "--format", kind, "--threads=1", "--batch-size=2"]
    model = v.NATIVE_MODEL if photos else v.TEXT_MODEL
    texts = v.make_texts(6)
    v.make_photos(3, first=2)
    v.write_texts(texts[2:5])
    h.extract(*flags, model=model, out="before")
    v.make_photos(2)
    v.make_photos(1, first=5)
    v.write_texts(texts)
    h.extract(*flags, model=model, out="unbroken")
    for moment in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("before", "out")
        result = h.run(h.command(*flags, model=model), None, env=h.with_fault(fault, moment))
        if result.returncode == 0:
            break
        assert result.returncode == (1 if fault == "full" else -signal.SIGKILL), result.stderr
        assert not h.is_complete() or h.contents() in (h.contents("before"), h.contents("unbroken"))
        assert h.computed(h.extract(*flags, model=model)) <= 3
        assert h.contents() == h.contents("unbroken"), moment
    assert moment > 20


@pytest.mark.parametrize("kind", FORMATS)
def test_shards_batches_and_threads_do_not_change_the_bytes(kind):
    v.write_texts(v.make_texts(6000))
    v.make_photos(40)
    for extract, out in [(of_texts, "of-texts"), (of_photos, "of-photos")]:
        extract("--format", kind, out=out + "-whole")
        for shard in [2, 0, 1]:
            assert not h.is_complete(out)
            own = [f"--shard={shard}/3", f"--threads={shard + 1}", f"--batch-size={7 - 3 * shard}"]
            extract("--format", kind, *own, out=out)
        assert h.contents(out) == h.contents(out + "-whole")


@pytest.mark.parametrize("kind", FORMATS)
def test_rows_that_are_larger_than_a_block(kind):
    texts = ["ab", "", "c" * 70, "d", "", "", "efg" * 3, "h"]
    for count in [5, 8]:
        v.write_texts(texts[-count:])
        of_texts("--format", kind, model=v.WIDE_TEXT_MODEL)
    for text, row in zip(texts, read_features()["tokens"], strict=True):
        assert row.shape == (len(text), 1 << 16)
        assert (row == v.LETTERS[v.tokens_of(text)[:, 0], 1:2]).all()
    assert kind != "parquet" or pq.ParquetFile("out/features.parquet").num_row_groups == 3


@pytest.mark.parametrize("kind", FORMATS)
def test_a_result_without_any_value_is_read_and_updated(kind):
    for texts in [["", " "], ["", " ", "a"]]:
        v.write_texts(texts)
        of_texts("--format", kind)
        v.assert_rows_are_of_texts(texts)


@pytest.mark.parametrize("kind", FORMATS)
def test_f16_and_rows_that_are_not_finite(kind):
    texts = ["abc", "", "h"]
    v.write_texts(texts)
    of_texts("--format", kind, "--output-dtype=f16")
    v.assert_rows_are_of_texts(texts, atol=2e-3)
    assert [tap["dtype"] for tap in h.manifest()["taps"]] == ["f16"] * 3 + ["i32"] * 2
    v.write_texts([*texts, "ay", "b", "cz"])
    assert "'tokens' of 'texts.txt/3' overflows" in of_texts("--format", kind, "--output-dtype=f16")
    assert [item["row"] for item in h.items() if item.get("non_finite")] == [3, 5]
    tokens = read_features()["tokens"]
    assert tokens[3].dtype == np.float16 and np.isinf(tokens[3][1, 0]) and np.isnan(tokens[5][1, 0])


def test_a_row_that_has_changed_in_its_part_is_computed_again():
    files = v.make_photos(8)
    of_photos("--shard=0/2")
    (part,) = Path("out/.layertap/parts").glob("*.rows")
    damaged = bytearray(part.read_bytes()[:-1])
    damaged[0] ^= 1
    part.write_bytes(damaged)
    assert "2 rows" in of_photos("--shard=1/2", status=1)
    assert h.computed(of_photos()) == 2
    v.assert_rows_are_of_photos(files)


@pytest.mark.parametrize("name", ["map.offsets.npy", "map.shapes.npy"])
def test_the_offsets_and_shapes_are_guarded_as_the_values_are(name):
    files = v.make_photos(3)
    h.write(f"out/{name}", b"mine")
    assert name in of_photos(status=1) and h.contents() == {name: b"mine"}
    os.remove(f"out/{name}")
    of_photos()
    np.save(f"out/{name}", np.load(f"out/{name}") + 1)
    assert "has been edited" in of_photos(status=1)
    os.remove(f"out/{name}")
    assert h.computed(of_photos()) == 3
    v.assert_rows_are_of_photos(files)
    shutil.rmtree("out/.layertap")
    of_photos("--overwrite", "--fit=pad")
    assert name not in h.contents()


@pytest.mark.parametrize(
    ("kind", "name"), [("npy", "a.offsets"), ("safetensors", "A.Shapes"), ("parquet", "a.shape")]
)
def test_a_tap_cannot_have_the_name_of_anothers_offsets_or_shapes(kind, name):
    v.make_photos(1)
    flags = ["--format", kind, "-t", f"{name}=conv:mean"]
    assert f"'{name}' is needed" in of_photos(*flags, "-t", "a=conv", status=1)
    of_photos(*flags, "-t", "a=conv:max")
    assert read_features().keys() == {"a", name}


def test_a_tables_column_gives_way_to_the_shapes_in_parquet():
    h.write("table.jsonl", b'{"text": "ab", "tokens.shape": "round", "token_ids": 7}\n')
    h.extract("table.jsonl", "--column=text", "--format=parquet", model=v.TEXT_MODEL)
    (row,) = pq.read_table("out/features.parquet").to_pylist()
    assert (row["tokens.shape"], row["tokens.shape_"]) == ([2, 3], "round")
    assert (row["token_ids"], row["token_ids_"]) == ([1, 2], 7)


def bytes_in(text):
    number, unit = text.split()
    return float(number) * 1000 ** ["B", "kB", "MB", "GB", "TB"].index(unit)


def test_a_dry_run_prices_few_inputs_exactly():
    v.write_texts(["abc", "", "defgh"])
    printed = dry_run("texts.txt", model=v.TEXT_MODEL).stdout
    assert re.search(r"tokens .* f32\[3, \*, 3\] +96 B +tokens.npy", printed)
    assert re.search(r"pairs .* f32\[3, \*, \*\] +136 B", printed)
    assert re.search(r"token_spans +i32\[3, \*, 2\] +64 B", printed)
    assert "estimated" not in printed and os.listdir() == ["texts.txt"]
    assert re.search(r"map .* 96 B", dry_run(*v.make_photos(1), model=v.NATIVE_MODEL).stdout)


def test_a_dry_run_prices_many_inputs_from_a_sample():
    # Every fourth text is long, which a sample of evenly spaced lines could miss.
    texts = [text if i % 4 == 1 else text[:3] for i, text in enumerate(v.make_texts(4096))]
    v.write_texts(texts)
    printed = dry_run("texts.txt", model=v.TEXT_MODEL).stdout
    assert "estimated from 256 of the inputs" in printed
    true = sum(4 * min(len(v.tokens_of(text)), v.MAX_TOKENS) ** 2 for text in texts)
    assert bytes_in(re.search(r"pairs .*\] +(\S+ \S+)", printed)[1]) == pytest.approx(true, rel=0.1)


def test_a_job_whose_sample_does_not_fit_the_disk_is_refused():
    # Each text gives 1 GiB. At the model's usual size it would give 2 MiB.
    count = shutil.disk_usage(".").free // 2**30 + 1
    if count > 20_000:
        pytest.skip("this disk is too large to fill with few texts")
    v.write_texts(["abcdefgh " * 512] * count)
    assert "needs about" in of_texts(model=v.WIDE_TEXT_MODEL, status=1)
    assert "needs about" in dry_run("texts.txt", model=v.WIDE_TEXT_MODEL, status=1).stderr
    assert h.contents() == {}


def test_the_same_values_in_another_shape_are_computed_again():
    values = np.random.default_rng(0).random((2, 3, 32), np.float32)
    weight = np.sin(np.arange(48)).reshape(4, 3, 2, 2)
    for height, width in [(4, 8), (8, 4)]:
        np.save("x.npy", values.reshape(2, 3, height, width))
        assert h.computed(h.extract("x.npy", model=v.NATIVE_MODEL)) == 2
        patches = values.reshape(2, 3, height // 2, 2, width // 2, 2)
        expected = np.einsum("ncyixj,ocij->noyx", patches, weight)
        np.testing.assert_allclose(np.stack(list(read_features()["map"])), expected, atol=1e-4)
