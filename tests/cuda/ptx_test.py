"""What nvcc makes of the kernels, which the simulation's g++ cannot show."""

import re
from pathlib import Path

import pytest

PTX = Path("kernels/cuda/device/lines.cu.ptx").read_text()


def body(kernel):
    (found,) = (part for part in PTX.split(".entry ")[1:] if kernel in part.split("(")[0])
    return found


@pytest.mark.parametrize(
    "kernel",
    [
        "NormaliseKernelILi8E",
        "NormaliseHeldKernelILi4E",
        "NormaliseHeldKernelILi8E",
        "SoftmaxRowsKernelILi8E",
    ],
)
def test_a_wide_kernel_stores_16_bytes_at_a_time_and_keeps_nothing_on_its_stack(kernel):
    stores = re.findall(r"\bst(?:\.[\w:]+)+", body(kernel))
    assert stores
    assert [store for store in stores if not re.search(r"\.(v4\..32|v2\..64)$", store)] == []
    assert ".local" not in body(kernel)
