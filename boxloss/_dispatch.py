"""Sends each call down the quickest route that is right for it.

- Plain eager tensors take an autograd Function that calls the kernel directly.
- Tracers, tensor subclasses and meta tensors take the registered operators.
- torch.func takes Functions that it can batch and differentiate again.
- Forward-mode derivatives, and devices without kernels, take the reference.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from boxloss import _kernels, _modes, _ops
from boxloss._backends import has_kernels
from boxloss._blocks import prepare_block
from boxloss._checks import arithmetic_dtype, check_avg_factor, check_pairs
from boxloss._formats import unwrap_pairs
from boxloss._functions import FusedBlock, FusedPairs
from boxloss._gradients import block_operation, pair_operation
from boxloss._spec import LossSpec
from boxloss._transforms import Operation, RowWise, same_rank
from boxloss._weighting import weigh_and_reduce
from boxloss.reference import _blocks as reference_blocks
from boxloss.reference import _matrix as reference_matrix
from boxloss.reference import _rules as reference_rules

# Function.apply without its Python wrapper, which only repeats the tests of is_direct.
_apply_pairs: Callable[..., Tensor] = super(torch.autograd.Function, FusedPairs).apply  # type: ignore[misc]


def _has_memory_for_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu or (tensor.is_cuda and has_kernels(tensor.device))


def _needs_reference(tensor: Tensor) -> bool:
    if _modes.in_forward_mode() or not has_kernels(tensor.device):
        return True
    # torch.compile cannot trace a Function's vmap rule; it fuses the reference instead.
    return _modes.in_transform() and torch.compiler.is_compiling()


def _per_pair(spec: LossSpec, pred: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
    if not _modes.in_transform():
        return pairs(spec, pred, target, mask, None)
    inputs = same_rank(pred, target) + ([] if mask is None else [mask])
    losses: Tensor = RowWise.apply(pair_operation(spec), *inputs)[0]
    return losses


def pairs(
    spec: LossSpec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: float | Tensor | None,
) -> Tensor:
    factors: tuple[Tensor, ...] = () if weight is None else (weight,)
    if avg_factor is not None and isinstance(avg_factor, Tensor):
        factors = (*factors, avg_factor)
    loss: Tensor
    if (
        _modes.is_direct(pred, target, *factors)
        and (pred.is_cpu or _has_memory_for_kernels(pred))
        and not (factors and (factors[0].requires_grad or factors[-1].requires_grad))
    ):
        try:
            if avg_factor is not None:
                check_avg_factor(avg_factor, spec.reduction, pred)
            if (pred.requires_grad or target.requires_grad) and torch.is_grad_enabled():
                return _apply_pairs(pred, target, weight, avg_factor, spec)
            return _kernels.pairs_forward(spec, pred, target, weight, avg_factor, True)[0]
        except (ValueError, RuntimeError) as error:
            refusal = error
        check_pairs(spec, pred, target, weight, avg_factor)  # names the cause, if it is an argument
        raise refusal

    spec, pred, target = unwrap_pairs(spec, pred, target)
    check_pairs(spec, pred, target, weight, avg_factor)
    if _needs_reference(pred):
        loss = reference_rules.checked_pairs(spec, pred, target, weight, avg_factor)
    elif _modes.in_transform() or any(factor.requires_grad for factor in factors):
        loss = weigh_and_reduce(_per_pair, spec, pred, target, weight, avg_factor)
    else:
        if avg_factor is not None and not isinstance(avg_factor, Tensor):
            # A product, because torch.compile would recompile torch.full for every new value.
            avg_factor = (
                pred.new_ones((), dtype=arithmetic_dtype(pred, target, weight)) * avg_factor
            )
        loss = _ops.pairs(pred, target, weight, avg_factor, not _modes.is_traced(), *spec)[0]
    return loss


def block(name: str, fmt: str, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    fmt, inputs = prepare_block(name, fmt, inputs)
    if _modes.is_direct(*inputs) and _has_memory_for_kernels(inputs[0]):
        return tuple(FusedBlock.apply(name, fmt, *inputs))
    if _needs_reference(inputs[0]):
        return reference_blocks.checked_block(name, fmt, inputs)
    if _modes.in_transform():
        return tuple(RowWise.apply(block_operation(name, fmt), *same_rank(*inputs)))
    return tuple(_ops.block(name, fmt, list(inputs)))


def matrix(spec: LossSpec, a: Tensor, b: Tensor, k: int | None) -> tuple[Tensor, ...]:
    if _modes.is_direct(a, b) and _has_memory_for_kernels(a):
        return tuple(_kernels.matrix(spec, a, b, k))
    if _needs_reference(a):
        return reference_matrix.matrix(spec, a, b, k)
    if _modes.in_transform():
        # Both are detached, so only the forward function is ever called.
        return tuple(RowWise.apply(Operation(lambda a, b: _ops.matrix(a, b, k, *spec)), a, b))
    return tuple(_ops.matrix(a, b, k, *spec))
