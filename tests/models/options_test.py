"""Options, processors and side files. tools/references/options.py wrote the values."""

import hashlib
import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.models.support import DATA, TINY, array, assert_close, copy_of, features, photo, refusal

CASES = json.loads((DATA / "options.json").read_text())
PROCESSOR = "preprocessor_config.json"
PLAIN = ["--mean=0", "--std=1", "--interpolation=bilinear", "--fit=stretch"]


def cases(kind):
    chosen = [case for case in CASES if kind in case]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: f"{case['model']} {case[kind]}")


@cases("options")
def test_a_model_arg_gives_what_the_library_does(case):
    # Python's own spelling of a value is understood too.
    stated = [f"--model-arg={name}={value}" for name, value in case["options"].items()]
    size = "--image-size={}x{}".format(*case["shape"][2:])
    values = features(TINY / case["model"], array(case["shape"]), size, *stated)
    assert_close(values, case["embedding"])


@cases("files")
def test_a_photo_becomes_what_the_library_makes_of_it(case):
    pixels = features(copy_of(case["model"], case["files"]), photo(), tap="images")[0]
    assert list(pixels.shape) == case["shape"]
    assert_close(pixels.ravel()[:: pixels.size // 47], case["pixels"])


def test_a_model_arg_reaches_the_image_tower_of_a_whole_clip():
    config = json.loads((TINY / "hf_clip/config.json").read_text())
    tower = config["vision_config"] | {"hidden_act": "relu"}
    expected = features(copy_of("hf_clip", {"config.json": {"vision_config": tower}}), array())
    assert not np.allclose(features(TINY / "hf_clip", array()), expected, atol=1e-2)
    for name in ("hidden_act", "vision_config.hidden_act"):
        assert_close(features(TINY / "hf_clip", array(), f"--model-arg={name}=relu"), expected)
    causal = {"config.json": {"vision_config": tower | {"is_causal": True}}}
    assert "is_causal" in refusal(copy_of("hf_clip", causal), array())


@pytest.mark.parametrize(
    ("model", "argument", "message"),
    [
        (TINY / "timm_vit", "num_head=4", "nearest names are 'num_heads'"),
        (TINY / "timm_vit", "act_layer=prelu", "these are: relu, "),
        (TINY / "timm_vit", "num_heads=many", "must be a whole number"),
        (TINY / "hf_deit", "hiden_act=relu", "nearest names are 'hidden_act'"),
        (TINY / "hf_deit", "is_causal=true", "'is_causal' = true is not implemented"),
        (h.IMAGE_MODEL, "depth=1", "a saved model takes no --model-arg"),
    ],
)
def test_a_model_arg_is_never_ignored(model, argument, message):
    assert message in refusal(model, array(), f"--model-arg={argument}")


@pytest.mark.parametrize(
    ("members", "flags"),
    [
        ({"do_resize": None}, ["--fit=stretch"]),
        ({"size": {"longest_edge": 40}}, ["--fit=stretch"]),
        ({"do_pad": True, "pad_size": 64}, ["--fit=stretch"]),
        ({"resample": None}, ["--interpolation=bicubic"]),
        ({"image_std": 0}, ["--mean=0.5", "--std=0.5"]),
        ({"image_mean": [1, 2, 3, 4]}, ["--mean=0.5", "--std=0.5"]),
    ],
)
def test_a_processor_that_cannot_be_followed_blocks_only_photos_that_need_it(members, flags):
    stretch = {"do_center_crop": False, "size": 32}
    sound = copy_of("hf_deit", {PROCESSOR: stretch})
    folder = copy_of("hf_deit", {PROCESSOR: stretch | members})
    np.testing.assert_array_equal(features(folder, array()), features(sound, array()))
    message = refusal(folder, photo())
    assert any(key in message for key in members) and flags[0].split("=")[0] in message
    for replacement in (flags, [f"--preprocess-like={sound}"]):
        np.testing.assert_array_equal(
            features(folder, photo(), *replacement), features(sound, photo())
        )


@pytest.mark.parametrize("text", ['{"image_processor_type": "BeitImageProcessor"}', "{cut"])
def test_flags_replace_a_processor_that_cannot_be_read(text):
    folder = copy_of("hf_deit")
    (folder / PROCESSOR).write_text(text)
    assert PROCESSOR in refusal(folder, photo(), *PLAIN[1:])
    expected = h.normalised(Image.open(photo()).resize((32, 32), Image.Resampling.BILINEAR), 0, 1)
    assert_close(features(folder, photo(), *PLAIN, tap="images"), expected)


def test_an_adapter_is_refused_wherever_it_would_change_the_weights():
    folder = copy_of("hf_deit", {"adapter_config.json": {"peft_type": "LORA"}})
    h.write(folder / "model.onnx", b"")
    assert "merge_and_unload" in refusal(folder, array())
    assert "adapter" in refusal(TINY / "hf_deit", array(), f"--weights={folder}")
    base = features(folder, array(), f"--weights={folder}/model.safetensors")
    np.testing.assert_array_equal(base, features(TINY / "hf_deit", array()))
    (folder / "config.json").unlink()
    assert "adapter" in refusal(folder, array())


def test_transformers_weights_names_the_file_to_take():
    folder = copy_of("hf_deit", {"config.json": {"transformers_weights": "other.safetensors"}})
    assert "which its transformers_weights names" in refusal(folder, array())
    (folder / "model.safetensors").rename(folder / "other.safetensors")
    shutil.copyfile(TINY / "hf_deit_distilled/model.safetensors", folder / "model.safetensors")
    expected = features(TINY / "hf_deit", array(), tap="@logits")
    np.testing.assert_array_equal(features(folder, array(), tap="@logits"), expected)
    outside = {"transformers_weights": f"../{folder.name}/other.safetensors"}
    assert "in the model's folder" in refusal(copy_of("hf_deit", {"config.json": outside}), array())


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the folder FOLDER as the model owner/FOLDER."""

    def do_HEAD(self):
        _, _, folder, _, _, name = self.path.split("/", 5)
        body = Path(folder, name).read_bytes() if Path(folder, name).exists() else b""
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        if not body:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", "cache")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    server.shutdown()


def test_side_files_count_on_the_hub_too_and_again_from_the_cache(hub, monkeypatch):
    adapted = copy_of("hf_deit", {"adapter_config.json": {"peft_type": "LORA"}})
    assert "adapter" in refusal(f"owner/{adapted.name}", array())
    case = next(case for case in CASES if "image_mean" in str(case.get("files")))
    nested = copy_of(case["model"], case["files"])
    renamed = copy_of("timm_vit")
    config = json.loads((renamed / "config.json").read_text())
    config["pretrained_cfg"]["hf_hub_filename"] = "best.bin"
    (renamed / "config.json").write_text(json.dumps(config))
    (renamed / "model.safetensors").rename(renamed / "best.safetensors")
    for offline in "01":
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        pixels = features(f"owner/{nested.name}", photo(), tap="images")
        assert_close(pixels.ravel()[:: pixels.size // 47], case["pixels"])
        values = features(f"owner/{renamed.name}", array())
        np.testing.assert_array_equal(values, features(TINY / "timm_vit", array()))


def test_nodes_and_draw_need_no_weights():
    listing = h.run([h.LAYERTAP, "nodes", "timm:resnet50", "--model-arg=output_stride=8", "layer4"])
    assert "[batch, 2048, 28, 28]" in listing.stdout
    dilated = "--model-arg=replace_stride_with_dilation=[False, False, True]"
    listing = h.run([h.LAYERTAP, "nodes", "torchvision:resnet50", dilated, "layer4"])
    assert "[batch, 2048, 14, 14]" in listing.stdout
    h.run([h.LAYERTAP, "draw", "timm:vit_giant_patch14_dinov2", "-o", "giant.dot"])
    folder = copy_of("hf_deit")
    (folder / "model.safetensors").unlink()
    listings = [h.run([h.LAYERTAP, "nodes", each]).stdout for each in (folder, TINY / "hf_deit")]
    assert listings[0] == listings[1]
    assert "has no model.safetensors" in refusal(folder, array())


def test_who_loads_an_onnx_file_is_not_told_to_export_one():
    onnx = h.write("m.onnx", b"")
    unknown = copy_of("hf_deit", {PROCESSOR: {"image_processor_type": "BeitImageProcessor"}})
    for like in ("timm:swin_tiny_patch4_window7_224", unknown):
        message = refusal(onnx, photo(), f"--preprocess-like={like}")
        assert "--mean" in message and "torch.onnx.export" not in message
    folder = copy_of("hf_deit", {"config.json": {"model_type": "swin"}})
    h.write(folder / "model.onnx", b"")
    assert "an ONNX model takes no --model-arg" in refusal(folder, array(), "--model-arg=depth=1")


def test_a_cache_that_lacks_a_side_file_is_not_trusted(hub):
    adapted = copy_of("hf_deit")
    features(f"owner/{adapted.name}", array())
    shutil.rmtree(next(Path("cache").rglob(".no_exist")))
    (adapted / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "adapter" in refusal(f"owner/{adapted.name}", array())


def test_a_commit_that_lacks_its_weights_or_a_sound_processor_is_not_pinned(hub):
    broken, late = copy_of("hf_deit"), copy_of("hf_deit")
    (broken / PROCESSOR).write_text("{cut")
    (late / "model.safetensors").unlink()
    refusal(f"owner/{broken.name}", photo())
    h.run([h.LAYERTAP, "nodes", f"owner/{late.name}"])
    assert list(Path("cache").rglob("refs/*")) == []


def test_a_folder_of_weights_whose_config_describes_another_network_is_refused():
    same, other = copy_of("hf_deit"), copy_of("hf_deit", {"config.json": {"hidden_act": "relu"}})
    model = TINY / "hf_deit"
    assert_close(features(model, array(), "--weights", same), features(model, array()))
    assert "describes another network" in refusal(model, array(), "--weights", other)


def test_a_folder_with_an_onnx_file_of_another_name_is_told_to_name_it():
    folder = copy_of("hf_deit", {"config.json": {"model_type": "swin"}})
    h.write(folder / "onnx/model_fp16.onnx", b"")
    message = refusal(folder, array())
    assert "onnx/model_fp16.onnx" in message and "torch.onnx.export" not in message
    assert "onnx" not in refusal(TINY / "timm_vit", array(), "--model-arg=global_pol=max")
