"""Losses for MMRotate and MMDetection configs: `loss_bbox=dict(type="boxloss.MKIoULoss")`.

Importing this module registers them with mmengine.
"""

import contextlib
from typing import Any

import torch
from mmengine.registry import MODELS as ROOT_MODELS
from mmengine.registry import Registry
from torch import Tensor, nn

import boxloss
from boxloss._core.checks import check_weight
from boxloss._core.dtypes import result_dtype
from boxloss._core.options import choice, number
from boxloss._core.spec import REDUCTIONS
from boxloss._core.table import TABLE
from boxloss._core.weighting import per_pair_weight
from boxloss.autograd import loss_spec

MODELS = Registry("model", parent=ROOT_MODELS, scope="boxloss")

_KLD_DIRECTIONS = {"kld": "target_pred", "jd": "mean", "kld_symmax": "max", "kld_symmin": "min"}
_ROWS_WORTH_SELECTING = 4096


def _weighted_rows(weight: Tensor) -> Tensor:
    """Looks at groups of rows first: PyTorch sums long runs several times faster than rows of 5."""
    group, count = 16, len(weight)
    whole = count - count % group
    sizes = torch.linalg.vector_norm(weight[:whole].reshape(whole // group, -1), dim=1)
    grouped = (sizes.nonzero() * group + torch.arange(group, device=weight.device)).flatten()
    rows = torch.cat((grouped, torch.arange(whole, count, device=weight.device)))
    return rows[weight.index_select(0, rows).view(len(rows), -1).any(1)] if len(rows) else rows


def _pair_weights(weight: Tensor | None, pred: Tensor, target: Tensor) -> Tensor:
    """One for each pair of rotated boxes; 0 for padding."""
    real, dtype = (target[..., 2:4] != 0).all(-1), result_dtype(pred, target, weight)
    return real.to(dtype) if weight is None else per_pair_weight(weight, pred, dtype).where(real, 0)


def _reduce(losses: Tensor, reduction: str, avg_factor: float | Tensor | None) -> Tensor:
    if reduction == "none":
        return losses
    if avg_factor is None:
        return losses.sum()
    if not isinstance(avg_factor, Tensor):
        return losses.sum() * (1 / avg_factor if avg_factor else 0)
    return losses.sum() * torch.where(avg_factor == 0, 0, 1 / avg_factor.to(losses.dtype))


class _HeadLoss(nn.Module):
    """A loss of ours behind the call that MMDetection's heads make."""

    def __init__(self, name: str, reduction: str, loss_weight: float, **options: Any) -> None:
        super().__init__()
        loss_spec(name, reduction=reduction, **options)
        self.name, self.options = name, options
        self.reduction, self.loss_weight = reduction, number("loss_weight", loss_weight)

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        return self._evaluate([pred, target], weight, avg_factor, reduction_override)

    def _evaluate(
        self,
        boxes: list[Tensor],
        weight: Tensor | None,
        avg_factor: float | Tensor | None,
        reduction_override: str | None,
    ) -> Tensor:
        reduction, pred = reduction_override or self.reduction, boxes[0]
        choice("reduction_override", reduction, REDUCTIONS)
        if reduction != "mean":
            avg_factor = None
        elif avg_factor is None:
            avg_factor = pred.shape[:-1].numel()  # their mean counts rows of weight 0 too
        elif isinstance(avg_factor, Tensor):
            avg_factor = avg_factor.reshape(())

        if weight is not None:
            weight = weight if weight.is_floating_point() else weight.float()
            check_weight(weight, pred)
            # A dense head passes every anchor. On the CPU, finding the positives needs no sync.
            many = pred.dim() == 2 and len(pred) > _ROWS_WORTH_SELECTING
            if many and pred.is_cpu and reduction != "none":
                rows = _weighted_rows(weight)
                few_weights, *few = (tensor.index_select(0, rows) for tensor in (weight, *boxes))
                # After an error all rows are tried, so that the message names the caller's row.
                with contextlib.suppress(ValueError):
                    return self._weighted(few, few_weights, reduction, avg_factor)
        return self._weighted(boxes, weight, reduction, avg_factor)

    def _weighted(
        self,
        boxes: list[Tensor],
        weight: Tensor | None,
        reduction: str,
        avg_factor: float | Tensor | None,
    ) -> Tensor:
        loss = self._loss(boxes, weight=weight, reduction=reduction, avg_factor=avg_factor)
        return loss * self.loss_weight

    def _loss(self, boxes: list[Tensor], weight: Tensor | None, **reducing: Any) -> Tensor:
        loss: Tensor = getattr(boxloss, self.name)(
            *boxes, weight=weight, **reducing, **self.options
        )
        return loss

    def extra_repr(self) -> str:
        settings = {**self.options, "reduction": self.reduction, "loss_weight": self.loss_weight}
        return ", ".join(f"{key}={value!r}" for key, value in settings.items())


class _KalmanLoss(_HeadLoss):
    """Smooth L1 on the encoded centre offsets, plus a shape loss on the decoded boxes."""

    def __init__(
        self, name: str, reduction: str, loss_weight: float, beta: float, **options: Any
    ) -> None:
        super().__init__(name, reduction, loss_weight, center_weight=0.0, **options)
        self.beta = number("beta", beta)

    def forward(  # type: ignore[override]
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
        pred_decode: Tensor | None = None,
        targets_decode: Tensor | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        if pred_decode is None or targets_decode is None:
            raise ValueError(
                f"{type(self).__name__} needs pred_decode and targets_decode; "
                "set loss_bbox_type='kfiou' in the head"
            )
        boxes = [pred, target, pred_decode, targets_decode]
        return self._evaluate(boxes, weight, avg_factor, reduction_override)

    def _loss(self, boxes: list[Tensor], weight: Tensor | None, **reducing: Any) -> Tensor:
        shape = super()._loss(boxes[2:], weight, **reducing)
        weight = _pair_weights(weight, *boxes[2:])
        offset = boxes[0][..., :2].to(shape.dtype) - boxes[1][..., :2]
        offset = offset.where(weight[..., None] != 0, 0)
        centre = nn.functional.smooth_l1_loss(
            offset, torch.zeros_like(offset), reduction="none", beta=self.beta
        )
        return shape + _reduce(centre.sum(-1) * weight, **reducing)


@MODELS.register_module()
class MKIoULoss(_KalmanLoss):
    """Eq. 13 of the MKIoU paper, for heads with `loss_bbox_type="kfiou"`."""

    def __init__(
        self,
        alpha: float = 3.0,
        ga_weight: float = 0.3,
        ga_lambda: float = 3.0,
        beta: float = 1 / 9,
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        options = {"alpha": alpha, "ga_weight": ga_weight, "ga_lambda": ga_lambda}
        super().__init__("mkiou", reduction, loss_weight, beta, **options)


@MODELS.register_module()
class KFLoss(_KalmanLoss):
    """Stands in for MMRotate's `KFLoss`."""

    def __init__(
        self,
        fun: str = "none",
        reduction: str = "mean",
        loss_weight: float = 1.0,
        beta: float = 1 / 9,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> None:
        TABLE["kfiou"].options["transform"].checked("fun", fun)
        options = {"transform": fun, "ga_weight": ga_weight, "ga_lambda": ga_lambda}
        super().__init__("kfiou", reduction, loss_weight, beta, **options)


@MODELS.register_module()
class GDLoss(_HeadLoss):
    """Stands in for MMRotate's `GDLoss`. `normalize` belongs to "gwd", `sqrt` to the others."""

    def __init__(
        self,
        loss_type: str,
        representation: str = "xy_wh_r",
        fun: str = "log1p",
        tau: float = 0.0,
        alpha: float = 1.0,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        normalize: bool = True,
        sqrt: bool = True,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> None:
        choice("loss_type", loss_type, ("gwd", *_KLD_DIRECTIONS))
        choice("representation", representation, ("xy_wh_r",))
        TABLE["gwd"].options["transform"].checked("fun", fun)
        # The kernel gives the distance; their `fun` may follow a root, which ours cannot.
        distance: dict[str, Any] = {"transform": "none", "tau": None}
        if loss_type == "gwd":
            distance["normalize"] = normalize
        else:
            distance.update(
                direction=_KLD_DIRECTIONS[loss_type], transform="sqrt" if sqrt else "none"
            )
        super().__init__("gwd" if loss_type == "gwd" else "kld", reduction, loss_weight, **distance)
        self.fun, self.tau, self.alpha = fun, number("tau", tau), number("alpha", alpha, 1e-6)
        self.angle = boxloss.nn.GaussianAngleLoss(
            reduction="none", ga_weight=ga_weight, ga_lambda=ga_lambda
        )

    def _loss(self, boxes: list[Tensor], weight: Tensor | None, **reducing: Any) -> Tensor:
        pred, target = boxes
        weight = _pair_weights(weight, pred, target)
        if self.alpha != 1:  # it weighs the shape against the centre
            pred = pred.to(weight.dtype)
            centre = target[..., :2] + (pred[..., :2] - target[..., :2]) / self.alpha
            pred = torch.cat((centre, pred[..., 2:]), -1)
        counted = weight != 0
        losses = super()._loss([pred, target], weight=counted, reduction="none")
        if self.name == "gwd" and self.alpha != 1:
            losses = losses * self.alpha
        if self.fun == "log1p":
            losses = losses.log1p()
        elif self.fun == "sqrt":
            losses = losses.clamp(min=torch.finfo(losses.dtype).tiny).sqrt()
        if self.tau >= 1:
            losses = 1 - 1 / (self.tau + losses)
        if self.angle.ga_weight:
            losses = losses + self.angle(pred, target, counted)
        return _reduce(losses * weight, **reducing)


@MODELS.register_module()
class RotatedIoULoss(_HeadLoss):
    """Stands in for MMRotate's `RotatedIoULoss`."""

    def __init__(
        self,
        linear: bool = False,
        eps: float = 1e-6,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        mode: str = "log",
    ) -> None:
        mode = "linear" if linear else mode
        TABLE["rotated_iou"].options["transform"].checked("mode", mode)
        if mode == "log" and eps != 1e-6:
            raise ValueError(f"eps must be 1e-6, the floor of the IoU in mode='log'; got {eps}")
        super().__init__("rotated_iou", reduction, loss_weight, transform=mode)


@MODELS.register_module()
class CoIoULoss(_HeadLoss):
    """`boxloss.coiou` for MMDetection heads with `reg_decoded_bbox=True`."""

    def __init__(
        self, alpha: float = 0.8, reduction: str = "mean", loss_weight: float = 1.0
    ) -> None:
        super().__init__("coiou", reduction, loss_weight, alpha=alpha)
