"""Writes tests/models/data/checkpoints: the kinds of file that torch.save makes.

tools/peer_python -m tools.references.checkpoints
"""

import argparse
import collections
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file

from tools.references.common import DATA, Taps


def views() -> Taps:
    base = torch.arange(48, dtype=torch.float32) / 4
    matrix = base.view(6, 8)
    return collections.OrderedDict(
        matrix=matrix,
        tied=matrix,
        transposed=matrix.t(),
        window=matrix[1:5:2, 2:7],
        rows=matrix[2:4],
        expanded=base[3:6].expand(2, 3),
        channels_last=base.view(2, 3, 2, 4).contiguous(memory_format=torch.channels_last),
        half=matrix.half().t(),
        bfloat=matrix.bfloat16(),
        double=base[:5].double(),
        count=torch.tensor(70000),
        empty=torch.zeros(0, 3),
        parameter=torch.nn.Parameter(base[:4] + 1),
    )


def repack(source: Path, target: Path, compression: int) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), compression)


def main() -> None:
    folder = DATA / "checkpoints"
    folder.mkdir(parents=True, exist_ok=True)
    weights = views()
    dense = {name: value.detach().contiguous().clone() for name, value in weights.items()}
    save_file(dense, folder / "views.safetensors")
    torch.save(weights, folder / "views.pt")
    torch.save({"model": weights}, folder / "protocol4.pth", pickle_protocol=4)
    # Python then writes every size and offset as it would beyond 4 GB.
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        repack(folder / "views.pt", folder / "zip64.pt", zipfile.ZIP_STORED)

    layer = torch.nn.Linear(2, 1)
    torch.nn.init.ones_(layer.weight)
    torch.nn.init.ones_(layer.bias)
    optimizer = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2)).backward()
    optimizer.step()
    training = {
        "epoch": 3,
        "args": argparse.Namespace(lr=0.1, output=Path("runs"), tags={"a"}, seed=2**70),
        "metric": np.float64(0.5),
        "history": np.arange(3),
        "state_dict_ema": layer.state_dict(),
        "state_dict": weights,
        "optimizer": optimizer.state_dict(),
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(optimizer, [1]).state_dict(),
    }
    torch.save(training, folder / "training.pth")

    repack(folder / "views.pt", folder / "deflated.pt", zipfile.ZIP_DEFLATED)
    torch.save(layer, folder / "module.pt")
    torch.save(weights, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save({"student": layer.state_dict(), "teacher": layer.state_dict()}, folder / "pair.pt")
    torch.save({"packed": torch.zeros(2, dtype=torch.int8)}, folder / "int8.pt")

    # Seeds for the fuzzer of pickles.
    for name in ("training", "protocol4"):
        with zipfile.ZipFile(folder / f"{name}.pth") as archive:
            (folder / f"{name}.pkl").write_bytes(archive.read(f"{name}/data.pkl"))


if __name__ == "__main__":
    main()
