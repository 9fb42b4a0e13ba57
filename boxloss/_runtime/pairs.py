"""The operator of every loss, and of `overlap`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from boxloss._core.checks import broadcast_shape, check_pairs
from boxloss._core.dtypes import arithmetic_dtype, result_dtype
from boxloss._core.spec import Spec
from boxloss._core.weighting import factor_tensor, raise_on_negative, weigh_and_reduce
from boxloss._reference import rules
from boxloss._runtime.backends import Backend, backend_of, settings_for
from boxloss._runtime.operator import Gradients, Inputs, OnePass, fitted
from boxloss._runtime.registry import register
from boxloss._runtime.router import Route, run


def _shape(spec: Spec, pred: Tensor, target: Tensor) -> Any:
    return broadcast_shape(pred.shape, target.shape) if spec.similarity else pred.shape


def _allocate(spec: Spec, inputs: Inputs, needs: Sequence[bool]) -> tuple[Any, ...]:
    """The loss, and a gradient or None for each pair's two boxes."""
    pred, target, weight, _ = inputs
    shape, dtype = _shape(spec, pred, target), result_dtype(pred, target, weight)
    return (
        pred.new_empty(shape[:-1] if spec.reduction == "none" else (), dtype=dtype),
        pred.new_empty(shape, dtype=dtype) if needs[0] else None,
        pred.new_empty(shape, dtype=dtype) if needs[1] else None,
    )


class Pairs(OnePass):
    name = "loss"
    inputs = {"pred": 1, "target": 1, "weight?": 0, "avg_factor?": 0}
    differentiable = 2
    check = staticmethod(check_pairs)  # type: ignore[assignment]

    def allocate(self, spec: Spec, *inputs: Any) -> list[Tensor]:
        return [
            it for it in _allocate(spec, inputs, spec.needs or (False, False)) if it is not None
        ]

    def reference(self, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        return [rules.pairs(spec, *inputs)]

    def decomposed(self, rows: Any, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        return [weigh_and_reduce(lambda *arguments: rows(*arguments, None)[0], spec, *inputs)]

    def compute_keeping(self, spec: Spec, inputs: Inputs, needs: Sequence[bool]) -> tuple[Any, ...]:
        pred, target, weight, avg_factor = inputs
        loss, by_pred, by_target = _allocate(spec, inputs, needs)
        backend, reduces, divisor, scratch = (
            backend_of(pred),
            spec.reduction != "none",
            avg_factor,
            None,
        )
        if spec.reduction != "mean":
            divisor, avg_factor = 1.0, None
        elif divisor is not None and divisor.is_cpu and not pred.is_cpu:
            divisor = float(divisor)
        shape = _shape(spec, pred, target)
        if reduces and backend.is_queued:
            scratch = pred.new_empty(
                backend.pair_scratch(shape.numel() // shape[-1]), dtype=torch.uint8
            )
        settings = settings_for(spec, arithmetic_dtype(pred, target, weight), loss.dtype)
        correction, negative = backend.launch(
            backend.pairs, pred, settings, shape, pred, target, weight, divisor, reduces, 0,
            loss, by_pred, by_target, scratch,
        )  # fmt: skip
        if (negative and not spec.traced) or (torch.is_anomaly_enabled() and not spec.similarity):
            raise_on_negative(spec.fmt, pred, target, weight, avg_factor)
        if scratch is not None and divisor is None:
            correction = scratch
        return loss, backend, correction, by_pred, by_target

    def finish(self, kept: Sequence[Any], inputs: Inputs, incoming: Tensor) -> list[Tensor | None]:
        backend, correction, *gradients = kept
        for place, gradient in enumerate(gradients):
            if gradient is None:
                continue
            boxes, result = inputs[place], gradient
            if boxes.dtype is not gradient.dtype and boxes.shape == gradient.shape:
                result = boxes.new_empty(boxes.shape)
            backend.launch(backend.rescale, gradient, gradient, correction, incoming, result)
            gradients[place] = fitted(result, boxes)
        return gradients

    def compute(self, spec: Spec, inputs: Inputs) -> list[Tensor]:
        loss, backend, correction, *gradients = self.compute_keeping(
            spec, inputs, spec.needs or (False, False)
        )
        kept = [gradient for gradient in gradients if gradient is not None]
        if isinstance(correction, Tensor) or correction != 1:
            for gradient in kept:
                backend.launch(backend.rescale, gradient, gradient, correction, None, gradient)
        return [loss, *kept]

    def gradients(self, backend: Backend, spec: Spec, *tensors: Any) -> Gradients:
        *inputs, incoming = tensors
        return self.finish(self.compute_keeping(spec, inputs, spec.needs)[1:], inputs, incoming)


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
