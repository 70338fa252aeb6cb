"""Checks `return_nodes` against torchvision: each of its names gives its values, or is refused.

./bazelw build //python && tools/peer_python -m tools.references.torchvision_names
"""

import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import torch
import torchvision
from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

ROOT = Path(__file__).parents[2]


def import_layertap(folder: Path) -> ModuleType:
    package = folder / "layertap"
    package.mkdir()
    for file in [*ROOT.glob("python/layertap/*.py"), ROOT / "bazel-bin/python/layertap/_native.so"]:
        (package / file.name).symlink_to(file)
    sys.path.insert(0, str(folder))
    return __import__("layertap")


@torch.no_grad()
def compare(layertap: ModuleType, architecture: str, checkpoint: Path) -> bool:
    theirs = torchvision.models.get_model(architecture).eval()
    for parameter in theirs.parameters():
        parameter += 0.01 * torch.randn_like(parameter)
    for module in theirs.modules():
        if isinstance(module, torch.nn.ReLU):
            module.inplace = False
    torch.save(theirs.state_dict(), checkpoint)
    ours = layertap.load(f"torchvision:{architecture}", weights=checkpoint)
    names, refused = [], []
    for name in get_graph_node_names(theirs)[1]:
        try:
            ours.nodes(layertap._taps.resolve(ours, None, [name])[0].partition("=")[2])
            names.append(name)
        except ValueError:
            refused.append(name)
    batch = torch.randn(1, 3, 224, 224)
    actual = layertap.Extractor(ours, return_nodes=names)(batch)
    wrong = []
    for name, value in create_feature_extractor(theirs, names)(batch).items():
        # Attention gives its output and its weights.
        value = value[0] if isinstance(value, tuple) else value
        own = torch.from_numpy(actual[name])
        if own.shape != value.shape or (own - value).norm() > 1e-4 * value.norm():
            wrong.append(name)
    kinds = sorted({re.sub(r"layer_\d+", "layer_N", name) for name in refused})
    print(f"{architecture}: {len(names) - len(wrong)} equal, wrong {wrong}, refused {kinds}")
    return not wrong


def main() -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        layertap = import_layertap(Path(name))
        architectures = ["resnet18", "resnet50", "vit_b_32"]
        results = [compare(layertap, each, Path(name, f"{each}.pth")) for each in architectures]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
