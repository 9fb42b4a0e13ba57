"""Backward passes that go through the registered operators, and can be differentiated again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from boxloss import _kernels, _modes, _ops
from boxloss._spec import LossSpec
from boxloss._transforms import Gradients, RowOperation, differentiable_gradients, same_rank
from boxloss.reference import _blocks as reference_blocks
from boxloss.reference import _rules as reference_rules


def _only_needed(gradients: Sequence[Tensor], needs: Sequence[bool]) -> list[Tensor | None]:
    return [gradient if needed else None for gradient, needed in zip(gradients, needs, strict=True)]


def _is_differentiated_again() -> bool:
    return torch.is_grad_enabled() or _modes.in_transform() or _modes.in_forward_mode()


def pair_operation(spec: LossSpec) -> RowOperation:
    """Per-pair losses from `pred`, `target` and, optionally, a weight that is a constant."""

    def forward(pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Sequence[Tensor]:
        return [_ops.pairs(pred, target, weight, None, not _modes.is_traced(), *spec)[0]]

    def reference(pred: Tensor, target: Tensor, weight: Tensor | None = None) -> Sequence[Tensor]:
        return [reference_rules.checked_pairs(spec, pred, target, weight, None)]

    def backward(
        inputs: Sequence[Tensor], incoming: Sequence[Tensor], needs: Sequence[bool]
    ) -> Gradients:
        pred, target, weight, *_ = *inputs, None
        gradients = _ops.pairs_backward(pred, target, weight, None, incoming[0], needs[:2], *spec)
        return _only_needed(gradients, needs[:2])

    return RowOperation(forward, reference, backward)


def pair_gradients(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    divisor: _kernels.Divisor,
    incoming: Tensor,
    needs: Sequence[bool],
) -> Gradients:
    if not isinstance(divisor, Tensor):
        divisor = torch.full((), divisor, dtype=incoming.dtype, device=incoming.device)
    if not _is_differentiated_again():
        gradients = _ops.pairs_backward(pred, target, weight, divisor, incoming, needs, *spec)
        return _only_needed(gradients, needs)

    leading = _kernels.pair_shape(spec, pred, target)[:-1]
    inputs, needs = same_rank(pred, target), list(needs)
    if not spec.similarity:
        # With a divisor of 0 no pair counts.
        weight = incoming.new_ones(()).expand(leading) if weight is None else weight
        inputs.append(torch.where(divisor == 0, 0, weight.to(incoming.dtype)))
        needs.append(False)
    incoming = (incoming / torch.where(divisor == 0, 1, divisor)).expand(leading)
    operation = pair_operation(spec._replace(reduction="none"))
    by_pred, by_target, *_ = differentiable_gradients(operation, inputs, [incoming], needs)
    return [
        None if by_pred is None else by_pred.reshape(pred.shape),
        None if by_target is None else by_target.reshape(target.shape),
    ]


def block_operation(name: str, fmt: str) -> RowOperation:
    return RowOperation(
        lambda *inputs: _ops.block(name, fmt, inputs),
        lambda *inputs: reference_blocks.checked_block(name, fmt, inputs),
        lambda inputs, incoming, needs: _only_needed(
            _ops.block_backward(name, fmt, needs, *inputs, *incoming)[: len(needs)], needs
        ),
    )


def block_gradients(
    name: str, fmt: str, inputs: Sequence[Tensor], incoming: Sequence[Tensor], needs: Sequence[bool]
) -> Gradients:
    operation = block_operation(name, fmt)
    if not _is_differentiated_again():
        return operation.backward(inputs, incoming, needs)
    gradients = differentiable_gradients(operation, same_rank(*inputs), incoming, needs)
    return [
        None if gradient is None else gradient.reshape(tensor.shape)
        for gradient, tensor in zip(gradients, inputs, strict=True)
    ]


def _save_pairs(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    pred, target, weight, _, _, *spec = inputs
    ctx.spec = _ops.spec_from(spec)
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(pred, target, weight, output[1])


def _pairs_backward(ctx: Any, incoming: Tensor, _: Tensor) -> Any:
    if any(ctx.needs_input_grad[2:4]):
        raise RuntimeError(
            "this graph was traced with a weight and avg_factor that needed no gradient; "
            "trace it again to differentiate by them"
        )
    pred, target, weight, divisor = ctx.saved_tensors
    needs = ctx.needs_input_grad[:2]
    gradients = pair_gradients(ctx.spec, pred, target, weight, divisor, incoming, needs)
    return *gradients, *[None] * (3 + len(ctx.spec))


def _save_block(ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor]) -> None:
    ctx.block, ctx.fmt, tensors = inputs
    ctx.save_for_backward(*tensors)


def _block_backward(ctx: Any, incoming: Sequence[Tensor]) -> Any:
    needs = ctx.needs_input_grad[2]
    return None, None, list(block_gradients(ctx.block, ctx.fmt, ctx.saved_tensors, incoming, needs))


def _refuse(ctx: Any, *incoming: Tensor) -> Any:
    raise RuntimeError(
        "a traced boxloss backward pass cannot be differentiated again; "
        "call boxloss directly, or trace boxloss.reference"
    )


torch.library.register_autograd("boxloss::pairs_backward", _refuse)
torch.library.register_autograd("boxloss::block_backward", _refuse)
torch.library.register_autograd("boxloss::pairs", _pairs_backward, setup_context=_save_pairs)
torch.library.register_autograd("boxloss::block", _block_backward, setup_context=_save_block)
