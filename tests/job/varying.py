"""Inputs for the tiny models of any size, and their features by NumPy and Pillow."""

import random
import re

import numpy as np
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.reading import read_features

TEXT_MODEL = h.MODELS / "text.ltap"
WIDE_TEXT_MODEL = h.MODELS / "wide_text.ltap"
NATIVE_MODEL = h.MODELS / "native.ltap"
MAX_TOKENS = 24

LETTERS = np.sin(np.arange(1, 82)).reshape(27, 3).astype(np.float32)
LETTERS[25:, 0] = [70000, np.nan]


def make_texts(count, seed=0):
    """Of mixed lengths. Some are blank, and some are over the limit of tokens."""
    generator = random.Random(seed)
    return [
        "".join(generator.choices("abcdefghijklmnopqrstuvwx    ", k=generator.randrange(36)))
        for _ in range(count)
    ]


def write_texts(texts, path="texts.txt"):
    return h.write(path, "".join(text + "\n" for text in texts).encode())


def tokens_of(text):
    """The id, start and end of each: a letter of a plain word, or any other word."""
    tokens = []
    for word in re.finditer(r"\S+", text):
        if re.fullmatch("[a-z]+", word[0]):
            tokens += [(ord(text[i]) - 96, i, i + 1) for i in range(*word.span())]
        else:
            tokens.append((0, *word.span()))
    return np.array(tokens, np.int32).reshape(-1, 3)


def assert_rows_are_of_texts(texts, out="out", limit=MAX_TOKENS, atol=1e-5):
    features, items = read_features(out), h.items(out)
    assert {len(rows) for rows in features.values()} == {len(texts)} == {len(items)}
    for row, text in enumerate(texts):
        whole = tokens_of(text)
        ids, spans = whole[:limit, 0], whole[:limit, 1:]
        vectors = LETTERS[ids]
        expected = {
            "tokens": vectors,
            "sum": vectors.sum(0),
            "pairs": vectors[:, 1, None] - vectors[:, 1],
            "token_ids": ids,
            "token_spans": spans,
        }
        assert features.keys() == expected.keys()
        for name, values in expected.items():
            assert features[name][row].shape == values.shape, (name, row)
            np.testing.assert_allclose(features[name][row], values, atol=atol, err_msg=name)
        assert (items[row]["row"], items[row]["tokens"]) == (row, len(ids))
        assert items[row].get("cut", False) == (len(whole) > limit)


def make_photos(count, first=0):
    """Of many sizes, with even sides."""
    return [
        h.write(f"photos/{i:03}.png", encode(noise(4 + i % 7 * 2, 6 + i % 5 * 4, seed=i), "PNG"))
        for i in range(first, first + count)
    ]


def expected_map(image):
    pixels = h.normalised(image).reshape(3, image.height // 2, 2, image.width // 2, 2)
    return np.einsum("cyixj,ocij->oyx", pixels, np.sin(np.arange(48)).reshape(4, 3, 2, 2))


def assert_rows_are_of_photos(files, out="out"):
    features, items = read_features(out), h.items(out)
    assert list(map(len, features.values())) == [len(files)] * 2
    for row, file in enumerate(files):
        image = Image.open(file)
        expected = expected_map(image)
        assert features["map"][row].shape == expected.shape
        np.testing.assert_allclose(features["map"][row], expected, atol=1e-4)
        np.testing.assert_allclose(features["pooled"][row], expected.mean((1, 2)), atol=1e-4)
        assert items[row]["input_size"] == [image.height, image.width]
