"""Arrays on simulated GPUs, in and out through DLPack."""

import pickle

import layertap
import numpy as np
import pytest
from layertap import _inputs, _texts

from tests.job import harness as h
from tests.python import text_models
from tests.python.simulated_dlpack import Consumer, OldProducer, Producer, download, is_allocated
from tests.python.support import PHOTOS, TAPS, VIT

DOUBLE = h.MODELS / "double.ltap"
X = np.arange(11 * 60, dtype=np.float32).reshape(11, 3, 4, 5)


@pytest.fixture(scope="module")
def to_host():
    return layertap.Extractor(DOUBLE, devices="cuda")


@pytest.fixture(scope="module")
def to_gpu():
    return layertap.Extractor(DOUBLE, devices="cuda", output_device="cuda:1")


@pytest.mark.parametrize("gpu", [0, 1])
@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_a_call_waits_for_its_input_and_gives_it_back_afterwards(to_host, kind, gpu):
    given = kind(X, gpu)
    np.testing.assert_array_equal(to_host(given)["y"], 2 * X)
    assert (len(given.exports), given.borrowers) == (1, 0)


def test_only_the_producer_s_wait_orders_the_streams(to_host):
    """Without it the input is read too early, so the test above can fail."""
    assert not to_host(Producer(X, keeps_order=False))["y"].any()


@pytest.mark.parametrize("versioned", [True, False])
def test_an_output_is_finished_and_on_the_gpu_that_was_asked_for(to_gpu, versioned):
    y = to_gpu(Producer(X))["y"]
    assert (y.device, y.dtype, y.shape) == ("cuda:1", "f32", X.shape)
    for _ in range(2):
        np.testing.assert_array_equal(download(y, versioned=versioned), 2 * X, strict=True)


@pytest.mark.parametrize("consumer_is_last", [True, False])
def test_memory_lasts_until_the_consumer_s_queued_work_is_done(consumer_is_last):
    extractor = layertap.Extractor(DOUBLE, devices="cuda", output_device="cuda:1")
    y = extractor(X)["y"]
    del extractor
    consumer = Consumer(y)
    if not consumer_is_last:
        consumer.let_go()
        assert is_allocated(consumer.address)
    del y
    if consumer_is_last:
        assert is_allocated(consumer.address) and np.isnan(consumer.host).all()
        consumer.let_go()
    assert not is_allocated(consumer.address)
    np.testing.assert_array_equal(consumer.wait(), 2 * X)


def test_a_capsule_that_nobody_takes_frees_its_memory(to_gpu):
    y = to_gpu(X)["y"]
    consumer, capsule = Consumer(y), y.__dlpack__(stream=-1)
    consumer.let_go()
    del y
    assert is_allocated(consumer.address)
    del capsule
    assert not is_allocated(consumer.address)


def test_one_extractor_feeds_another(to_gpu, to_host):
    np.testing.assert_array_equal(to_host(to_gpu(to_gpu(X)["y"])["y"])["y"], 8 * X)
    assert download(to_gpu(X[:0])["y"]).shape == (0, 3, 4, 5)


def test_inputs_may_be_in_several_places():
    extractor = layertap.Extractor(h.MODELS / "pair.ltap", "y", devices="cuda:0")
    x, ids = np.ones((2, 3), np.float32), np.arange(6).reshape(2, 3)
    for given in [{"x": x, "ids": Producer(ids)}, {"x": Producer(x, 1), "ids": Producer(ids)}]:
        np.testing.assert_array_equal(extractor(given)["y"], x + ids)


@pytest.mark.parametrize("group_bytes", [1, 1 << 28])
def test_the_features_of_pictures_are_gathered_on_the_gpu(monkeypatch, group_bytes):
    monkeypatch.setattr(_inputs, "_GROUP_BYTES", group_bytes)
    images = [file.read_bytes() for file in h.make_photos(19)]
    expected = layertap.Extractor(h.IMAGE_MODEL, devices="cpu")(images)
    extractor = layertap.Extractor(h.IMAGE_MODEL, devices="cuda", output_device="cuda:0")
    features = extractor(iter([*images[:5], b"junk", *images[5:]]), on_error="skip")
    assert list(features.skipped) == [5] and len(features.kept) == 19
    for name, rows in expected.items():
        np.testing.assert_allclose(download(features[name]), rows, atol=1e-4)
    assert extractor([])["pooled"].shape == (0, 4)


def test_an_update_reaches_both_gpus():
    extractor = layertap.Extractor(VIT, devices="cuda", batch_size=1)
    extractor.update({"norm.weight": np.zeros(16), "norm.bias": np.arange(16.0)})
    assert (extractor(PHOTOS * 2)["@embedding"] == np.arange(16)).all()


def test_tf32_is_close_to_the_cpu():
    extractor = layertap.Extractor(VIT, TAPS, devices="cuda:0", precision="tf32")
    assert extractor.precision == "tf32"
    expected = layertap.Extractor(VIT, TAPS, devices="cpu")(PHOTOS)["last"]
    assert np.linalg.norm(extractor(PHOTOS)["last"] - expected) < 1e-2 * np.linalg.norm(expected)


def test_what_cannot_be_shared_is_refused(to_host, to_gpu):
    pictures = Producer(np.zeros((1, 8, 8, 3), np.uint8))
    for extractor, given, message in [
        (to_host, Producer(X, strides=(60, 1, 15, 3)), "make it contiguous"),
        (to_host, Producer(X.astype(np.float64)), r"must be f32\[batch, 3, 4, 5\], but is f64"),
        (layertap.Extractor(DOUBLE, devices="cpu"), Producer(X), "move it to the host"),
        (layertap.Extractor(h.IMAGE_MODEL, devices="cuda"), pictures, "preprocessed on the host"),
    ]:
        with pytest.raises(ValueError, match=message):
            extractor(given)
    with pytest.raises(ValueError, match="must be one of the devices in use"):
        layertap.Extractor(DOUBLE, devices="cuda:0", output_device="cuda:1")
    y = to_gpu(X)["y"]
    for use in [np.asarray, pickle.dumps]:
        with pytest.raises(TypeError, match="are on cuda:1"):
            use(y)
    for options in [{"copy": True}, {"dl_device": (1, 0)}]:
        with pytest.raises(BufferError, match="take it there"):
            y.__dlpack__(**options)


def test_the_rows_of_texts_stay_on_the_gpu_and_their_ids_on_the_host(monkeypatch):
    model, texts = layertap.load(text_models.make_bert("bert")), ["the cat", "", "the dog saw."]
    taps = {"states": "@block.1", "mean": "@embedding"}
    expected = layertap.Extractor(model, taps, devices="cpu")(texts)
    monkeypatch.setattr(_texts, "_GROUP_BYTES", 4)
    rows = layertap.Extractor(model, taps, devices="cuda", output_device="cuda:1")(texts)
    np.testing.assert_allclose(download(rows["mean"]), expected["mean"], atol=1e-4)
    for row, wanted in zip(rows["states"], expected["states"], strict=True):
        assert (row.device, row.shape) == ("cuda:1", wanted.shape)
        np.testing.assert_allclose(download(row), wanted, atol=1e-4)
    assert rows["token_ids"][0].tolist() == text_models.ids_of("the", "cat")


def test_a_text_without_tokens_has_zeros_on_the_gpu():
    model, taps = layertap.load(text_models.make_gpt2("gpt2")), ["@embedding", "@block.0"]
    rows = layertap.Extractor(model, taps, devices="cuda", output_device="cuda:1")(["a", "", "b"])
    assert download(rows["@embedding"]).any(axis=1).tolist() == [True, False, True]
    assert [row.shape[0] for row in rows["@block.0"]] == [1, 0, 1]
