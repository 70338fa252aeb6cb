"""Files of texts, as programs and people save them: each text is whole, and in its row."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.job.table_files import write_table

TOOL = Path("tests/text/texts_tool").absolute()
TEXTS = [" blanks ", "", "007", 'a, "b"; c', "# é\u2028😀", "photo.png", "text", "", "last"]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*inputs, column="", member=""):
    """The texts, or else the message."""
    done = subprocess.run([TOOL, column, member, *inputs], capture_output=True, check=False)
    assert done.returncode in (0, 1)
    return done.stderr.decode() or [json.loads(line) for line in done.stdout.splitlines()]


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def write_tar(name, members):
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
        for key, content in members.items():
            info = tarfile.TarInfo(key)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return name


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_lines(mark, end):
    assert read(write("t.txt", mark + end.join(TEXTS))) == TEXTS
    assert read(write("T.TXT", mark + end.join(["", *TEXTS, "", ""]))) == ["", *TEXTS, ""]


def test_lines_across_blocks_and_one_that_is_not_utf8():
    lines = [f"{i} " * (i % 50) for i in range(5000)]
    assert read(write("t.txt", "\r\n".join(lines))) == lines
    assert read(write("t.txt", b"a\ncaf\xe9\nb")) == ["a", ["the text is not UTF-8"], "b"]


@pytest.mark.parametrize("others", [{}, {"label": ""}, {"label": "text"}])
@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl", "t.parquet"])
def test_a_cell_is_the_text(name, others):
    texts = [text for text in TEXTS if text != "text"] + [" ", ""]
    if others or name != "t.tsv":
        texts.append("two\nlines")
    write_table(name, [{"text": text} | others for text in texts])
    assert read(name, column="text") == texts


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\n\na\n\n\nb\n\n\n", ["", "a", "", "", "b"]),
        ('text\r\r\na\r\r\n""\r\r\nb\r\r\n', ["a", "", "b"]),
        ("id,text\n1, a\n\n,\n2,b\n", [" a", "", "b"]),
        ('id, text\n1, a \n2, " b"\n', ["a", " b"]),
        ("Reviews\n\nid;Text\n1;a, b\n", ["a, b"]),
    ],
)
def test_csv_as_people_save_it(content, texts):
    assert read(write("t.csv", content), column="text") == texts


def test_nulls_and_other_types():
    lines = ['{"t": null}', "{}", '{"t": NaN}', '{"t": 1.50}', '{"t": true}', '{"t": ["a"]}']
    expected = [None, None, None, "1.50", "true", ["the cell is a list or an object, not a text"]]
    assert read(write("t.jsonl", "\n".join(lines)), column="t") == expected
    columns = {"t": pa.array(["a", None], pa.large_string()), "b": [b"\xff", b"b"]}
    pq.write_table(pa.table(columns | {"f": [float("nan"), 2.0]}), "t.parquet")
    assert read("t.parquet", column="t") == ["a", None]
    assert read("t.parquet", column="b") == [["the text is not UTF-8"], "b"]
    assert read("t.parquet", column="f") == [None, "2.0"]


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz"])
def test_captions(name):
    members = {"0.jpg": b"", "._0.txt": b"x", "0.TXT": b" a\n", "1.jpg": b"", "1.mask.png": b""}
    members |= {"2.txt": b"", "2.de.txt": b"c", "3.txt": b"d", "2.jpg": b"", "README": b""}
    write_tar(name, members)
    assert read(name) == [" a\n", None, "", "d"]
    assert read(name, member=".de.txt") == [None, None, "c"]
    assert "ends in 'caption': say with options.member" in read(name, member="caption")
    assert "names pictures" in read(name, member="jpg")


def test_the_captions_before_damage_are_kept():
    write_tar("s.tar", {"0.txt": b"a", "1.jpg": b"", "1.txt": bytes(5000)})
    first, damage = read(write("s.tar", Path("s.tar").read_bytes()[:3000]))
    assert first == "a"
    assert "cut off or damaged" in damage[0]


def test_several_inputs_keep_their_order():
    inputs = [write("a.txt", "1\n"), write_tar("b.tar", {"0.txt": b"2"}), write("c.csv", "t\n3\n")]
    assert read(*inputs, "./a.txt", write("d.txt", "4"), column="t") == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("a.png", "", "", "'a.png' is a picture, and the model takes texts"),
        ("a.json", "[]", "", "'a.json' has an unknown ending"),
        ("t.txt", "a".encode("utf-16"), "", "it is UTF-16"),
        ("t.txt", "ab\nc".encode("utf-16-le"), "", "as UTF-16 has"),
        ("t.txt", "a", "text", "are for tables"),
        ("t.csv", "id,text\n1,a\n", "", "which of its columns has the inputs: 'id', 'text'"),
        ("t.csv", "text\na\nsome, text\nb,c\n", "text", "line 1 or line 3 could be the header"),
        ("t.csv", "text\na, b\n", "text", "put quotes round a value that holds the separator"),
    ],
)
def test_what_is_refused(name, content, column, message):
    assert message in read(write(name, content), column=column)


def test_a_folder_is_refused():
    assert "'.' is a folder, and the model takes texts" in read(".")
