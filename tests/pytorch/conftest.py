import os
from pathlib import Path

import pytest
import torch

os.environ.setdefault(
    "LAYERTAP_CUDA_LIBRARY", str(Path("tests/cuda/libsimulated_cuda.so").resolve())
)


@pytest.fixture(autouse=True)
def seeded_in_a_new_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
