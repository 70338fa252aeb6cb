"""Writes tests/models/data/options.json: the tiny models under other options and processors.

tools/peer_python -m tools.references.options
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as hf
from PIL import Image

from tools.references.common import DATA, waves

TINY = DATA / "tiny"
ACTIVATIONS = ["relu6", "leaky_relu", "elu", "gelu_tanh", "quick_gelu", "hard_swish", "mish"]
Options = dict[str, Any]

MODEL_ARGS: list[tuple[str, Options]] = [
    *(("timm_resnext", {"act_layer": name}) for name in ACTIVATIONS),
    ("timm_resnet", {"act_layer": "silu", "global_pool": "max"}),
    ("timm_resnet", {"output_stride": 16, "global_pool": "avgmax"}),
    ("timm_resnext", {"output_stride": 16, "global_pool": "catavgmax", "num_classes": 0}),
    ("timm_resnet_d", {"output_stride": 16, "act_layer": "gelu"}),
    ("timm_convnext", {"output_stride": 8, "act_layer": "silu"}),
    ("timm_convnext_v2", {"output_stride": 16, "global_pool": "max", "act_layer": "relu"}),
    ("timm_convnext_conv_mlp", {"global_pool": "avgmax", "norm_eps": 0.1}),
    ("timm_vit", {"num_heads": 4, "act_layer": "quick_gelu"}),
    ("timm_vit", {"global_pool": "avg", "fc_norm": False}),
    ("timm_vit_mean", {"global_pool": "avgmax"}),
    ("timm_dinov2_registers", {"act_layer": "gelu"}),
    ("hf_resnet_basic", {"hidden_act": "silu"}),
    ("hf_resnet_stride_first", {"hidden_act": "mish", "downsample_in_bottleneck": False}),
    ("hf_deit", {"hidden_act": "gelu_fast", "num_attention_heads": 4, "layer_norm_eps": 0.1}),
    ("hf_clip_tower", {"hidden_act": "hardswish"}),
]

SQUARE = {"height": 32, "width": 32}
NESTED = {"image_processor_type": "ViTImageProcessor", "size": SQUARE, "image_mean": [0, 0.2, 0.4]}
# Members to set in a model's files.
FILES: list[tuple[str, dict[str, Options]]] = [
    ("hf_deit", {"preprocessor_config.json": {"do_normalize": None}}),
    ("hf_deit", {"preprocessor_config.json": {"do_rescale": None, "image_std": [50, 60, 70]}}),
    ("hf_deit", {"preprocessor_config.json": {"rescale_factor": 0.01, "do_pad": True}}),
    ("hf_deit", {"preprocessor_config.json": {"do_center_crop": None, "size": 32}}),
    ("hf_deit", {"preprocessor_config.json": {"size": 36, "default_to_square": False}}),
    ("hf_deit", {"processor_config.json": {"image_processor": NESTED}}),
    ("hf_deit", {"processor_config.json": {"processor_class": "Other"}}),
    (
        "hf_deit",
        {
            "preprocessor_config.json": {"image_processor_type": None, "size": 36},
            "config.json": {"image_processor_type": "BitImageProcessor"},
        },
    ),
    ("timm_resnext", {"config.json": {"pretrained_cfg": {"input_size": [3, 32, 24]}}}),
    ("timm_resnext", {"config.json": {"pretrained_cfg": {"mean": [0.3], "std": [0.6]}}}),
    (
        "timm_resnext",
        {
            "config.json": {
                "pretrained_cfg": {"input_size": [3, 32, 32], "crop_mode": "border", "crop_pct": 1}
            }
        },
    ),
]


def rounded(values: torch.Tensor) -> list[float]:
    return [float(f"{value:.7g}") for value in values.flatten()]


def with_options(name: str, options: Options) -> Options:
    shape = (1, 3, 72, 100) if "resne" in name or "convnext" in name else (1, 3, 32, 32)
    images = waves(shape)
    if name.startswith("timm"):
        model = timm.create_model(f"local-dir:{TINY / name}", pretrained=True, **options).eval()
        values = model.forward_head(model.forward_features(images), pre_logits=True)
    else:
        output = hf.AutoModel.from_pretrained(TINY / name, **options)(images)
        values = output.last_hidden_state[:, 0] if name == "hf_deit" else output.pooler_output
    return {"model": name, "options": options, "shape": shape, "embedding": rounded(values)}


def with_files(name: str, files: dict[str, Options]) -> Options:
    photo = Image.fromarray((waves((40, 52, 3)) * 60 + 128).byte().numpy())
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(TINY / name, Path(temporary, "model"))
        for file, members in files.items():
            path = folder / file
            own = json.loads(path.read_text()) if path.exists() else {}
            path.write_text(json.dumps(own | members))
        if name.startswith("timm"):
            model = timm.create_model(f"local-dir:{folder}")
            pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)
        else:
            processor = hf.AutoImageProcessor.from_pretrained(folder, backend="pil")
            pixels = processor(photo, return_tensors="pt")["pixel_values"][0].float()
    samples = pixels.flatten()[:: pixels.numel() // 47]
    return {"model": name, "files": files, "shape": pixels.shape, "pixels": rounded(samples)}


def main() -> None:
    torch.set_grad_enabled(False)
    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    cases = [with_options(*case) for case in MODEL_ARGS] + [with_files(*case) for case in FILES]
    (DATA / "options.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
