"""The manual's snippets and the worked examples, on published models where those are small."""

import itertools
import runpy
import shlex
import sys
from pathlib import Path

import layertap
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageOps

from tests.job import harness as h
from tests.python import text_models
from tests.python.support import ROOT, copy_photos, snippets


def run_snippets(page):
    # ray_test.py runs the one that starts Ray.
    texts = [text for text in snippets(page) if "import ray" not in text]
    # tests/pytorch runs a page from where it needs PyTorch.
    texts = list(itertools.takewhile(lambda text: "import torch" not in text, texts))
    assert len(texts) > 1
    names = {}
    for text in texts:
        exec(text, names)


def run_usage(example):
    """Runs the commands in the example's docstring, and returns the last one's table."""
    docstring = (ROOT / "examples" / example).read_text().split('"""')[1]
    for line in docstring.splitlines():
        if not line.startswith("    "):
            continue
        program, *words = shlex.split(line)
        words = [str(path) for word in words for path in sorted(Path().glob(word)) or [word]]
        if program == "python":
            output = h.run([sys.executable, ROOT / words[0], *words[1:]]).stdout
        else:
            h.run([h.LAYERTAP, *words])
    return [line.split("\t") for line in output.splitlines()]


def test_the_python_page():
    copy_photos()
    h.run([h.LAYERTAP, "extract", "facebook/dinov2-small", "photos", "-o", "features"])
    run_snippets("python.md")


def test_the_page_for_pytorch_users():
    copy_photos()
    # timm's checkpoint has torchvision's keys, and its format is told by its content.
    h.run([h.LAYERTAP, "nodes", "timm/resnet50.a1_in1k"])
    weights = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors", local_files_only=True)
    Path("resnet50.pth").symlink_to(weights)
    run_snippets("data-parallel.md")


def test_image_search_finds_the_original_of_a_mirrored_grey_crop():
    copy_photos()
    ImageOps.mirror(ImageOps.crop(Image.open("photos/cat.png"), 30)).convert("L").save("query.jpg")
    hits = run_usage("image_search.py")
    assert [query for query, _, _ in hits] == ["query.jpg"] * 3
    assert hits[0][2] == "photos/cat.png"
    assert 1 > float(hits[0][1]) > 0.7 > float(hits[1][1]) >= float(hits[2][1])


def test_text_search_ranks_the_photos_by_both_towers():
    files = copy_photos()
    # A folder wins over the hub id of the same spelling.
    model = text_models.make_clip("google/siglip-base-patch16-224")
    hits = run_usage("text_search.py")
    photos = layertap.Extractor(model)(files)["@embedding"]
    for query in ["a cat", "a cup of coffee"]:
        ids = np.array([[256, *query.encode(), 257]])
        [text] = layertap.Extractor(model, tower="text")(ids)["@embedding"]
        cosines = photos @ text / np.linalg.norm(photos, axis=1) / np.linalg.norm(text)
        best = np.argsort(-cosines)[:3]
        own = [hit for hit in hits if hit[0] == query]
        assert [path for _, _, path in own] == [str(files[row]) for row in best]
        assert [float(cosine) for _, cosine, _ in own] == pytest.approx(cosines[best], abs=6e-4)


def test_the_probe_reads_a_label_where_it_is_and_cannot_guess_it_from_words():
    example = runpy.run_path(ROOT / "examples/probe_layers.py")
    training, labels = example["make_sentences"](*example["TRAINING_WORDS"])
    test, expected = example["make_sentences"](*example["TEST_WORDS"])
    by_sentence = dict(zip(training, labels, strict=True))
    assert by_sentence["The farmer was chased by the dog."]
    assert not by_sentence["The farmer chased the dog."]
    words = [set(" ".join(each).replace(".", "").split()) for each in (training, test)]
    assert words[0] & words[1] == {"The", "the", "was", "by"}

    def accuracy(signal):
        random = np.random.default_rng(0)
        rows = [
            1000 * (random.normal(size=(len(each), 20)) + signal * each[:, None]) + 5000
            for each in (labels, expected)
        ]
        return np.mean(example["probe"](rows[0], labels, rows[1]) == expected)

    assert accuracy(2) == 1 and 0.35 < accuracy(0) < 0.65

    model = text_models.make_gpt2("HuggingFaceTB/SmolLM2-135M-Instruct")
    lines = run_usage("probe_layers.py")
    assert len(lines) == 2
    for block, (name, shown, _) in enumerate(lines):
        tokens = layertap.Extractor(model, {"x": f"@block.{block}"})
        rows = [np.stack([each[-1] for each in tokens(texts)["x"]]) for texts in (training, test)]
        own = np.mean(example["probe"](rows[0], labels, rows[1]) == expected)
        assert f"@block.{block}" in name and float(shown) == pytest.approx(own, abs=0.015)


def fabric(seed):
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:200, :300] + random.uniform(0, 30, (2, 1, 1))
    weave = 120 + 40 * np.sin(x / 2.5) * np.sin(y / 2.5) + random.normal(0, 5, x.shape)
    return Image.fromarray(weave.astype(np.uint8))


def test_anomaly_detection_finds_a_small_scratch_where_it_is():
    for folder in ["good", "parts"]:
        Path(folder).mkdir()
    for seed in range(6):
        fabric(seed).save(f"good/{seed}.png")
    places = {"parts/0.png": (0.2, 0.7), "parts/1.png": (0.9, 0.15)}
    for i in range(4):
        part, path = fabric(10 + i), f"parts/{i}.png"
        if path in places:
            x, y = np.multiply(places[path], part.size)
            ImageDraw.Draw(part).line((x - 8, y - 5, x + 8, y + 5), fill=30, width=2)
        part.save(path)
    rows = {path: list(map(float, rest)) for path, *rest in run_usage("anomaly_detection.py")}
    for path, place in places.items():
        assert rows[path][0] > 1.5 * max(rows["parts/2.png"][0], rows["parts/3.png"][0])
        assert rows[path][1:] == pytest.approx(place, abs=0.06)
