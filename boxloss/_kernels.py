"""Allocates results and launches the kernels. Tensors here are plain memory."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from boxloss._backends import backend_of
from boxloss._checks import arithmetic_dtype, broadcast_shape
from boxloss._spec import BlockSpec, LossSpec
from boxloss._targets import raise_on_negative_target

Divisor = float | Tensor


def _new_gradient(tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A broadcast input's gradient stays in `dtype` until `_finish_gradient` has summed it."""
    return tensor.new_empty(shape, dtype=tensor.dtype if tensor.shape == shape else dtype)


def _finish_gradient(gradient: Tensor | None, tensor: Tensor) -> Tensor | None:
    if gradient is None or gradient.shape == tensor.shape:
        return gradient
    return gradient.sum_to_size(tensor.shape).to(tensor.dtype)


def pair_shape(spec: LossSpec, pred: Tensor, target: Tensor) -> tuple[int, ...]:
    """The shape that both sets of boxes broadcast to."""
    return broadcast_shape(pred.shape, target.shape) or () if spec.similarity else pred.shape


def pairs_forward(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: Divisor | None,
    may_raise: bool,
    needs: Sequence[bool] = (False, False),
) -> tuple[Tensor, Divisor, Tensor | None, Tensor | None]:
    """The loss, what its sum was divided by, and those gradients that were kept for `rescale`.

    The binding refuses tensors that `check_pairs` would, though in few words.
    """
    if spec.reduction != "mean":
        avg_factor = 1.0
    elif avg_factor is not None and not (
        isinstance(avg_factor, Tensor) and avg_factor.device == pred.device
    ):
        avg_factor = float(avg_factor)
    shape = pair_shape(spec, pred, target) if spec.similarity else None
    backend = backend_of(pred)
    loss, divisor, negative_target, grad_pred, grad_target = backend.launch(
        backend.forward, pred, spec, shape, pred, target, weight, avg_factor,
        spec.reduction != "none", needs[0], needs[1],
    )  # fmt: skip
    if (negative_target and may_raise) or (torch.is_anomaly_enabled() and not spec.similarity):
        raise_on_negative_target(spec.fmt, pred, target, weight)
    return loss, divisor, grad_pred, grad_target


def rescale(gradient: Tensor, incoming: Tensor, divisor: float) -> None:
    """Finishes a gradient that `pairs_forward` kept, in place."""
    backend = backend_of(gradient)
    backend.launch(backend.rescale, gradient, gradient, incoming, divisor)


def pairs_backward(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    divisor: Divisor,
    incoming: Tensor,
    needs: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None]:
    backend = backend_of(pred)
    shape = pair_shape(spec, pred, target)
    dtype = arithmetic_dtype(pred, target, weight)
    grad_pred = _new_gradient(pred, shape, dtype) if needs[0] else None
    grad_target = _new_gradient(target, shape, dtype) if needs[1] else None
    backend.launch(
        backend.backward, pred, spec, shape, pred, target, weight, divisor, incoming,
        grad_pred, grad_target,
    )  # fmt: skip
    if spec.similarity:
        grad_pred = _finish_gradient(grad_pred, pred)
    return grad_pred, _finish_gradient(grad_target, target)


def block_shape(block: BlockSpec, inputs: Sequence[Tensor]) -> tuple[int, ...]:
    """The leading shape that the inputs broadcast to."""
    first, last = (inputs[i].shape[: -len(block.inputs[i])] for i in (0, -1))
    return broadcast_shape(first, last) or ()


def _launch_block(
    name: str,
    fmt: str,
    leading: tuple[int, ...],
    dtype: torch.dtype,
    inputs: Sequence[Tensor],
    trailing: Sequence[tuple[int, ...]],
    outputs: Sequence[Tensor | None],
) -> None:
    rows = [tensor.flatten(-len(dims)) for tensor, dims in zip(inputs, trailing, strict=True)]
    backend, wide = backend_of(inputs[0]), dtype is torch.float64
    backend.launch(backend.block, inputs[0], wide, name, fmt, leading, rows, list(outputs))


def new_block_outputs(block: BlockSpec, inputs: Sequence[Tensor]) -> list[Tensor]:
    leading, dtype = block_shape(block, inputs), arithmetic_dtype(*inputs)
    return [inputs[0].new_empty(leading + dims, dtype=dtype) for dims in block.outputs]


def block_forward(block: BlockSpec, fmt: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = new_block_outputs(block, inputs)
    leading = outputs[0].shape[: -len(block.outputs[0])]
    _launch_block(block.name, fmt, leading, outputs[0].dtype, inputs, block.inputs, outputs)
    return outputs


def block_backward(
    block: BlockSpec,
    fmt: str,
    inputs: Sequence[Tensor],
    incoming: Sequence[Tensor],
    needs: Sequence[bool],
) -> list[Tensor | None]:
    leading, dtype = block_shape(block, inputs), arithmetic_dtype(*inputs)
    gradients = [
        _new_gradient(tensor, leading + dims, dtype) if needed else None
        for tensor, dims, needed in zip(inputs, block.inputs, needs, strict=False)
    ]
    name, trailing = f"{block.name}_backward", block.inputs + block.outputs
    _launch_block(name, fmt, leading, dtype, [*inputs, *incoming], trailing, gradients)
    return [_finish_gradient(*pair) for pair in zip(gradients, inputs, strict=True)]


def new_matrix_outputs(a: Tensor, b: Tensor, k: int | None) -> list[Tensor]:
    shape = (*a.shape[:-1], b.shape[-2] if k is None else k)
    values = a.new_empty(shape, dtype=arithmetic_dtype(a, b))
    return [values] if k is None else [values, a.new_empty(shape, dtype=torch.int64)]


def matrix(spec: LossSpec, a: Tensor, b: Tensor, k: int | None) -> list[Tensor]:
    """`pairwise`, or with k `top_overlaps`. The batch dimensions of `a` and `b` are equal."""
    values, *rest = outputs = new_matrix_outputs(a, b, k)
    if not values.numel():
        return outputs
    backend, indices, scratch = backend_of(a), None, None
    if k is not None:
        sizes = (math.prod(a.shape[:-2]), a.shape[-2], b.shape[-2], k)
        indices, scratch = rest[0], a.new_empty(backend.top_scratch(*sizes), dtype=torch.uint8)
    wide = values.dtype is torch.float64
    backend.launch(backend.matrix, a, wide, spec, a, b, values, k or 0, indices, scratch)
    return outputs
