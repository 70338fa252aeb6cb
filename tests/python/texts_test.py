"""Models of texts: in an extractor, in a job, for Ray and on a page."""

import io
import json
import pickle
from pathlib import Path

import layertap
import numpy as np
import pandas
import pyarrow
import pytest
from layertap import _texts
from safetensors.numpy import load_file

from tests.job import harness as h
from tests.python import text_models
from tests.python.support import PHOTOS, VIT, assert_same_bytes
from tests.python.text_models import BERT_LIMIT, WIDTH, ids_of

TAPS = {"states": "@block.1", "mean": "@embedding"}
TEXTS = ["The cat saw the dog.", "", "Cats", "dog " * 30]
IDS = [
    ids_of("the", "cat", "saw", "the", "dog", "."),
    ids_of(),
    ids_of("cat", "##s"),
    ids_of(*["dog"] * (BERT_LIMIT - 2)),
]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return text_models.make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def model(bert):
    return layertap.load(bert)


@pytest.fixture(scope="module")
def pooled(model):
    return layertap.Extractor(model, {"mean": "@embedding"})


def lists(rows):
    return [row.tolist() for row in rows]


def assert_same_rows(actual, expected):
    assert list(actual) == list(expected)
    for name, rows in expected.items():
        assert lists(actual[name]) == lists(rows), name


def padded(rows, padding):
    return np.array([row + [padding] * (BERT_LIMIT - len(row)) for row in rows])


def test_each_token_comes_with_its_id_its_place_and_its_features(bert, model):
    features = layertap.Extractor(model, TAPS | {"words": "embeddings.word_embeddings"})(TEXTS)
    assert list(features) == ["states", "mean", "words", "token_ids", "token_spans"]
    assert lists(features["token_ids"]) == IDS
    assert features["token_spans"][2].tolist() == [[0, 0], [0, 3], [3, 4], [0, 0]]
    table = load_file(bert / "model.safetensors")["embeddings.word_embeddings.weight"]
    assert lists(features["words"]) == [table[ids].tolist() for ids in IDS]
    means = [states.mean(axis=0) for states in features["states"]]
    np.testing.assert_allclose(features["mean"], means, atol=1e-5)
    assert (features.tokens, features.cut) == (list(map(len, IDS)), [3])


def test_places_index_a_string_and_a_text_may_have_no_token():
    extractor = layertap.Extractor(text_models.make_gpt2("gpt2"), TAPS)
    features = extractor(["é😀\0", ""])
    assert lists(features["token_ids"]) == [list("é😀\0".encode()), []]
    pieces = ["é😀\0"[start:end] for start, end in features["token_spans"][0]]
    assert pieces == ["é"] * 2 + ["😀"] * 4 + ["\0"]
    assert features["states"][1].shape == (0, WIDTH) and not features["mean"][1].any()
    none = extractor([])
    assert (none["states"], none["mean"].shape, none.cut) == ([], (0, WIDTH), [])


@pytest.mark.parametrize(
    "column",
    [
        ("the cat", None, "dog"),
        iter(["the cat", float("nan"), "dog"]),
        [b"the cat", np.float32("nan"), np.str_("dog")],
        np.array(["the cat", "", "dog"]),
        np.array(["the cat", "", "dog"], np.dtypes.StringDType()),
        np.array(["the cat", None, "dog"], object),
        pandas.Series(["the cat", None, "dog"], index=[9, 8, 7]),
        pandas.Series(["the cat", None, "dog"], dtype="string"),
        pandas.Series(["the cat", None, "dog"], dtype="category"),
        pyarrow.array(["the cat", None, "dog"]),
        pyarrow.chunked_array([["the cat"], [None, "dog"]], pyarrow.large_string()),
    ],
)
def test_any_column_of_texts_gives_a_row_for_each(pooled, column):
    assert_same_bytes(pooled(column), pooled(["the cat", "", "dog"]))


def test_a_string_is_one_text_even_if_a_file_has_that_name(model, pooled):
    Path("cat").write_text("dog")
    for text in ["cat", np.array("cat")]:
        assert lists(layertap.Extractor(model, TAPS)(text)["token_ids"]) == [ids_of("cat")]
    assert_same_bytes(pooled(np.full(2, np.nan)), pooled(["", ""]))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (Path("texts.txt"), "layertap.extract reads files"),
        (io.StringIO("cat\n"), "line breaks"),
        (["cat", 1.5], "text 1 takes a string or None, not float"),
        ([[2, 6, 3]], "ids go in one array"),
        (pandas.DataFrame({"text": ["cat"]}), "one column"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_text_is_refused(pooled, batch, message):
    with pytest.raises(TypeError, match=message):
        pooled(batch)


@pytest.mark.parametrize("group_bytes", [4, 1 << 20])
def test_a_skipped_text_shifts_no_position(model, monkeypatch, group_bytes):
    extractor = layertap.Extractor(model, TAPS)
    expected = extractor(TEXTS)
    monkeypatch.setattr(_texts, "_GROUP_BYTES", group_bytes)
    texts = [TEXTS[0], "\udcc3\udca9", *TEXTS[1:3], b"\xff", TEXTS[3]]
    with pytest.raises(ValueError, match="text 1: .*UTF-8"):
        extractor(texts)
    features = extractor(iter(texts), on_error="skip")
    assert (features.kept, list(features.skipped), features.cut) == ([0, 2, 3, 5], [1, 4], [5])
    assert_same_rows(features, expected)


def test_ready_ids_are_padded_with_minus_one_or_come_with_a_mask(pooled):
    expected = pooled(TEXTS)["mean"]
    mask = (padded(IDS, -1) >= 0).astype(np.int64)
    tokenized = {"input_ids": padded(IDS, 0), "attention_mask": mask, "token_type_ids": 0 * mask}
    for batch in [padded(IDS, -1), tokenized]:
        np.testing.assert_allclose(pooled(batch)["mean"], expected, atol=1e-5)
    for change, message in [
        ({"attention_mask": mask[:, ::-1]}, "pad on the right"),
        ({"attention_mask": mask[:1]}, r"unlike \[4, 24\] and \[1, 24\]"),
        ({"token_type_ids": mask}, "no pairs"),
    ]:
        with pytest.raises(ValueError, match=message):
            pooled(tokenized | change)


def test_a_limit_and_a_prompt_are_chosen_at_the_load(bert, model, caplog):
    assert (model.max_tokens, model.prompts) == (BERT_LIMIT, {"query": "query: "})
    extractor = layertap.Extractor(bert, TAPS, max_tokens=6, prompt="query")
    for _ in range(2):
        features = extractor(["cat", "the cat saw"])
    expected = [ids_of("query", ":", "cat"), ids_of("query", ":", "the", "cat")]
    assert (lists(features["token_ids"]), features.cut) == (expected, [1])
    assert caplog.text.count("texts cut to 6 tokens: 1") == 1
    with pytest.raises(TypeError, match=r"give max_tokens= to load\(\)"):
        layertap.Extractor(model, max_tokens=6)
    for options, message in [({"prompt": "qeury"}, "'query'"), ({"max_tokens": 41}, "max_tokens=")]:
        with pytest.raises(ValueError, match=message):
            layertap.load(bert, **options)
    with pytest.raises(ValueError, match="max_tokens="):
        layertap.load(VIT, max_tokens=6)
    with pytest.raises(ValueError, match="fit="):
        layertap.Extractor(model, fit="pad")


def test_a_model_tells_which_axes_vary(model):
    narrowed = layertap.Extractor(model, TAPS).model
    assert repr(narrowed) == (
        "<layertap.Model from texts of up to 24 tokens as 'input_ids' i32[batch, *] to "
        "'states' f32[batch, *, 8], 'mean' f32[batch, 8]>"
    )
    assert (layertap.load(VIT).max_tokens, layertap.load(VIT).prompts) == (None, {})


def test_the_tokenizer_survives_a_pickle_a_file_and_new_weights(bert):
    extractor = layertap.Extractor(bert, TAPS, prompt="query", max_tokens=9)
    expected = extractor(TEXTS)
    extractor.save("saved.ltap")
    for copy in [pickle.loads(pickle.dumps(extractor)), layertap.Extractor("saved.ltap")]:
        assert_same_rows(copy(TEXTS), expected)
    assert pickle.loads(pickle.dumps(expected)).cut == [0, 3]
    norm = "encoder.layer.1.output.LayerNorm"
    extractor.update({f"{norm}.weight": np.zeros(WIDTH), f"{norm}.bias": np.ones(WIDTH)})
    assert all((states == 1).all() for states in extractor(TEXTS)["states"])


def test_ray_keeps_the_texts_and_gets_an_array_for_each_row(model, caplog):
    call = layertap.RayExtractor(model, TAPS, column="text", on_error="skip")
    rows = call({"text": np.array([None, "\ud800", *TEXTS], object), "id": np.arange(6)})
    assert rows.pop("text").tolist() == [None, *TEXTS]
    assert rows.pop("id").tolist() == [0, 2, 3, 4, 5] and "skipped" in caplog.text
    assert rows.pop("text_cut").tolist() == [False] * 4 + [True]
    assert_same_rows(rows, call.extractor(["", *TEXTS]))
    alike = call({"text": np.array(["cat", "dog"])})["states"]
    assert (alike.dtype, alike.shape) == (object, (2,))


@pytest.mark.parametrize("kind", ["list", "series", "frame", "name", "paths"])
def test_a_job_takes_texts_from_python_and_from_files(model, kind, caplog):
    texts = [TEXTS[0], None, *TEXTS[2:]]
    Path("all.txt").write_text("\n".join(TEXTS) + "\n")
    for name, part in [("a.jsonl", texts[:1]), ("b.jsonl", texts[1:])]:
        Path(name).write_text("".join(json.dumps({"body": text}) + "\n" for text in part))
    inputs, column = {
        "list": (texts, None),
        "series": (pandas.Series(texts), None),
        "frame": (pandas.DataFrame({"body": texts, "label": list("abcd")}), "body"),
        "name": ("all.txt", None),
        "paths": ([Path("a.jsonl"), Path("b.jsonl")], "body"),
    }[kind]
    result = layertap.extract(model, inputs, TAPS, output="out", column=column)
    assert "texts cut to the limit of tokens: 1" in caplog.text and result.cut == [3]
    assert_same_rows(result, layertap.Extractor(model, TAPS)(TEXTS))
    frame = result.to_pandas()
    assert frame["tokens"].tolist() == list(map(len, IDS))
    assert frame["cut"].tolist() == [False, False, False, True]
    assert kind != "frame" or frame["label"].tolist() == list("abcd")


def test_a_list_keeps_every_character_and_a_longer_one_computes_only_its_new_texts(caplog):
    caplog.set_level("INFO")
    model = layertap.load(text_models.make_gpt2("gpt2"))
    texts = ['"NaN"\n\r\\', "\ufeff\0\x1a\u2028é", " ", "", "x.npy"]
    layertap.extract(model, texts, TAPS, output="out")
    result = layertap.extract(model, [*texts, "new"], TAPS, output="out")
    assert [bytes(ids.tolist()).decode() for ids in result["token_ids"]] == [*texts, "new"]
    assert "rows computed: 1," in caplog.text


def test_a_job_never_takes_names_of_files_for_texts_or_a_text_for_a_name(model):
    Path("a.txt").write_text("cat\n")
    for inputs, options, error, message in [
        (["a.txt"], {}, ValueError, "pathlib.Path"),
        (["cat"], {"column": "text"}, ValueError, "pathlib.Path"),
        ("the cat", {}, FileNotFoundError, "put it in a list"),
        (["cat", Path("a.txt")], {}, TypeError, "text 1 takes a string"),
        (["cat", "a\ud800"], {}, ValueError, "text 1 is not UTF-8 at byte 1"),
        (io.StringIO("cat\n"), {}, TypeError, "not StringIO"),
        ([PHOTOS[0]], {}, ValueError, PHOTOS[0].name),
    ]:
        with pytest.raises(error, match=message):
            layertap.extract(model, inputs, output="out", **options)
    assert not Path("out/manifest.json").exists()


def test_a_job_in_int8_is_checked_against_f32(model):
    with pytest.raises(ValueError, match="min_cosine="):
        layertap.extract(model, TEXTS, output="out", precision="int8", min_cosine=1.5)
    rows = layertap.extract(model, TEXTS, output="out", precision="int8", devices="cpu")
    expected = layertap.Extractor(model)(TEXTS)["@embedding"]
    np.testing.assert_allclose(rows["@embedding"], expected, atol=0.1)


def test_a_dry_run_prices_the_tokens(model):
    forecast = layertap.extract(model, TEXTS, TAPS, output="out", dry_run=True)
    assert forecast.taps["states"] == layertap.Port("f32", (4, "*", WIDTH))
    assert forecast.output_bytes >= 4 * WIDTH * sum(map(len, IDS))


def test_a_page_of_texts_is_the_one_that_the_command_writes(bert):
    Path("texts.txt").write_text("\n".join(TEXTS))
    h.run([h.LAYERTAP, "view", bert, "texts.txt", "--max-tokens=9", "-o", "page.html"])
    page = layertap.view(bert, "texts.txt", max_tokens=9).html
    assert page == Path("page.html").read_text() and "cut to 9 tokens" in page
    assert layertap.view(bert, TEXTS, max_tokens=9).html == page.replace("texts.txt/", "list/")
