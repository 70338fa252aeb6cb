"""Tables and DataFrames as a job's inputs, and their columns in Result.to_pandas."""

import json
from pathlib import Path

import layertap
import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from tests.job import harness as h


def extract(inputs, **options):
    return layertap.extract(h.IMAGE_MODEL, inputs, **{"output": "out", "column": "file"} | options)


def test_a_skipped_file_shifts_no_label_of_a_table():
    files = h.make_photos(3)
    h.write(
        "labels.csv", b"file,id,width\nphotos/002.png,007,a\nabsent.png,008,b\nphotos/000.png,9,c\n"
    )
    result = extract("labels.csv", format="parquet")
    frame = result.to_pandas()
    assert frame[["path", "id", "width", "width_", "table_row"]].values.tolist() == [
        ["photos/002.png", "007", "a", 13, 0],
        ["photos/000.png", "9", "c", 11, 2],
    ]
    expected = [h.expected_map(files[2]), h.expected_map(files[0])]
    np.testing.assert_allclose(np.stack(frame["map"]), expected, atol=1e-4)
    in_parquet = pyarrow.parquet.read_schema("out/features.parquet").names
    assert list(frame)[: len(in_parquet)] == in_parquet


def test_a_dataframe_keeps_its_values_and_is_left_as_it_was():
    files = h.make_photos(3)
    given = pandas.DataFrame(
        {
            "file": [files[2], None, files[0], files[1]],
            "id": pandas.array([2**60 + 1, 0, None, 3], "Int64"),
            "kind": pandas.Categorical(["cat", "dog", "dog", "<b>"]),
            "pooled": [0.5, 1.5, 2.5, 3.5],
        },
        index=pandas.Index(["d", "c", "b", "a"], name="key"),
    )
    before = given.copy()
    result = extract(given)
    pandas.testing.assert_frame_equal(given, before)
    h.assert_rows_are([files[2], files[0], files[1]])
    frame = result.to_pandas()
    assert frame["id"].tolist() == [2**60 + 1, pandas.NA, 3]
    assert frame[["table", "key", "kind", "pooled_"]].values.tolist() == [
        ["DataFrame", "d", "cat", 0.5],
        ["DataFrame", "b", "dog", 2.5],
        ["DataFrame", "a", "<b>", 3.5],
    ]
    assert [each["table_row"] for each in result.skipped] == [1]
    assert frame["table_row"].tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    "change, expected",
    [
        (lambda frame: frame, {"id": ["a", "b"]}),
        (lambda frame: frame[::-1], {"id": ["b", "a"], "index": [1, 0]}),
        (lambda frame: frame.set_index("id", append=True), {"level_0": [0, 1], "id": ["a", "b"]}),
        (lambda frame: frame.set_index("id", drop=False), {"id": ["a", "b"]}),
        (lambda frame: frame.rename_axis("id"), {"id": ["a", "b"], "id_": [0, 1]}),
        (lambda frame: frame.assign(id=[7, "007"]), {"id": ["7", "007"]}),
        (lambda frame: frame.assign(id=pandas.Period("2020-01")), {"id": ["2020-01"] * 2}),
        (
            lambda frame: frame.assign(id=pandas.cut([1, 2], [0, 1, 2])),
            {"id": ["(0, 1]", "(1, 2]"]},
        ),
    ],
)
def test_the_index_and_mixed_columns_come_along(change, expected):
    given = change(pandas.DataFrame({"file": h.make_photos(2), "id": ["a", "b"]}))
    before = given.copy()
    fields = [record["fields"] for record in extract(given).records]
    assert pandas.DataFrame(fields).to_dict("list") == expected
    pandas.testing.assert_frame_equal(given, before)


def test_a_dataframe_without_usable_inputs_is_refused():
    given = pandas.DataFrame({"file": ["a.png", b"bytes"]})
    with pytest.raises(ValueError, match="'file' has both text and bytes"):
        extract(given)
    with pytest.raises(ValueError, match="the DataFrame has no rows"):
        extract(given[:0])


@pytest.mark.parametrize("null", [np.nan, pandas.NA])
def test_an_extractor_takes_a_column_and_skips_its_empty_cells(null):
    given = pandas.DataFrame({"file": [null, *h.make_photos(1)]}, dtype=object)
    extractor = layertap.Extractor(h.IMAGE_MODEL)
    assert extractor(given["file"], on_error="skip").kept == [1]
    with pytest.raises(TypeError, match="one column of a table"):
        extractor(given, on_error="skip")


def test_no_value_of_a_column_is_rounded():
    columns = {
        "huge": [2**70 + 1, None, 1],
        "mixed": [2**60 + 1, 0.5, 1],
        "flag": [True, None, False],
        "any": ["007", 7, [7]],
    }
    rows = [
        {"file": str(file)} | {name: values[row] for name, values in columns.items()}
        for row, file in enumerate(h.make_photos(3))
    ]
    h.write("rows.jsonl", "\n".join(map(json.dumps, rows)).encode())
    frame = extract("rows.jsonl").to_pandas()
    for name, values in columns.items():
        assert [None if value is pandas.NA else value for value in frame[name].tolist()] == values


@pytest.mark.parametrize("make", [pandas.DataFrame, pyarrow.table])
@pytest.mark.parametrize("cell", [str, Path.read_bytes])
def test_a_changed_dataframe_computes_only_its_new_pictures(make, cell, caplog):
    caplog.set_level("INFO")
    files = h.make_photos(5)
    extract(make({"file": list(map(cell, files[:3])), "y": [0, 1, 2]}))
    changed = make({"file": list(map(cell, files[::-1])), "y": [14, 13, 12, 11, 10]})
    for computed in (2, 0):
        caplog.clear()
        assert extract(changed).to_pandas()["y"].tolist() == [14, 13, 12, 11, 10]
        assert f"rows computed: {computed}," in caplog.text
    h.assert_rows_are(files[::-1])
    assert not Path("out/.layertap/given").exists()


def test_shards_of_a_dataframe_crop_its_boxes():
    [file] = h.make_photos(1, first=4)
    boxes = [(0, 0, 9, 9), (2, 3, 15, 14), (1, 1, 12, 10)]
    given = pandas.DataFrame(boxes, columns=list("ltrb")).assign(file=file.read_bytes())
    assert extract(given, box=list("ltrb"), shard=(0, 2)) is None
    result = extract(given, box="l,t,r,b", shard=(1, 2))
    expected = layertap.Extractor(h.IMAGE_MODEL)([Image.open(file).crop(box) for box in boxes])
    np.testing.assert_array_equal(result["map"], expected["map"])


def test_a_wrong_column_is_named_and_leaves_no_folder():
    given = pandas.DataFrame({"image": h.make_photos(1)})
    for column in ["file", None]:
        with pytest.raises(ValueError, match="DataFrame.*'image'"):
            extract(given, column=column)
    assert not Path("out").exists()


def test_class_folders_give_a_label():
    for number, folder in enumerate(["photos/cat", "photos/007", "photos"]):
        h.make_photos(1, folder, number)
    labels = extract("photos", column=None).to_pandas().set_index("path")["label"]
    assert labels.dropna().to_dict() == {"photos/007/001.png": "007", "photos/cat/000.png": "cat"}


def test_a_dataframe_is_viewed():
    files = h.make_photos(2)
    page = layertap.view(h.IMAGE_MODEL, pandas.DataFrame({"file": files}), column="file")
    assert page.html == layertap.view(h.IMAGE_MODEL, "photos").html
