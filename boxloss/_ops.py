"""The kernels as registered operators: what tracers, tensor subclasses and meta tensors call."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from boxloss import _kernels, _modes
from boxloss._checks import arithmetic_dtype
from boxloss._spec import BLOCKS, LossSpec

_library = torch.library.Library("boxloss", "DEF")  # type: ignore[no-untyped-call]
_SPEC = "str name, float[] options, str fmt, bool similarity, str reduction"
_PAIRS = "Tensor pred, Tensor target, Tensor? weight"


def _define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = schema.partition("(")[0]
    _library.define(schema)

    def guarded(*arguments: Any) -> Any:
        # An operator would drop the tangents. Calls that can see them take the reference.
        if name != "matrix" and _modes.in_forward_mode():
            raise RuntimeError(
                "forward-mode derivatives cannot pass through a traced boxloss call; "
                "call boxloss directly, or trace boxloss.reference"
            )
        return kernel(*arguments)

    for device in ("CPU", "CUDA"):
        _library.impl(name, guarded, device)
    torch.library.register_fake(f"boxloss::{name}", fake, lib=_library)
    return getattr(torch.ops.boxloss, name).default


def spec_from(fields: Sequence[Any]) -> LossSpec:
    name, options, *rest = fields
    return LossSpec(name, tuple(options), *rest)


def _or_empty(gradients: Sequence[Tensor | None], like: Tensor) -> tuple[Tensor, ...]:
    """An operator cannot return None, so a gradient that is not needed is an empty tensor."""
    return tuple(like.new_empty(0) if gradient is None else gradient for gradient in gradients)


def _fake_gradients(inputs: Sequence[Tensor], needs: Sequence[bool]) -> tuple[Tensor, ...]:
    pairs = zip(inputs, needs, strict=True)
    return _or_empty([x.new_empty(x.shape) if needed else None for x, needed in pairs], inputs[0])


def _pairs(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: Tensor | None,
    may_raise: bool,
    *spec: Any,
) -> tuple[Tensor, Tensor]:
    loss, divisor, *_ = _kernels.pairs_forward(
        spec_from(spec), pred, target, weight, avg_factor, may_raise
    )
    return loss, divisor if isinstance(divisor, Tensor) else loss.new_full((), divisor)


def _fake_pairs(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: Tensor | None,
    may_raise: bool,
    *fields: Any,
) -> tuple[Tensor, Tensor]:
    spec, dtype = spec_from(fields), arithmetic_dtype(pred, target, weight)
    shape = _kernels.pair_shape(spec, pred, target)[:-1] if spec.reduction == "none" else ()
    return pred.new_empty(shape, dtype=dtype), pred.new_empty((), dtype=dtype)


def _pairs_backward(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    divisor: Tensor | None,
    incoming: Tensor,
    needs: Sequence[bool],
    *spec: Any,
) -> tuple[Tensor, ...]:
    gradients = _kernels.pairs_backward(
        spec_from(spec), pred, target, weight, 1.0 if divisor is None else divisor, incoming, needs
    )
    return _or_empty(gradients, pred)


def _block_backward(
    name: str, fmt: str, needs: Sequence[bool], *tensors: Tensor
) -> tuple[Tensor, ...]:
    inputs, incoming = tensors[: len(needs)], tensors[len(needs) :]
    gradients = _kernels.block_backward(BLOCKS[name], fmt, inputs, incoming, needs)
    return _or_empty([*gradients, None][:2], inputs[0])


# Returns the loss and what its sum was divided by.
pairs = _define(
    f"pairs({_PAIRS}, Tensor? avg_factor, bool may_raise, {_SPEC}) -> (Tensor, Tensor)",
    _pairs,
    _fake_pairs,
)
pairs_backward = _define(
    f"pairs_backward({_PAIRS}, Tensor? divisor, Tensor incoming, bool[] needs, {_SPEC})"
    " -> (Tensor, Tensor)",
    _pairs_backward,
    lambda pred, target, weight, divisor, incoming, needs, *spec: _fake_gradients(
        (pred, target), needs
    ),
)
block = _define(
    "block(str name, str fmt, Tensor[] inputs) -> Tensor[]",
    lambda name, fmt, inputs: _kernels.block_forward(BLOCKS[name], fmt, inputs),
    lambda name, fmt, inputs: _kernels.new_block_outputs(BLOCKS[name], inputs),
)
# The inputs, then the incoming gradients. Not lists, which is_grads_batched cannot batch.
block_backward = _define(
    "block_backward(str name, str fmt, bool[] needs, Tensor a, Tensor b, Tensor c)"
    " -> (Tensor, Tensor)",
    _block_backward,
    lambda name, fmt, needs, a, b, c: _fake_gradients((a, b), [*needs, False][:2]),
)
matrix = _define(
    f"matrix(Tensor a, Tensor b, SymInt? k, {_SPEC}) -> Tensor[]",
    lambda a, b, k, *spec: _kernels.matrix(spec_from(spec), a, b, k),
    lambda a, b, k, *spec: _kernels.new_matrix_outputs(a, b, k),
)
