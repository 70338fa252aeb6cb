import json
import subprocess

MODEL = "tests/graph/data/version1.ltap"


def bench(*flags):
    command = ["cli/layertap", "bench", MODEL, "--devices=cpu:0", "--seconds=0.05", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_json_has_the_rate_and_each_kernel():
    report = json.loads(bench("--json", "--profile", "--batch-size=3").stdout)
    assert 0 < report["slowest"] <= report["images_per_second"] <= report["fastest"]
    assert (report["batch_size"], report["devices"], report["precision"]) == (3, "cpu:0", "f32")
    assert any(kernel["kernel"].startswith("attention") for kernel in report["kernels"])
    seconds = [kernel["seconds"] for kernel in report["kernels"]]
    assert seconds == sorted(seconds, reverse=True)


def test_text_names_the_batch_and_the_devices():
    assert "batch 16, f32 on cpu:0" in bench().stdout


def test_a_bad_duration_is_bad_usage():
    assert bench("--seconds=-1").returncode == 2
