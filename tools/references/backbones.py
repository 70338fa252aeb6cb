"""Runs a model in its own library and in Layertap, and compares whole taps.

tests/models/backbones_test.py does so with seeded weights. As a script, this does so with published
ones, which it downloads (2.4 GB). It needs the Python package, from `./bazelw build //python`:

tools/peer_python -m tools.references.backbones [HUB_ID...]
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image

from tools.references.common import PHOTOS, ROOT, Subject, Taps, noise, trace

PHOTO_PATHS = [ROOT / "examples" / "photos" / name for name in PHOTOS]
TEXTS = ["a photo of a cat", "Two ROCKETS, at dawn/dusk <3!", "", "a café " * 60]
PUBLISHED = [
    "timm/efficientnet_b0.ra_in1k",
    "timm/mobilenetv3_large_100.ra_in1k",
    "google/siglip-base-patch16-224",
    "google/siglip2-base-patch16-224",
]


def numbered(kind: str, values: Sequence[torch.Tensor], first: int = 0) -> Taps:
    return {f"@{kind}.{first + i}": value for i, value in enumerate(values)}


def children(seen: Taps, path: str) -> list[str]:
    """The paths of the numbered modules in `path`."""
    return [f"{path}.{i}" for i in range(256) if f"{path}.{i}" in seen]


def token_taps(blocks: list[torch.Tensor], attention: torch.Tensor, grid: tuple[int, int]) -> Taps:
    """`attention` is the last block's."""
    patches = blocks[-1][:, -grid[0] * grid[1] :]
    return numbered("block", blocks) | {
        "@block.-1:mean": patches.mean(1),
        "@block.-1:map": patches.transpose(1, 2).unflatten(2, grid),
        "@block.-1.attention": attention,
    }


def timm_subject(model: Any) -> Subject:
    """A transformer must have `dynamic_img_size` for other sizes than its own."""

    def named_taps(images: torch.Tensor, seen: Taps) -> Taps:
        is_vit = hasattr(model, "patch_embed")
        if is_vit:
            model.blocks[-1].attn.fused_attn = False
        features = model.forward_features(images)
        taps = {"@embedding": model.forward_head(features, pre_logits=True)}
        if model.num_classes:
            taps["@logits"] = model.forward_head(features)
        parts = children(seen, "blocks")
        if is_vit:
            patch = model.patch_embed.patch_size[0]
            grid = images.shape[2] // patch, images.shape[3] // patch
            attention = seen[f"{parts[-1]}.attn.attn_drop"]
            taps |= {"@stem": seen["norm_pre"], "@norm": seen["norm"]}
            return taps | token_taps([seen[part] for part in parts], attention, grid)
        blocks = [seen[block] for stage in parts for block in children(seen, stage)]
        taps |= numbered("stage", [seen[stage] for stage in parts], 1)
        return taps | numbered("block", blocks) | {"@stem": seen["bn1"]}

    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    # With `dynamic_img_size`, timm's patch_embed gives a map and not tokens.
    left_out = r"global_pool\.(pool|flatten)|^patch_embed$"
    return Subject(model.eval(), preprocess, named_taps, [(left_out, "")])


def torchvision_subject(model: Any, preprocess: Any) -> Subject:
    def named_taps(images: torch.Tensor, seen: Taps) -> Taps:
        taps = {"@logits": model(images), "@stem": seen["features.0"]}
        parts = children(seen, "features")[1:]
        if "classifier.3" in seen:
            blocks, taps["@embedding"] = parts, seen["classifier.1"]
        else:
            blocks, taps["@embedding"] = parts[:-1], seen[parts[-1]].mean((2, 3))
        if type(model).__name__ == "EfficientNet":
            taps |= numbered("stage", [seen[stage] for stage in blocks], 1)
            blocks = [block for stage in blocks for block in children(seen, stage)]
        taps["@stage.-1"] = seen[blocks[-1]]
        return taps | numbered("block", [seen[block] for block in blocks])

    return Subject(model.eval(), preprocess, named_taps, [(r".*stochastic_depth", "")])


def load_transformers(folder: str | Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder)
    kind = getattr(transformers, (config.architectures or ["AutoModel"])[0])
    return kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()


def transformers_subject(folder: str | Path) -> Subject:
    """SigLIP's image tower, or DINOv3."""
    model = load_transformers(folder)
    tower = getattr(model, "vision_model", model)
    kind = model.config.model_type
    is_siglip = kind.startswith("siglip")
    processor = transformers.AutoImageProcessor.from_pretrained(
        folder, backend="pil" if is_siglip else "torchvision"
    )

    def named_taps(images: torch.Tensor, seen: Taps) -> Taps:
        resize = {"interpolate_pos_encoding": True} if is_siglip else {}
        if kind == "dinov3_convnext":
            taps = {"@embedding": tower(images).pooler_output}
            stages = children(seen, "model.stages")
            blocks = [seen[path] for stage in stages for path in children(seen, f"{stage}.layers")]
            taps |= numbered("stage", [seen[stage] for stage in stages], 1)
            stem = seen["model.stages.0.downsample_layers.1"]
            return taps | numbered("block", blocks) | {"@stem": stem}
        output = tower(images, output_attentions=True, **resize)
        taps = {"@norm": output.last_hidden_state, "@embedding": output.pooler_output}
        if output.pooler_output is None:
            taps["@embedding"] = output.last_hidden_state.mean(1)
        if hasattr(model, "get_image_features"):
            taps["@embedding"] = model.get_image_features(images, **resize).pooler_output
        if hasattr(model, "classifier"):
            taps["@logits"] = model(images, **resize).logits
        prefix = "" if tower is model else "vision_model."
        paths = children(seen, f"{prefix}encoder.layers" if is_siglip else "model.layer")
        patch = tower.config.patch_size
        grid = images.shape[2] // patch, images.shape[3] // patch
        taps["@stem"] = seen[f"{prefix}embeddings"]
        return taps | token_taps([seen[path] for path in paths], output.attentions[-1], grid)

    return Subject(
        model,
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
        named_taps,
        [(r"^(vision_)?model\.", ""), (r"^(rope_embeddings|embeddings\.position_embedding)", "")],
    )


def largest_error(found: Mapping[str, Any], expected: Taps) -> float:
    """Expects each tap's shape, and a relative L2 error under 1e-4."""
    errors = {}
    for tap, value in expected.items():
        assert found[tap].shape == value.shape, (tap, found[tap].shape, value.shape)
        difference = torch.tensor(found[tap]) - value
        errors[tap] = float(difference.norm() / value.norm()) if difference.any() else 0.0
    wrong = {tap: error for tap, error in errors.items() if not error < 1e-4}
    assert errors and not wrong, wrong
    return max(errors.values())


def extractor_of(model: Any, taps: Taps) -> Callable[[Any], dict[str, Any]]:
    import layertap

    extractor = layertap.Extractor(
        model, {f"tap{i}": tap for i, tap in enumerate(taps)}, devices="cpu:0", threads=1
    )

    def run(inputs: Any) -> dict[str, Any]:
        features = extractor(inputs)
        return {tap: features[f"tap{i}"] for i, tap in enumerate(taps)}

    return run


def compare_at_own_size(model: Any, subject: Subject, from_files: bool = True) -> float:
    """On two photos, at each @ name and each of the library's modules."""
    photos = [subject.preprocess(Image.open(path).convert("RGB")) for path in PHOTO_PATHS]
    images = torch.stack(photos)
    inputs = PHOTO_PATHS if from_files else images.numpy()
    with torch.no_grad():
        named, modules = trace(subject, images)
    # Few taps leave the runtime free to fuse, and many taps check what each name means.
    groups = [{"@embedding": named["@embedding"]}, named | modules]
    return max(largest_error(extractor_of(model, taps)(inputs), taps) for taps in groups)


def compare_at_sizes(model: Any, subject: Subject, sizes: Sequence[tuple[int, int]]) -> float:
    """On noise, at each @ name, with one extractor of a model that takes any size."""
    inputs = [noise("images", (2, 3, *size), 0, 2) for size in sizes]
    with torch.no_grad():
        expected = [trace(subject, images)[0] for images in inputs]
    run = extractor_of(model, expected[0])
    pairs = zip(inputs, expected, strict=True)
    return max(largest_error(run(images.numpy()), taps) for images, taps in pairs)


def text_taps(model: Any, ids: torch.Tensor) -> Taps:
    """Of one text, without the axis of the batch."""
    tower = getattr(model, "text_model", model)
    prefix = "" if tower is model else "text_model."

    def named_taps(ids: torch.Tensor, seen: Taps) -> Taps:
        output = tower(ids, output_attentions=True)
        taps = {"@embedding": output.pooler_output, "@norm": output.last_hidden_state}
        if hasattr(model, "get_text_features"):
            taps["@embedding"] = model.get_text_features(ids).pooler_output
        elif tower is not model:
            taps["@embedding"] = model(ids).text_embeds
        blocks = [seen[path] for path in children(seen, f"{prefix}encoder.layers")]
        taps |= {"@stem": seen[f"{prefix}embeddings"], "@block.-1:mean": blocks[-1].mean(1)}
        return taps | numbered("block", blocks) | {"@block.-1.attention": output.attentions[-1]}

    renames = [(r"^text_model\.", ""), (r"^embeddings\.position_embedding", "")]
    with torch.no_grad():
        named, modules = trace(Subject(model, torch.tensor, named_taps, renames), ids[None])
    return {tap: value[0] for tap, value in (named | modules).items()}


def compare_on_texts(model: Any, folder: str | Path, texts: Sequence[str] = TEXTS) -> float:
    """From raw texts, which the library takes one by one and Layertap all at once."""
    own = load_transformers(folder)
    limit = getattr(own, "text_model", own).config.max_position_embeddings
    padding = "max_length" if own.config.model_type.startswith("siglip") else False
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(list(texts), padding=padding, truncation=True, max_length=limit)["input_ids"]
    expected = [text_taps(own, torch.tensor(row)) for row in ids]
    errors = []
    for taps in ({"@embedding": expected[0]["@embedding"]}, expected[0]):
        found = extractor_of(model, taps)(list(texts))
        for i, row in enumerate(expected):
            errors.append(largest_error({t: found[t][i] for t in taps}, {t: row[t] for t in taps}))
    return max(errors)


def main() -> None:
    from tools.coverage.package import layertap

    transformers.logging.disable_progress_bar()
    for hub_id in sys.argv[1:] or PUBLISHED:
        if hub_id.startswith("timm/"):
            subject = timm_subject(timm.create_model(f"hf-hub:{hub_id}", pretrained=True))
        else:
            error = compare_on_texts(layertap.load(hub_id, tower="text"), hub_id)
            print(f"{hub_id}: largest error {error:.1e} on texts", flush=True)
            subject = transformers_subject(hub_id)
        own = compare_at_own_size(layertap.load(hub_id), subject)
        other = compare_at_sizes(layertap.load(hub_id, fit="native"), subject, [(96, 160)])
        print(f"{hub_id}: largest error {own:.1e} on photos, {other:.1e} at 96x160", flush=True)


if __name__ == "__main__":
    main()
