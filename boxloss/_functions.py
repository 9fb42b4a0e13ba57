"""The autograd Functions of plain eager calls: the route with the least overhead."""

from typing import Any

import torch
from torch import Tensor

from boxloss import _kernels, _modes
from boxloss._gradients import block_gradients, pair_gradients
from boxloss._spec import BLOCKS, LossSpec


class FusedPairs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None,
        avg_factor: float | Tensor | None,
        spec: LossSpec,
    ) -> Tensor:
        loss, ctx.divisor, *ctx.kept = _kernels.pairs_forward(
            spec, pred, target, weight, avg_factor, True, ctx.needs_input_grad
        )
        ctx.save_for_backward(pred, target, weight)
        ctx.spec = spec
        return loss

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        pred, target, weight = ctx.saved_tensors  # raises if they were changed in place
        # Kept gradients are scaled in place, so they serve once: a retained graph computes anew.
        (by_pred, by_target), ctx.kept = ctx.kept, (None, None)
        direct = _modes.is_direct(incoming) and not torch.is_grad_enabled()
        if direct and (by_pred is not None or by_target is not None):
            for gradient in (by_pred, by_target):
                if gradient is not None:
                    _kernels.rescale(gradient, incoming, ctx.divisor)
        else:
            compute = _kernels.pairs_backward if direct else pair_gradients
            needs = ctx.needs_input_grad[:2]
            by_pred, by_target = compute(
                ctx.spec, pred, target, weight, ctx.divisor, incoming, needs
            )
        return by_pred, by_target, None, None, None


class FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, fmt: str, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(*inputs)
        ctx.block, ctx.fmt = name, fmt
        return tuple(_kernels.block_forward(BLOCKS[name], fmt, inputs))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> Any:
        arguments = (ctx.fmt, ctx.saved_tensors, incoming, ctx.needs_input_grad[2:])
        if _modes.is_direct(*incoming) and not torch.is_grad_enabled():
            return None, None, *_kernels.block_backward(BLOCKS[ctx.block], *arguments)
        return None, None, *block_gradients(ctx.block, *arguments)
