"""ONNX files that are easy to misread. tools/references/onnx_cases.py writes them."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401

DATA = Path("tests/models/onnx/data").absolute()
VALUES = load_file(DATA / "case_values.safetensors")


def values_under(prefix):
    return {key.removeprefix(prefix): x for key, x in VALUES.items() if key.startswith(prefix)}


def arrays(inputs):
    for name, array in inputs.items():
        np.save(f"{name}.npy", array)
    return [f"{name}={name}.npy" for name in inputs]


def extract(case, *flags, model=None, **options):
    inputs = arrays(values_under(f"{case}/in/"))
    return h.extract(*inputs, *flags, model=model or DATA / f"case_{case}.onnx", **options)


def assert_all_taps_match(case, *flags):
    expected = {tap: x for tap, x in values_under(f"{case}/").items() if not tap.startswith("in/")}
    assert expected
    messages = extract(case, *(f"-tt{i}={tap}" for i, tap in enumerate(expected)), *flags)
    for i, (tap, value) in enumerate(expected.items()):
        np.testing.assert_allclose(np.load(f"out/t{i}.npy"), value, atol=1e-5, err_msg=tap)
    return messages


@pytest.mark.parametrize("case", ["inverted_mask", "pad_id", "lengths", "causal"])
def test_pools_leave_out_padding_however_the_model_is_told_of_it(case):
    assert_all_taps_match(case, "--roles=tokens")


def test_a_saved_extractor_still_knows_its_padding():
    source = DATA / "case_lengths.onnx"
    h.run([h.LAYERTAP, "export", source, "-ty", "-o", "saved.ltap"])
    extract("lengths", "-tmean=y:mean", "--roles=tokens", model="saved.ltap")
    np.testing.assert_allclose(np.load("out/mean.npy"), VALUES["lengths/y:mean"], atol=1e-5)


@pytest.mark.parametrize("pool", ["cls", "mean"])
def test_padding_is_not_taken_for_a_class_token(pool):
    flags = [f"-ty:{pool}", "--roles=tokens,cls"]
    assert "starts with padding" in extract("causal", *flags, status=1)
    extract("inverted_mask", *flags, out="padded_on_the_right")


def test_minilm_gives_each_padded_sentence_the_mean_that_it_has_alone():
    inputs = load_file(DATA / "minilm.safetensors")
    del inputs["last_hidden_state"]
    flags = ["-tmean=last_hidden_state:mean", "--roles=tokens"]
    h.extract(*arrays(inputs), *flags, model="Xenova/all-MiniLM-L6-v2")
    expected = VALUES["minilm/last_hidden_state:mean"]
    np.testing.assert_allclose(np.load("out/mean.npy"), expected, atol=1e-5)


@pytest.mark.parametrize("case", ["assigned", "indexed", "doubled"])
def test_rows_may_be_taken_apart_and_put_together_again(case):
    assert_all_taps_match(case)


@pytest.mark.parametrize("case", ["len_in_view", "len_beside_size", "len_in_zeros"])
def test_a_batch_that_the_exporter_fixed_behind_an_open_one_is_refused(case):
    assert "len(x)" in extract(case, "-ty", status=1)


def test_a_module_wins_its_name_and_the_tensor_gets_another():
    assert "'tensor:layer_norm', 'tensor:linear'" in assert_all_taps_match("names")


def test_calls_of_a_module_that_cannot_be_told_apart_are_refused():
    assert "calls apart" in extract("names", "-tswish", status=1)


@pytest.mark.parametrize("case", ["standard_resize", "pytorch_resize"])
def test_aligned_corners_with_fractional_scales_mean_what_the_files_writer_meant(case):
    assert_all_taps_match(case)
