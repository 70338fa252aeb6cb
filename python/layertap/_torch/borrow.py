"""Running somebody's module in evaluation mode and in f32 on the CPU, and leaving no trace."""

import contextlib
import copy
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .. import _arguments

_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_DEVICE = (str, int, torch.device)


def unwrap(module: nn.Module) -> nn.Module:
    """The module inside any number of DataParallel, DistributedDataParallel and torch.compile."""
    if not isinstance(module, nn.Module):
        raise _arguments.wrong_type("from_torch", "a torch.nn.Module", module)
    while True:
        # A subclass with a forward of its own may do more than pass its arguments on.
        if any(
            isinstance(module, each) and type(module).forward is each.forward for each in _PARALLEL
        ):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module._orig_mod
        else:
            return module


def refuse_torchscript(root: nn.Module) -> None:
    for path, module in root.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise TypeError(
                f"{describe(path, module)} is TorchScript, which runs no hooks: give the module "
                "from which it was made"
            )


def identity(tensor: Tensor) -> Hashable:
    """Equal for tensors that are the same elements in memory, as tied weights are."""
    return (tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())


def on_the_cpu(tensor: Tensor) -> Tensor:
    """A dense copy, in f32 if it holds floats."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)


class WithoutGpus(torch.overrides.TorchFunctionMode):
    """Keeps on the CPU what a forward pass sends to a device, as in `torch.zeros(n).to(device)`."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = dict(keywords or {})
        if function is Tensor.cuda:
            return arguments[0]
        if function is Tensor.to and arguments[1:] and isinstance(arguments[1], _DEVICE):
            arguments = (arguments[0], "cpu", *arguments[2:])
        if keywords.get("device") is not None:
            keywords["device"] = "cpu"
        return function(*arguments, **keywords)


@contextlib.contextmanager
def borrowed(root: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Gives the module copies of its tensors, which it yields by name. Then it undoes that, and all
    that a forward pass did to the modules' attributes.

    A deep copy would not do: it leaves a closure with the original, and many modules refuse one.
    """
    with contextlib.ExitStack() as undo:
        for module in root.modules():
            for state in (vars(module), *vars(module).values()):
                if isinstance(state, dict | list | set):
                    undo.callback(_restore, state, copy.copy(state))
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.no_grad())
        undo.enter_context(torch.autocast("cpu", enabled=False))
        undo.enter_context(torch.device("cpu"))
        undo.enter_context(torch.random.fork_rng(devices=[]))
        # The fast path of PyTorch's transformer layers calls none of their submodules.
        mha = torch.backends.mha
        undo.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)

        tensors = _lend_copies(root)
        # A cache would hide which weights its values come from. LeViT and others drop theirs here.
        for module in filter(_has_cache, root.modules()):
            module.train()
        for module in list(root.modules()):
            # Not eval(): some modules override it to merge weights, away from their state_dict.
            vars(module).update(training=False, _compiled_call_impl=None)
            for name, child in module._modules.items():
                module._modules[name] = None if child is None else unwrap(child)
        yield tensors


def attributes(root: nn.Module) -> dict[str, Tensor]:
    """The tensors of all modules, by path, whether `state_dict` has them or not."""
    return {path: tensor for path, _, _, tensor in _slots(root)}


def describe(path: str, module: nn.Module) -> str:
    kind = type(module).__name__
    return f"the module {path!r} ({kind})" if path else f"the module {kind}"


def _has_cache(module: nn.Module) -> bool:
    return any(
        isinstance(each, Tensor)
        for name, table in vars(module).items()
        if isinstance(table, dict) and name not in ("_parameters", "_buffers")
        for each in table.values()
    )


def _restore(state: Any, saved: Any) -> None:
    # Some kinds of dict cannot be changed, and then have not been.
    items = (lambda each: [*each, *each.values()]) if isinstance(state, dict) else list
    if list(map(id, items(state))) == list(map(id, items(saved))):
        return
    state.clear()
    if isinstance(state, list):
        state.extend(saved)
    else:
        state.update(saved)


def _slots(root: nn.Module) -> list[tuple[str, dict[str, Any], str, Tensor]]:
    """Each tensor that a module has, with its path, and the table and key under which it is."""
    return [
        (f"{path}.{name}".removeprefix("."), table, name, value)
        for path, module in root.named_modules(remove_duplicate=False)
        for table in (module._parameters, module._buffers, vars(module))
        for name, value in table.items()
        if isinstance(value, Tensor)
    ]


def _lend_copies(root: nn.Module) -> dict[str, Tensor]:
    """The names are those of state_dict, and attribute paths for the tensors that it lacks."""
    # The originals are kept, so that no copy can take the address of one.
    copies: dict[Hashable, tuple[Tensor, Tensor]] = {}
    by_path: dict[str, Tensor] = {}

    def lend(path: str, tensor: Tensor) -> Tensor:
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise ValueError(f"{path!r} has no values yet: load the weights, or call the module")
        if tensor.layout != torch.strided or tensor.is_quantized:
            raise NotImplementedError(f"{path!r} is sparse or quantised, which is not supported")
        key = identity(tensor)
        if key not in copies:
            copies[key] = tensor, on_the_cpu(tensor)
        by_path[path] = lent = copies[key][1]
        return nn.Parameter(lent, requires_grad=False) if isinstance(tensor, nn.Parameter) else lent

    lent_for: dict[int, Tensor] = {}
    for path, table, name, tensor in _slots(root):
        table[name] = lent_for.setdefault(id(tensor), lend(path, tensor))
    for module in root.modules():
        if isinstance(module, nn.RNNBase):
            module._init_flat_weights()
    state = {name: value for name, value in root.state_dict().items() if isinstance(value, Tensor)}
    named = {identity(tensor) for tensor in state.values()}
    return state | {
        path: tensor
        for path, tensor in by_path.items()
        if identity(tensor) not in named and path not in state
    }
