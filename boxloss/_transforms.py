"""Fused calls under torch.func, and their derivatives past the first.

An operation here treats each row on its own, so vmap only has to add a leading dimension.
Its gradient is fused too; the gradient of that comes from the reference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]


@dataclass(frozen=True)
class Operation:
    """Its inputs have equally many leading dimensions."""

    forward: Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class RowOperation(Operation):
    """An operation that can be differentiated."""

    reference: Callable[..., Sequence[Tensor]]
    # From the inputs, the incoming gradients, and which inputs need a gradient.
    backward: Callable[[Sequence[Tensor], Sequence[Tensor], Sequence[bool]], Gradients]


def _batch_first(info: Any, in_dims: Sequence[int | None], tensors: Sequence[Tensor]) -> Any:
    return [
        tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, in_dims, strict=True)
    ]


def _replaced(tensors: Sequence[Tensor], chosen: Sequence[bool], new: Sequence[Any]) -> Any:
    source = iter(new)
    return [next(source) if take else old for old, take in zip(tensors, chosen, strict=True)]


def _pull_back(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    incoming: Sequence[Tensor],
    needs: Sequence[bool],
) -> Any:
    """The gradients by just those inputs that need one."""
    _, vjp, *_ = torch.func.vjp(
        lambda *chosen: tuple(function(*_replaced(inputs, needs, chosen))),
        *(tensor for tensor, needed in zip(inputs, needs, strict=True) if needed),
    )
    return vjp(tuple(incoming))


def _spread(gradients: Sequence[Tensor], needs: Sequence[bool]) -> Gradients:
    source = iter(gradients)
    return [next(source) if needed else None for needed in needs]


class RowWise(torch.autograd.Function):
    @staticmethod
    def forward(operation: Operation, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(operation.forward(*inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.operation = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> Any:
        needs = ctx.needs_input_grad[1:]
        return None, *differentiable_gradients(ctx.operation, ctx.saved_tensors, incoming, needs)

    @staticmethod
    def vmap(info: Any, in_dims: Any, operation: Operation, *inputs: Tensor) -> Any:
        return RowWise.apply(operation, *_batch_first(info, in_dims[1:], inputs)), 0


@dataclass(frozen=True)
class _Request:
    operation: RowOperation
    needs: tuple[bool, ...]


class RowWiseGradient(torch.autograd.Function):
    """From an operation's inputs and incoming gradients to the gradients that are needed."""

    @staticmethod
    def forward(request: _Request, *tensors: Tensor) -> tuple[Tensor, ...]:
        count = len(request.needs)
        gradients = request.operation.backward(tensors[:count], tensors[count:], request.needs)
        return tuple(gradient for gradient in gradients if gradient is not None)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.request = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> Any:
        request, needs = ctx.request, ctx.needs_input_grad[1:]
        count = len(request.needs)

        def first_order(*tensors: Tensor) -> Any:
            reference = request.operation.reference
            return _pull_back(reference, tensors[:count], tensors[count:], request.needs)

        # A view sheds the wrappers of transforms that have ended, which a new one would trip over.
        tensors = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]
        return None, *_spread(_pull_back(first_order, tensors, incoming, needs), needs)

    @staticmethod
    def vmap(info: Any, in_dims: Any, request: _Request, *tensors: Tensor) -> Any:
        return RowWiseGradient.apply(request, *_batch_first(info, in_dims[1:], tensors)), 0


def differentiable_gradients(
    operation: RowOperation,
    inputs: Sequence[Tensor],
    incoming: Sequence[Tensor],
    needs: Sequence[bool],
) -> Gradients:
    request = _Request(operation, tuple(needs))
    return _spread(RowWiseGradient.apply(request, *inputs, *incoming), needs)


def same_rank(*tensors: Tensor) -> list[Tensor]:
    rank = max(tensor.dim() for tensor in tensors)
    return [tensor[(None,) * (rank - tensor.dim())] for tensor in tensors]
