"""`layertap view` of texts, against NumPy on the features that `extract` gives."""

import json
import os
import re
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.pictures.pages import component_colours, run
from tests.python import text_models

TEXTS = ["The cat saw the dog.", "the dogs", "a cat", "Zebras: no", "dog " * 30, "saw the cat"]


def table(texts):
    Path("t.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return ["t.jsonl", "--column=text"]


def show(model, *arguments):
    """For each text, its lines by their topic."""
    run(model, *arguments)
    blocks = ElementTree.parse("page.html").iterfind(".//tbody")
    return [{line.get("class"): line for line in block} for block in blocks]


def tokens(line):
    return line.findall(".//*[@class='tokens']/*[@title]")


def colours(line, fit="all"):
    found = [re.search(f"--{fit}:#(\\w+)", token.get("style"))[1] for token in tokens(line)]
    return np.array([list(bytes.fromhex(colour)) for colour in found])


def text_of(element):
    return "".join(element.itertext())


def stored_rows(name):
    values, offsets, shapes = (
        np.load(f"out/{name}{end}.npy") for end in ("", ".offsets", ".shapes")
    )
    return [values[offsets[i] : offsets[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]


def assert_heat(line, values):
    levels = np.log(values / values.min()) / np.log(values.max() / values.min())
    expected = 255 + levels[:, None] * (np.array([248, 130, 30]) - 255)
    np.testing.assert_allclose(colours(line), expected, atol=0.6)
    ends = [float(end.text) for end in line.iterfind(".//*[@class='scale']/span")]
    np.testing.assert_allclose(ends, [values.min(), values.max()], rtol=0.0051)


def assert_neighbours(blocks, vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    for lines, cosines in zip(blocks, unit @ unit.T - 9 * np.eye(len(unit)), strict=True):
        links, nearest = lines["neighbours"].findall(".//a"), np.argsort(-cosines)[:4]
        assert [(a.get("href"), a[1].text) for a in links] == [
            (f"#t{i}", TEXTS[i]) for i in nearest
        ]
        np.testing.assert_allclose([float(a[0].text) for a in links], cosines[nearest], atol=6e-4)


@pytest.mark.parametrize("make", [text_models.make_bert, text_models.make_gpt2])
def test_by_default_a_text_gets_its_last_block_its_attention_and_its_neighbours(make):
    model = make("model")
    blocks = show(model, *table(TEXTS))
    taps = ["-tstates=@block.-1", "-tattention=@block.-1.attention", "-tvector=@embedding"]
    h.extract(*table(TEXTS), *taps, model=model)
    states = stored_rows("states")
    directions = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in states]

    def pale(rows):
        return 105 + component_colours(rows)[0] * 150 / 255

    joint = np.concatenate([colours(lines["components"]) for lines in blocks])
    np.testing.assert_allclose(joint, pale(np.concatenate(directions)), atol=0.9)
    for i, lines in enumerate(blocks):
        ids = [int(token.get("title").split(" ")[0]) for token in tokens(lines["components"])]
        assert ids == stored_rows("token_ids")[i].tolist()
        own = colours(lines["components"], "own")
        np.testing.assert_allclose(own, pale(directions[i]), atol=0.9)
        assert_heat(lines["strength"], np.linalg.norm(states[i], axis=1))
        assert_heat(lines["attention"], stored_rows("attention")[i].mean((0, 1)))
    assert_neighbours(blocks, np.load("out/vector.npy"))
    assert_neighbours(
        show(model, *table(TEXTS), taps[0]), np.stack([each.mean(0) for each in states])
    )


def test_added_tokens_are_spelled_and_what_the_model_missed_is_struck_through():
    model = text_models.make_bert("bert")
    texts = ["Cats  saw\x07 the dog.", "x" * 100_000]
    cut, long = show(model, *table(texts), "-t@embedding", "--prompt=query", "--max-tokens=7")
    assert [(token.tag, text_of(token)) for token in tokens(cut["plain"])] == [
        *[("bdi", "[CLS]"), ("bdi", "query"), ("bdi", ":")],
        *[("span", "Cat"), ("span", "s"), ("span", "saw"), ("bdi", "[SEP]")],
    ]
    assert [text_of(each) for each in cut["plain"].iter("s")] == ["U+0007 the dog."]
    assert "cut to 7 tokens" in text_of(cut["name"]) and "cut" not in text_of(long["name"])
    assert re.fullmatch("x{80}…x{160}", text_of(tokens(long["plain"])[3]))


def test_texts_stay_text_even_where_tokens_split_their_characters():
    texts = [
        '</span><script>alert("1")</script><!-- &amp; %s',
        "é😀 שלום",
        "a\u202eb\u2066c\u200f\0\x1b\x85\u2028\ufeff",
        "a\r\n\tb",
        "",
    ]
    shown = [*texts[:2], "aU+202EbU+2066cU+200FU+0000U+001BU+0085U+2028U+FEFF", r"a\r\n\tb", ""]
    blocks = show(text_models.make_gpt2("<b>"), *table(texts), "-t</table>=@block.0")
    for lines, text, expected in zip(blocks, texts, shown, strict=True):
        assert len(tokens(lines["components"])) == len(text.encode())
        assert text_of(lines["components"][1]) == text_of(lines["strength"][1]) == expected
    pieces = [text_of(token) for token in tokens(blocks[1]["components"])]
    assert pieces[:7] == ["é", "", "😀", "", "", "", " "]
    assert {text_of(a[1]) for a in blocks[4]["neighbours"].iter("a")} == set(shown[:4])
    page = Path("page.html").read_bytes().decode()
    assert "<script" not in page and "<!--" not in page
    assert {each for each in page if unicodedata.category(each) in ("Cc", "Cf", "Zl")} == {"\n"}


def test_a_page_may_have_no_token_and_skips_what_is_not_utf_8():
    model = text_models.make_gpt2("gpt2")
    [lines] = show(model, h.write("t.txt", b"\n\xff\n"))
    assert "0 tokens" in text_of(lines["name"]) and "neighbours" not in lines
    assert "UTF-8" in text_of(ElementTree.parse("page.html").find(".//li"))


def test_limits_and_mistakes_are_named_and_write_nothing():
    model = text_models.make_gpt2("gpt2", positions=9000)
    long = h.write("long.txt", b"x" * 9000)
    for arguments, message in [
        ([h.write("201.txt", b"a\n" * 201)], "at most 200 texts"),
        ([long], "feature values for 'long.txt/0', and the limit is 134,217,728"),
        ([long, *(f"-tt{i}=@block.0" for i in range(30))], "tokens, and the limit is 524,288"),
        ([h.write("bad.txt", b"a\xff\n")], "no text could be read"),
        ([long, "-t@block.0:flat"], "cannot show the tap"),
    ]:
        assert message in run(model, *arguments, status=1).stderr
    assert sorted(os.listdir()) == ["201.txt", "bad.txt", "gpt2", "long.txt"]
