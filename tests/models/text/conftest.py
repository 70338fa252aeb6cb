import functools
import os
from pathlib import Path

import pytest

from tests.models.text import checkpoints

os.environ["LAYERTAP_CUDA_LIBRARY"] = str(Path("tests/cuda/libsimulated_cuda.so").absolute())


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Gives the folder of one of checkpoints.FAMILIES."""
    return functools.cache(lambda name: checkpoints.save(name, tmp_path_factory.mktemp(name)))
