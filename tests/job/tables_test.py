"""Tables as inputs: each format, as programs and spreadsheets save it, and what is refused."""

import base64
import datetime
import decimal
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.job import harness as h
from tests.job.reading import read_features
from tests.job.table_files import write_table

CLEAN = 'path,label,note\nphotos/000.png,007,"a, b; c"\nphotos/001.png,1.50,\n'
FIELDS = [{"label": "007", "note": "a, b; c"}, {"label": "1.50", "note": ""}]


def extract(name, text, *flags, **options):
    h.write(name, text if isinstance(text, bytes) else text.encode())
    return h.extract(name, "--column=path", *flags, **options)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl", "t.parquet"])
@pytest.mark.parametrize("cells", ["paths", "bytes"])
def test_a_skipped_row_shifts_no_label(name, cells):
    files = h.make_photos(3)
    h.write("photos/bad.png", b"\x89PNG\r\n\x1a\n" + bytes(50))
    paths = [files[2], "photos/bad.png", None, files[0], files[2]]
    if cells == "paths":
        values = [path and str(path) for path in paths]
    else:
        values = [path and Path(path).read_bytes() for path in paths]
        if name != "t.parquet":
            values = [value and base64.b64encode(value).decode() for value in values]
    write_table(name, [{"id": f"00{i}", "image": value} for i, value in enumerate(values)])
    h.extract(name, "--column=image", "--format=parquet")

    kept = [0, 3, 4]
    assert h.paths() == [str(paths[i]) if cells == "paths" else f"{name}/{i}" for i in kept]
    assert [(item["table"], item["table_row"], item["fields"]) for item in h.items()] == [
        (name, i, {"id": f"00{i}"}) for i in kept
    ]
    table = pq.read_table("out/features.parquet")
    assert table.column_names == ["path", "pooled", "map", "vanished", "table", "table_row", "id"]
    assert table["table_row"].to_pylist() == kept
    assert table["id"].to_pylist() == ["000", "003", "004"]
    for row, i in zip(read_features()["map"], kept, strict=True):
        assert row == pytest.approx(h.expected_map(paths[i]), abs=1e-4)
    bad, empty = h.lines("out/skipped.jsonl")
    assert (bad["table_row"], bad["fields"]) == (1, {"id": "001"})
    assert (empty["path"], empty["reason"]) == (f"{name}/2", "the cell of 'image' is empty")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        'sep=;\nPATH ;label;note\nphotos/000.png;007;"a, b; c"\nphotos/001.png;1.50;\n',
        "Path\tlabel\tnote\nphotos\\000.png\t007\ta, b; c\nphotos\\001.png\t1.50\t\n",
        'Path,,\n"My" photos\n# Saved: 1,2,3\n,,\n' + CLEAN.replace('"\n', '"\n\n  \n,,\n') + ",,",
        CLEAN.replace("\n", ",\n"),
        'path, label, note\nphotos/000.png, 007, "a, b; c"\nphotos/001.png, "1.50", \n',
        '"path";"label";"note"\n"photos/000.png";"007";"a, b; c"\n"photos/001.png";"1.50";""\n',
    ],
)
def test_a_spreadsheets_csv_gives_the_rows_of_a_clean_one(text):
    files = h.make_photos(2)
    extract("t.csv", text)
    h.assert_rows_are(files)
    assert h.fields() == FIELDS and h.skipped() == {}
    assert [item["table_row"] for item in h.items()] == [0, 1]


def test_text_stays_text():
    h.make_photos(1)
    notes = [' "x"\r\n\ty ', "\u2028\0\\", "=1+1", "2024-01-31", "NaN", "é" * 200_000]
    quoted = ['"' + note.replace('"', '""') + '"' for note in notes]
    extract("t.csv", 'path,"a""\\"\n' + "".join(f"photos/000.png,{each}\n" for each in quoted))
    assert h.fields() == [{'a"\\': note} for note in notes]

    notes = ['"Stop" she said', '12" pipe', '"open']
    text = "path\tnote\n" + "".join(f"photos/000.png\t{note}\n" for note in notes)
    extract("t.tsv", text, out="tabs")
    assert h.fields("tabs") == [{"note": note} for note in notes]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "", "the table is empty"),
        ("t.csv", "path,label\n", "there is no row in 't.csv'"),
        (
            "t.csv",
            "Title\nfile;label\na;b\n",
            "no column is named 'path'; there are 'file', 'label'",
        ),
        ("t.csv", "Path,PATH\na,b\n", "could mean any of the columns 'Path', 'PATH'"),
        ("t.csv", "path,path\na,b\n", "could mean any of the columns"),
        ("t.csv", 'path,label\n"a\nb",c\n\na,b,c\n', "line 5 has 3 values, and the header has 2"),
        ("t.csv", "path,label,split\r\na,b\r\n", "line 2 has 2 values, and the header has 3"),
        ("t.csv", "a.png,cat\npath,label\nz.png,dog\n", "line 1 could be a row"),
        ("t.csv", "Title\na.png\npath\nz.png\n", "line 2 could be a row"),
        ("t.csv", 'path,label\na,"cat\nb,dog\n', "line 2 opens a quote that never closes"),
        ("t.csv", 'path,label\na,"cat\nb,"dog\n', "line 2 has a value that goes on"),
        ("t.tsv", 'path\tlabel\na\t"cat\nb\t12"\n', "the lines between could be rows"),
        ("t.csv", "path,label\na,café\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("t.csv", CLEAN.encode("utf-16"), "it is UTF-16"),
        ("t.csv", "path" + "," * 5000 + "\n", "more than 4096 columns"),
        ("t.jsonl", '[{"path": "a"}]', "line 1 is no JSON object"),
        ("t.jsonl", '{"path": "a"}\n\n{"path": ', "line 3 is not JSON"),
        ("t.jsonl", '{"path": "a", "path": "b"}', "has the key 'path' twice"),
        ("t.jsonl", '{"path": ' + "[" * 5000, "nested deeper than the limit of 64"),
        ("t.parquet", CLEAN, "cannot be read as Parquet"),
        ("t.xlsx", CLEAN, "an input that ends in .csv, .tsv, .jsonl or .parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_ambiguous_or_damaged_table_is_refused_with_the_cause(name, text, cause):
    assert cause in extract(name, text, status=1)
    assert not Path("out").exists()


def test_a_title_that_names_the_column_is_not_taken_for_the_header():
    h.make_photos(2)
    assert "line 2 names the column" in extract("t.csv", "Path,of,glory\n" + CLEAN, status=1)


def test_json_lines_as_python_writes_them_from_two_sources():
    h.make_photos(2)
    rows = [{"path": "photos/000.png", "x": float("inf")}, {"Path": "photos/001.png", "x": -1e999}]
    extract("t.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    assert [item["fields"] for item in h.items()] == [{"x": "inf"}, {"x": "-inf"}]


def test_a_table_needs_its_column_and_is_passed_over_among_photos():
    files = h.make_photos(2)
    h.write("t.csv", CLEAN.encode())
    assert "--column which of its columns has the inputs: 'path', 'label'" in h.extract(
        "t.csv", status=1
    )
    assert "passed over 1 other file" in h.extract(*files, "t.csv")


def test_cells_that_name_no_picture_are_skipped_with_the_reason():
    h.make_photos(1)
    cells = ["photos/000.png", "gone.png", "photos", "https://example.org/a.png", [1], "a\0b"]
    write_table("t.jsonl", [{"path": cell} for cell in cells] + [{}])
    h.extract("t.jsonl", "--column=path")
    causes = ["cannot find", "not a file", "web address", "a list", "neither a path", "is empty"]
    for line, cause in zip(h.lines("out/skipped.jsonl"), causes, strict=True):
        assert cause in line["reason"]
    assert "gone.png" in h.extract("t.jsonl", "--column=path", "--on-error=fail", out="o", status=1)


def test_relative_paths_start_at_the_table_or_else_here():
    files = h.make_photos(2, "set/photos")
    extract("set/t.csv", CLEAN)
    assert h.paths() == list(map(str, files))
    extract("notes/t.csv", CLEAN.replace("photos", "set/photos"), out="here")
    assert h.paths("here") == list(map(str, files))
    h.make_photos(2)
    assert "could mean" in h.extract("set/t.csv", "--column=path", status=1)


def test_json_values_keep_their_types_and_digits():
    h.make_photos(1)
    first = '"id": "007", "day": "2024-01-31", "n": 1.10, "big": 123456789012345678901234567890'
    first += ', "tags": ["a ", 1, {"b": [null, true], "c": {}}], "mixed": 1, "ok": true'
    second = '"n": 2, "mixed": "NaN", "late": NaN'
    text = "".join(f'{{"Path": "photos/000.png", {each}}}\r\n\n' for each in (first, second))
    extract("t.jsonl", "\ufeff" + text, "--format=parquet")
    assert f'"fields": {{{first}}}' in Path("out/items.jsonl").read_text()
    assert h.fields()[1] == {"n": 2, "mixed": "NaN", "late": None}
    columns = pq.read_table("out/features.parquet").to_pydict()
    assert columns["n"] == [1.1, 2] and columns["ok"] == [True, None]
    assert columns["mixed"] == ["1", "NaN"] and columns["id"] == ["007", None]
    assert columns["big"][0] == "123456789012345678901234567890"
    assert json.loads(columns["tags"][0]) == h.fields()[0]["tags"]


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str
)
def test_parquet_values_keep_their_types(kind):
    h.make_photos(1)
    same = {
        "count": pa.array([-(2**63), None]),
        "small": pa.array([7, 255], pa.uint8()),
        "score": pa.array([0.1, 2], pa.float32()),
        "ok": pa.array([True, False]),
        "name": pa.array(["007", ""], kind),
    }
    other = {
        "odd": pa.array([float("nan"), float("-inf")]),
        "raw": pa.array([b"\xff\0", None]),
        "day": pa.array([datetime.date(2024, 1, 31), None]),
        "price": pa.array([decimal.Decimal("1.50"), None]),
        "nested": pa.array([{"a": [1.0, 2.5]}, None]),
    }
    pq.write_table(
        pa.table({"path": pa.array(["photos/000.png"] * 2, kind)} | same | other), "t.parquet"
    )
    h.extract("t.parquet", "--column=path", "--format=parquet")
    written = pq.read_table("out/features.parquet")
    for name, values in same.items():
        assert repr([each[name] for each in h.fields()]) == repr(values.to_pylist())
        assert repr(written[name].to_pylist()) == repr(values.to_pylist())
    assert [h.fields()[0][name] for name in other] == [
        None, "/wA=", "2024-01-31", "1.50", {"a": [1.0, 2.5]}
    ]  # fmt: skip
    assert h.fields()[1]["odd"] == "-inf"
    assert repr(written["odd"].to_pylist()) == "[nan, -inf]"
    assert written["raw"].to_pylist() == [b"\xff\0", None]


def test_a_hugging_face_data_set_in_several_files():
    files = h.make_photos(5)
    images = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
    images[1] = {"bytes": None, "path": str(files[1])}
    rows = [{"image": image, "mask": images[0], "label": i} for i, image in enumerate(images)]
    write_table("a.parquet", rows[:3])
    write_table("b.parquet", rows[3:])
    h.extract("a.parquet", "b.parquet", "a.parquet", "--column=image")
    h.assert_rows_are(files)
    assert h.paths() == ["a.parquet/0", str(files[1]), "a.parquet/2", "b.parquet/0", "b.parquet/1"]
    assert h.fields()[4] == {"image.path": "004.png", "mask": {"path": "000.png"}, "label": 4}


def test_columns_with_our_names_are_kept_beside_ours():
    h.make_photos(1)
    names = ["", "path", "path_", "row", "width", "Map", "vanished", "table_row", "fields", "row"]
    text = ",".join([*names, "file"]) + "\n" + ",".join([*"0123456789", "photos/000.png"])
    h.write("t.csv", text.encode())
    h.extract("t.csv", "--column=file", "--format=parquet")
    [item] = h.items()
    assert (item["row"], item["path"], item["width"]) == (0, "photos/000.png", 11)
    assert item["fields"] == dict(zip(["column_1", *names[1:9], "row_"], "0123456789", strict=True))
    [row] = pq.read_table("out/features.parquet").to_pylist()
    assert (row["path"], row["vanished"], row["table_row"]) == ("photos/000.png", False, 0)
    renamed = [
        "path__",
        "path_",
        "row",
        "width",
        "Map_",
        "vanished_",
        "table_row_",
        "fields",
        "row_",
    ]
    assert "".join(row[name] for name in renamed) == "123456789"


def test_columns_too_large_for_memory_leave_no_file_behind():
    h.make_photos(1)
    rows = [{"path": "photos/000.png", "note": f"{i} " * 2000 + "."} for i in range(400)]
    write_table("t.csv", rows)
    flags = ["t.csv", "--column=path"]
    assert "$TMPDIR" in h.extract(*flags, env=os.environ | {"TMPDIR": "spool"}, status=1)
    os.mkdir("spool")
    for shard in range(2):
        h.extract(*flags, f"--shard={shard}/2", env=os.environ | {"TMPDIR": "spool"})
    assert h.fields() == [{"note": row["note"]} for row in rows] and not os.listdir("spool")


def test_class_folders_give_a_label():
    names = ["007/a.png", "loose.png", "val/dog/b.png"]
    files = [h.write(f"photos/{name}", h.photo(i)) for i, name in enumerate(names)]
    h.extract("photos", "--format=parquet")
    assert [item.get("label") for item in h.items()] == ["007", None, "val/dog"]
    assert pq.read_table("out/features.parquet")["label"].to_pylist() == ["007", None, "val/dog"]
    h.extract(*files, out="named")
    assert not any("label" in item for item in h.items("named"))
