"""The operator of every loss, and of `overlap`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, float32

from boxloss._core.checks import broadcast_shape, check_pairs
from boxloss._core.dtypes import FLOATS, arithmetic_dtype, result_dtype
from boxloss._core.spec import Spec
from boxloss._core.weighting import factor_tensor, raise_on_negative, weigh_and_reduce
from boxloss._reference import rules
from boxloss._runtime.backends import Backend, backend_of, settings_for
from boxloss._runtime.operator import Gradients, Inputs, OnePass, fitted
from boxloss._runtime.registry import register
from boxloss._runtime.router import Route, run

# empty_like takes half the time of new_empty, and small calls are made of such differences.
_HOST_SCALARS = {dtype: torch.empty((), dtype=dtype, device="cpu") for dtype in FLOATS}


def _allocate(spec: Spec, pred: Tensor, target: Tensor, dtype: torch.dtype, needs: Any) -> Any:
    """The pairs' shape, the loss, and a gradient or None for each pair's two boxes."""
    shape: Any = broadcast_shape(pred.shape, target.shape) if spec.similarity else pred.shape
    plain = type(pred) is Tensor
    if spec.reduction == "none":
        loss = pred.new_empty(shape[:-1], dtype=dtype)
    elif plain and pred.is_cpu:
        loss = torch.empty_like(_HOST_SCALARS[dtype])
    else:
        loss = pred.new_empty((), dtype=dtype)
    by_pred = None
    if needs[0]:
        alike = plain and pred.dtype is dtype and not spec.similarity and pred.is_contiguous()
        by_pred = torch.empty_like(pred) if alike else pred.new_empty(shape, dtype=dtype)
    return shape, loss, by_pred, pred.new_empty(shape, dtype=dtype) if needs[1] else None


def _finished(
    backend: Backend, kept: Tensor, correction: Any, incoming: Tensor, boxes: Tensor
) -> Any:
    broadcast = boxes.shape != kept.shape
    gradient = kept if broadcast or boxes.dtype is kept.dtype else boxes.new_empty(boxes.shape)
    backend.launch(backend.rescale, kept, kept, correction, incoming, gradient)
    return fitted(gradient, boxes) if broadcast else gradient


class Pairs(OnePass):
    name = "loss"
    inputs = {"pred": 1, "target": 1, "weight?": 0, "avg_factor?": 0}
    differentiable = 2
    check = staticmethod(check_pairs)  # type: ignore[assignment]

    def allocate(self, spec: Spec, *inputs: Any) -> list[Tensor]:
        dtype, needs = result_dtype(*inputs[:3]), spec.needs or (False, False)
        return [
            it for it in _allocate(spec, inputs[0], inputs[1], dtype, needs)[1:] if it is not None
        ]

    def reference(self, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        return [rules.pairs(spec, *inputs)]

    def decomposed(self, rows: Any, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        return [weigh_and_reduce(lambda *arguments: rows(*arguments, None)[0], spec, *inputs)]

    def compute_keeping(self, spec: Spec, inputs: Inputs, needs: Sequence[bool]) -> tuple[Any, ...]:
        pred, target, weight, avg_factor = inputs
        arithmetic = arithmetic_dtype(pred, target, weight)
        dtype = arithmetic if arithmetic is float32 else result_dtype(pred, target, weight)
        settings = settings_for(spec, arithmetic, dtype)
        shape, loss, by_pred, by_target = _allocate(spec, pred, target, dtype, needs)
        backend, reduces = backend_of(pred), spec.reduction != "none"
        divisor, scratch = avg_factor, None
        if spec.reduction != "mean":
            divisor, avg_factor = 1.0, None
        elif divisor is not None and divisor.is_cpu and not pred.is_cpu:
            divisor = float(divisor)
        if reduces and backend.is_queued:
            size = backend.pair_scratch(shape.numel() // shape[-1])
            scratch = pred.new_empty(size, dtype=torch.uint8)
        correction, negative = backend.launch(
            backend.pairs, pred, settings, shape, pred, target, weight, divisor, reduces, 0,
            loss, by_pred, by_target, scratch,
        )  # fmt: skip
        if (negative and not spec.traced) or (torch.is_anomaly_enabled() and not spec.similarity):
            raise_on_negative(spec.fmt, pred, target, weight, avg_factor)
        if scratch is not None and divisor is None:
            correction = scratch
        return loss, (backend, correction, by_pred, by_target)

    def finish(self, kept: Sequence[Any], inputs: Inputs, incoming: Tensor) -> Gradients:
        backend, correction, by_pred, by_target = kept
        if by_pred is not None:
            by_pred = _finished(backend, by_pred, correction, incoming, inputs[0])
        if by_target is not None:
            by_target = _finished(backend, by_target, correction, incoming, inputs[1])
        return by_pred, by_target

    def compute(self, spec: Spec, inputs: Inputs) -> list[Tensor]:
        if not spec.needs:
            return [self.compute_keeping(spec, inputs, (False, False))[0]]
        loss, (backend, correction, *gradients) = self.compute_keeping(spec, inputs, spec.needs)
        kept = [gradient for gradient in gradients if gradient is not None]
        if isinstance(correction, Tensor) or correction != 1:
            for gradient in kept:
                backend.launch(backend.rescale, gradient, gradient, correction, None, gradient)
        return [loss, *kept]

    def gradients(self, backend: Backend, spec: Spec, *tensors: Any) -> Gradients:
        *inputs, incoming = tensors
        return self.finish(self.compute_keeping(spec, inputs, spec.needs)[1], inputs, incoming)


PAIRS = register(Pairs())


def run_loss(
    spec: Spec,
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None,
    avg_factor: float | Tensor | None,
    route: Route = run,
) -> Tensor:
    factor = None if avg_factor is None else factor_tensor(avg_factor, pred)
    return route(PAIRS, spec, pred, target, weight, factor)[0]
