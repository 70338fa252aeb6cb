"""`from_torch`. The other files of this folder import PyTorch, so they are imported on demand."""

import gc
import importlib.util
import tempfile
from pathlib import Path
from typing import Any

from .. import _selection
from .._arguments import PathLike
from .._choices import Background, Channels, FixedFit, Interpolation, PerChannel, PixelRange
from .._model import Model

_NEEDED = ("torch", "onnx", "onnxscript")


def from_torch(
    module: Any,
    example: Any,
    *,
    preprocess_like: PathLike | Any | None = None,
    fit: FixedFit | None = None,
    resize: int | None = None,
    interpolation: Interpolation | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    channels: Channels | None = None,
    pixel_range: PixelRange | None = None,
    background: Background | None = None,
    jpeg_draft: bool | None = None,
) -> Model:
    """Makes a Model of a PyTorch module, in which each submodule that is called is a tap.

    The Model computes what the module does in evaluation mode, for any number of rows. It is
    checked against forward hooks, has its own copy of the weights, and runs without PyTorch. The
    module is left as it was, but no other thread may use it during the call.

    Args:
        module: An `nn.Module`, also inside DataParallel, DistributedDataParallel or torch.compile.
        example: A tensor, a tuple of arguments, or a dict of them by keyword. Tensors have the
            batch on their first axis. Their other sizes, and all other arguments, become fixed.
        preprocess_like: A model whose preprocessing to take: what `load` takes, or a timm module.
            A timm module has its own by default.
        fit, resize, interpolation, mean, std, channels, pixel_range, background, jpeg_draft: The
            preprocessing, or changes to it, as for `Extractor`.
    """
    missing = [name for name in _NEEDED if importlib.util.find_spec(name) is None]
    if missing:
        raise ModuleNotFoundError(
            f"from_torch needs {', '.join(missing)}: install Layertap with its extra 'torch', "
            f"or run `pip install {' '.join(missing)}`",
            name=missing[0],
        )
    from . import check, export, loading

    if str(fit) == "native":
        raise ValueError('a module is converted for its example\'s size, so it has no fit="native"')
    changes = _selection.check_changes(
        {
            "fit": fit,
            "resize": resize,
            "interpolation": interpolation,
            "mean": mean,
            "std": std,
            "channels": channels,
            "pixel_range": pixel_range,
            "background": background,
            "jpeg_draft": jpeg_draft,
        }
    )
    # The mapping of the weights outlives their file's name.
    with tempfile.TemporaryDirectory(prefix="layertap-", ignore_cleanup_errors=True) as folder:
        like = loading.preprocessing_source(module, preprocess_like, Path(folder))
        exported = export.export(module, example, folder)
        # The exporter's graphs are cycles, which hold a copy of the weights.
        gc.collect()
        model = loading.load(exported, like, changes, is_optional=preprocess_like is None)
    check.against_hooks(model, exported.reference)
    return model
