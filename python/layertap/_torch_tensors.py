"""What a PyTorch tensor needs before DLPack can carry it. Nothing here imports PyTorch."""

import contextlib
import sys
from typing import Any

_DTYPES = {
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "bool": "bool",
}


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def for_numpy(tensor: Any) -> Any:
    """Without a gradient, which DLPack refuses, and not in bf16, which NumPy lacks."""
    tensor = tensor.detach()
    return tensor.float() if tensor.dtype == sys.modules["torch"].bfloat16 else tensor


def dense(tensor: Any, dtype: str) -> Any:
    """In C order, and in `dtype` if both types are floats or no value can change."""
    torch = sys.modules["torch"]
    tensor = tensor.detach().resolve_neg()
    wanted = getattr(torch, _DTYPES.get(dtype, ""), tensor.dtype)
    if tensor.is_floating_point() == wanted.is_floating_point and (
        wanted.is_floating_point or torch.promote_types(tensor.dtype, wanted) == wanted
    ):
        tensor = tensor.to(wanted)
    return tensor.contiguous()


def example_for(module: Any, values: Any, dtype: str) -> Any:
    """A NumPy array of floats as an input of `module`. For other types than floats it is zeros."""
    torch = sys.modules["torch"]
    example = torch.from_numpy(values)
    weight = next((each for each in module.parameters() if each.is_floating_point()), example)
    if dtype.startswith("f"):
        return example.to(weight.device, weight.dtype)
    return torch.zeros_like(example, dtype=getattr(torch, _DTYPES[dtype]), device=weight.device)


def on_its_gpu(value: Any) -> contextlib.AbstractContextManager[Any]:
    """PyTorch exports only the tensors of its current GPU."""
    if not is_tensor(value):
        return contextlib.nullcontext()
    return sys.modules["torch"].cuda.device(value.device)
