"""Shows what PyTorch does in each case of docs/data-parallel.md. It needs no GPU.

    tools/peer_python -m tools.references.data_parallel

DataParallel's own `replicate` runs, with its broadcast between GPUs replaced by a copy.
"""

import importlib
from collections.abc import Sequence
from unittest import mock

import torch
from torch import nn
from torchvision.models import VisionTransformer, resnet18
from torchvision.models.feature_extraction import create_feature_extractor


def second_replica(module: nn.Module) -> nn.Module:
    def copies(tensors: Sequence[torch.Tensor], *_: object, **__: object) -> list[list[object]]:
        return [[tensor.clone() for tensor in tensors] for _ in range(2)]

    source = importlib.import_module("torch.nn.parallel.replicate")
    with mock.patch.object(source, "_broadcast_coalesced_reshape", copies):
        return source.replicate(module, [0, 1])[1]


class Bound(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mid = nn.Linear(2, 2)
        self.step = self.apply_mid
        self.gain = torch.ones(2)

    def apply_mid(self, x: torch.Tensor) -> torch.Tensor:
        return self.mid(x)


def class_token() -> object:
    vit = VisionTransformer(32, 16, num_layers=1, num_heads=1, hidden_dim=8, mlp_dim=8)
    return second_replica(create_feature_extractor(vit, {"heads": "0"}))(torch.ones(1, 3, 32, 32))


def bound_method() -> object:
    model = Bound()
    return f"the replica calls the original: {second_replica(model).step.__self__ is model}"


def plain_tensor() -> object:
    model = Bound()
    return f"the replica has the original's tensor: {second_replica(model).gain is model.gain}"


def attribute() -> object:
    return nn.DataParallel(Bound()).mid


def checkpoint_keys() -> object:
    return Bound().load_state_dict(nn.DataParallel(nn.DataParallel(Bound())).state_dict())


def update() -> object:
    model = Bound()
    wrapped = nn.DataParallel(model)
    wrapped.mid = nn.Linear(2, 2)
    return f"the model has the new layer: {model.mid is wrapped.mid}"


def graft() -> object:
    extractor = create_feature_extractor(resnet18(), ["flatten"])
    extractor.fc = nn.Linear(7, 3)
    return f"the outputs are {list(extractor(torch.ones(2, 3, 32, 32)))}"


def main() -> None:
    cases = (class_token, bound_method, plain_tensor, attribute, checkpoint_keys, update, graft)
    for case in cases:
        try:
            print(f"{case.__name__}: {case()}")
        except (AttributeError, KeyError, RuntimeError, TypeError) as error:
            print(f"{case.__name__}: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
