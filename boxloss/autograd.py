"""The `torch.autograd.Function`s behind the losses and building blocks.

Each `apply` checks its arguments and picks its route just as the top-level functions do.
"""

from typing import Any

from torch import Tensor

from boxloss import _dispatch
from boxloss._functions import FusedBlock, FusedPairs
from boxloss._losses import Losses
from boxloss._spec import ROTATED_FORMATS, LossSpec, choice

__all__ = ["LOSS_NAMES", "BoxLoss", "KalmanCovariance", "LossSpec", "ToGaussian", "loss_spec"]

_SPECS = Losses(lambda spec, *tensors: spec)
LOSS_NAMES = tuple(name for name in vars(Losses) if not name.startswith("_"))


def loss_spec(name: str, **settings: Any) -> LossSpec:
    """The loss of that name with its `reduction`, `fmt` and options, for `BoxLoss.apply`."""
    choice("name", name, LOSS_NAMES)
    spec: LossSpec = getattr(_SPECS, name)(None, None, weight=None, avg_factor=None, **settings)
    return spec


class BoxLoss(FusedPairs):
    """Every loss: `BoxLoss.apply(pred, target, weight, avg_factor, loss_spec("mkiou"))`."""

    @classmethod
    def apply(
        cls,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None,
        avg_factor: float | Tensor | None,
        spec: LossSpec,
    ) -> Tensor:
        if not isinstance(spec, LossSpec):
            raise TypeError(f"spec must come from loss_spec(); got {type(spec).__name__}")
        return _dispatch.pairs(spec, pred, target, weight, avg_factor)


class ToGaussian(FusedBlock):
    """`mean, covariance = ToGaussian.apply(boxes, fmt)`."""

    @classmethod
    def apply(cls, boxes: Tensor, fmt: str = "cxcywha") -> tuple[Tensor, ...]:
        return _dispatch.block("to_gaussian", fmt, (boxes,))


class KalmanCovariance(FusedBlock):
    """`covariance = KalmanCovariance.apply(cov_a, cov_b)`."""

    @classmethod
    def apply(cls, cov_a: Tensor, cov_b: Tensor) -> Tensor:
        return _dispatch.block("kalman_covariance", ROTATED_FORMATS[0], (cov_a, cov_b))[0]
