"""Jobs and the other commands on a model of texts."""

import itertools
import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.job import harness as h
from tests.job import varying as v
from tests.job.reading import read_features


def extract(*arguments, model=v.TEXT_MODEL, **options):
    return h.extract(*arguments, model=model, **options)


def layertap(command, *arguments):
    return h.run([h.LAYERTAP, command, str(v.TEXT_MODEL), *arguments]).stdout


def write_table(rows):
    return h.write("texts.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode())


def test_each_line_has_a_row_and_cut_texts_are_counted():
    texts = ["a cat", "", "Ünï 猫 b", "x" * 25, "x" * 24, "  ", "a cat", "abc " * 30]
    result = h.run(h.command(v.write_texts(texts), model=v.TEXT_MODEL))
    v.assert_rows_are_of_texts(texts)
    assert h.items()[3] == {"row": 3, "path": "texts.txt/3", "line": 3, "tokens": 24, "cut": True}
    assert "cut 2 texts" in result.stderr and h.manifest()["cut_rows"] == 2
    assert re.search(r"tokens +f32\[8, \*, 3\] +out/tokens.npy", result.stdout)
    assert h.manifest()["preprocessing"]["max_tokens"] == v.MAX_TOKENS
    assert ["node" in tap for tap in h.manifest()["taps"]] == [True] * 3 + [False] * 2


def test_a_null_is_marked_and_shifts_no_row():
    rows = [{"text": "ab", "y": 1}, {"text": None, "y": 2}, {"text": "", "y": 3}, {"text": "c"}]
    for _ in range(2):
        extract(write_table(rows), "--column=text")
        v.assert_rows_are_of_texts([row["text"] or "" for row in rows])
        nulls = [item.get("null", False) for item in h.items()]
        assert nulls == [row["text"] is None for row in rows]
        assert [item["table_row"] for item in h.items()] == [0, 1, 2, 3]
        # They have one content, so each keeps a row and only the mark moves.
        rows[1]["text"], rows[2]["text"] = "", None


def test_captions_come_with_their_keys():
    h.write_tar("shard.tar", {"1.png": h.photo(1), "1.txt": b"a cat", "2.txt": b"a dog"})
    extract("shard.tar")
    v.assert_rows_are_of_texts(["a cat", "a dog"])
    assert [item["key"] for item in h.items()] == ["1", "2"]


def test_a_text_that_is_not_utf8_is_skipped():
    h.write_tar("shard.tar", {"1.txt": b"a\xff\xfe", "2.txt": b"b"})
    extract("shard.tar")
    v.assert_rows_are_of_texts(["b"])
    assert "UTF-8" in h.skipped()["shard.tar/1.txt"]
    h.write_tar("bad.tar", {"1.txt": b"a\xff\xfe"})
    assert "no text could be read" in extract("bad.tar", out="other", status=1)
    assert "no text in 'empty.txt'" in extract(h.write("empty.txt", b""), out="third", status=1)


def test_a_text_with_a_token_that_the_model_lacks_is_skipped():
    extract(v.write_texts(["a b", "a <new>", "c d"]))
    v.assert_rows_are_of_texts(["a b", "c d"])
    assert "the index 27" in h.skipped()["texts.txt/1"]


def test_a_text_that_is_shorter_than_the_model_takes_has_a_row():
    texts = ["ab", "abcdef", "", "c"]
    extract(v.write_texts(texts), model=h.MODELS / "padded_text.ltap")
    v.assert_rows_are_of_texts(texts)


def test_an_update_computes_only_new_texts():
    extract(v.write_texts(["one", "two", "three", "four"]))
    texts = ["first", "one", "two", "changed", "four", "five"]
    assert h.computed(extract(v.write_texts(texts), "--prune")) == 3
    v.assert_rows_are_of_texts(texts)
    assert "vanished" in extract(v.write_texts(texts[1:]))
    v.assert_rows_are_of_texts(texts)
    assert [item.get("line") for item in h.items()] == [None, 0, 1, 2, 3, 4]


def test_an_edited_line_replaces_its_row_though_the_update_was_stopped():
    extract(v.write_texts(["one", "two", "three"]))
    texts = ["uno", "two", "tres"]
    extract(v.write_texts(texts), "--shard=0/2")
    assert h.computed(extract("texts.txt")) == 1
    v.assert_rows_are_of_texts(texts)


def test_pooled_texts_are_plain_arrays_that_resume_after_a_kill_and_shard():
    texts = v.make_texts(300)
    flags = [write_table({"text": text} for text in texts), "--column=text", "-t", "s=sum"]
    extract(*flags, out="whole")
    assert [name for name in h.contents("whole") if name.endswith(".npy")] == ["s.npy"]
    expected = [v.LETTERS[v.tokens_of(text)[: v.MAX_TOKENS, 0]].sum(0) for text in texts]
    np.testing.assert_allclose(np.load("whole/s.npy"), expected, atol=1e-5)
    extract(*flags, "--shard=1/2")
    # Each run gets one write further, so some are killed after their rows are committed.
    for moment in itertools.count(1):
        job = h.command(*flags, "--shard=0/2", model=v.TEXT_MODEL)
        result = h.run(job, None, env=h.with_fault("kill", moment))
        if result.returncode != -signal.SIGKILL:
            break
    assert result.returncode == 0 and "nothing to compute" in result.stderr
    assert h.contents() == h.contents("whole")


def test_the_limit_and_the_prompt_belong_to_the_job():
    texts = ["abcdefgh", "ab"]
    extract(v.write_texts(texts), "--max-tokens=5")
    v.assert_rows_are_of_texts(texts, limit=5)
    before = h.contents()
    assert "token limit was 5 and is now 24" in extract("texts.txt", status=1)
    assert "the prompt was" in extract("texts.txt", "--max-tokens=5", "--prompt=query", status=1)
    assert "was texts and is now images" in h.extract(*h.make_photos(1), status=1)
    assert h.contents() == before
    extract("texts.txt", "--prompt=query", "--overwrite")
    assert read_features()["token_ids"][1].tolist() == [17, 1, 2]
    assert read_features()["token_spans"][1].tolist() == [[0, 0], [0, 1], [1, 2]]


@pytest.mark.parametrize(
    "flag",
    [
        "--fit=pad",
        "--fit=native",
        "--max-side=9",
        "--jpeg-draft",
        "--mean=0.5",
        "--exif=ignore",
        "--max-pixels=9",
        "--box=a,b,c,d",
        "--prompt=unknown",
        "--max-tokens=5000",
    ],
)
def test_a_flag_that_does_not_apply_to_the_model_is_refused_by_name(flag):
    assert flag.split("=")[0] in extract(v.write_texts(["a"]), flag, status=1)
    assert os.listdir() == ["texts.txt"]


@pytest.mark.parametrize("flag", ["--max-tokens=5", "--prompt=query", "--tower=text"])
def test_a_model_of_pictures_refuses_the_flags_of_texts(flag):
    assert flag.split("=")[0].removeprefix("--") in h.extract(*h.make_photos(1), flag, status=1)


def test_an_export_keeps_the_tokenizer_and_the_limit():
    printed = layertap("export", "--max-tokens=4", "-o", "short.ltap")
    assert re.search(r"tokens +f32\[batch, \*, 3\]\nsum +f32\[batch, 3\]", printed)
    extract(v.write_texts(["abcdef", "a"]), model="short.ltap")
    v.assert_rows_are_of_texts(["abcdef", "a"], limit=4)


def test_nodes_bench_and_draw_take_a_model_of_texts():
    assert "for a text of 8 tokens" in layertap("nodes")
    assert json.loads(layertap("nodes", "--json"))["size"] == [8]
    assert "texts/s of 8 tokens" in layertap("bench", "--seconds=0", "--devices=cpu")
    timed = json.loads(layertap("bench", "--seconds=0", "--devices=cpu", "--json"))
    assert timed["texts_per_second"] > 0 and timed["tokens"] == 8
    layertap("draw", "-o", "graph.dot")
    assert "input_ids" in Path("graph.dot").read_text()


@pytest.mark.parametrize(
    ("name", "head", "flags"), [("a.txt", [], []), ("a.csv", ["text"], ["--column=text"])]
)
def test_a_link_to_a_file_without_an_ending_is_read_by_its_own_name(name, head, flags):
    for texts, blob in [(["one", "two"], "blobs/1"), (["one", "new", "two"], "blobs/2")]:
        Path(name).unlink(missing_ok=True)
        os.symlink(v.write_texts(head + texts, blob), name)
        extract(name, *flags)
        v.assert_rows_are_of_texts(texts)
