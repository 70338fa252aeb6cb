"""Runs the module in PyTorch, to learn its taps and the values that a Model must give."""

from dataclasses import dataclass, field

import torch
from torch import nn

from . import rows
from .borrow import borrowed
from .example import CHECKED_ROWS, Example, Inputs
from .hooks import Recorder, Tap


@dataclass
class Reference:
    inputs: Inputs
    rows: int
    # What the hooks saw for those inputs.
    taps: dict[str, Tap]
    # The inputs to trace with, and the shape that each tap is to have for them.
    traced: Inputs
    shapes: dict[str, tuple[int, ...]]
    # Why the other taps cannot be computed a row at a time, by all of their names.
    refused: dict[str, str] = field(default_factory=dict)
    draws_random_numbers: bool = False

    @property
    def result(self) -> str:
        """The default tap: the first part of the module's result that is not refused."""
        return next(name for name in self.shapes if self.taps[name].is_result)


class _Failure(ValueError):
    """The module raised an exception."""


def observe(module: nn.Module, example: Example) -> Reference:
    several = example.to_check()
    try:
        reference = _run(module, example, several, CHECKED_ROWS)
        alone = _run(module, example, example.middle_row(several), 1)
    except _Failure:
        # It may work only for the example's number of rows. The import then narrows it to one.
        reference = _run(module, example, example.inputs, example.rows)
    else:
        _keep_separate_rows(reference, alone)
        _refuse_hidden_mixing(reference, module, example)
    if not any(reference.taps[name].is_result for name in reference.shapes):
        results = [name for name, tap in reference.taps.items() if tap.is_result]
        cause = next((reference.refused[name] for name in results if name in reference.refused), "")
        raise ValueError(
            f"cannot convert the module: {cause or 'it returns no tensor of real numbers'}"
        )
    return reference


def _refuse_hidden_mixing(reference: Reference, module: nn.Module, example: Example) -> None:
    """A gate that starts at zero hides that rows mix, and so do rows that share their extremes."""
    # The module may reject the first of these.
    for inputs in (example.with_far_neighbours(reference.inputs), reference.inputs):
        try:
            opened = _run(module, example, inputs, CHECKED_ROWS, fill_zeros=True)
            alone = _run(module, example, reference.traced, 1, fill_zeros=True)
        except _Failure:
            continue
        _keep_separate_rows(opened, alone)
        for name in [name for name in reference.shapes if name in opened.refused]:
            reference.refused |= dict.fromkeys(reference.taps[name].names, opened.refused[name])
            del reference.shapes[name]
        return


def _fill_zeros(module: nn.Module) -> None:
    generator = torch.Generator().manual_seed(0)
    for parameter in module.parameters():
        if parameter.is_floating_point() and not parameter.any():
            parameter.uniform_(0.05, 0.25, generator=generator)


def _run(
    module: nn.Module, example: Example, inputs: Inputs, count: int, fill_zeros: bool = False
) -> Reference:
    with borrowed(module) as tensors, torch.compiler.set_stance("force_eager"):
        if fill_zeros:
            _fill_zeros(module)
        recorder = Recorder(module, inputs, tensors)
        random_state = torch.get_rng_state()
        try:
            example.call(module, inputs)
        except Exception as error:
            place = recorder.place_of(error)
            raise _Failure(f"the example fails in {place}: {error}") from error
        is_random = not torch.equal(random_state, torch.get_rng_state())
    taps = recorder.taps
    reference = Reference(inputs, count, taps, inputs, {}, draws_random_numbers=is_random)
    for name, tap in taps.items():
        if tap.value.is_complex() or tap.value.numel() == 0:
            reference.refused |= dict.fromkeys(tap.names, f"{name!r} is empty or complex")
        else:
            reference.shapes[name] = tuple(tap.value.shape)
    return reference


def _keep_separate_rows(reference: Reference, alone: Reference) -> None:
    """Refuses each tap whose middle row is not what the module gives for that row alone."""
    reference.traced, reference.shapes = alone.inputs, {}
    cause = ""
    for name, shape in alone.shapes.items():
        tap, among = alone.taps[name], reference.taps.get(name)
        row = tap.value.flatten()
        if among is not None and any(
            rows.distance(row, each[1]) <= rows.TOLERANCE
            for each in rows.arrangements(among.value, CHECKED_ROWS, len(row))
        ):
            reference.shapes[name] = rows.batch_first(
                torch.Size(shape), among.value.shape, CHECKED_ROWS
            )
            continue
        cause = cause or (
            f"a row has other values alone than in a batch, first in {tap.module}. Layertap "
            "computes each row by itself, with the batch on the first axis of each input (for "
            "PyTorch's sequence layers, batch_first=True)"
        )
        reference.refused |= dict.fromkeys(tap.names, cause)
    if cause and reference.draws_random_numbers:
        first = next(
            tap for name, tap in alone.taps.items() if reference.refused.get(name) == cause
        )
        random = f"{first.module} gives random values, even in evaluation mode"
        reference.refused = {
            name: random if reason == cause else reason
            for name, reason in reference.refused.items()
        }
