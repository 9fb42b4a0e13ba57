"""The public face of every loss: its signature, its defaults and the checks of its options."""

from collections.abc import Callable
from typing import Generic, TypeVar

from torch import Tensor

from boxloss._spec import (
    ALIGNED_FORMATS,
    DISTANCE_TRANSFORMS,
    IOU_TRANSFORMS,
    KFIOU_TRANSFORMS,
    KLD_DIRECTIONS,
    ROTATED_FORMATS,
    LossSpec,
    checked_spec,
    choice,
    flag,
    four_minus,
    number,
)

Result = TypeVar("Result")
Evaluate = Callable[[LossSpec, Tensor, Tensor, Tensor | None, float | Tensor | None], Result]


def _center(weight: float, beta: float) -> tuple[float, float]:
    return number("center_weight", weight), number("center_beta", beta)


def _angle(weight: float, sharpness: float) -> tuple[float, float]:
    return number("ga_weight", weight), number("ga_lambda", sharpness)


def _distance(transform: str, tau: float | None) -> tuple[float, float]:
    function = choice("transform", transform, DISTANCE_TRANSFORMS)
    return function, 0.0 if tau is None else number("tau (None for no tau)", tau, 1.0)


class Losses(Generic[Result]):
    """`boxloss.mkiou` and `boxloss.reference.mkiou` are one method of two instances."""

    def __init__(self, evaluate: Evaluate[Result]) -> None:
        self._evaluate = evaluate

    def mkiou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        alpha: float = 3.0,
        center_weight: float = 1.0,
        center_beta: float = 1 / 9,
        ga_weight: float = 0.3,
        ga_lambda: float = 3.0,
    ) -> Result:
        """Modulated Kalman IoU loss, with a centre term and the Gaussian Angle term.

        `alpha` (below 4) sharpens the loss near a match. `center_weight` and `center_beta` are
        the centre term's weight and Smooth L1 threshold; `ga_*` are as in `gaussian_angle`.
        """
        options = (
            four_minus(alpha),
            *_center(center_weight, center_beta),
            *_angle(ga_weight, ga_lambda),
        )
        spec = checked_spec("mkiou", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def gaussian_angle(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        ga_weight: float = 0.3,
        ga_lambda: float = 3.0,
    ) -> Result:
        """Gaussian Angle loss, which turns predictions of near-square targets the right way.

        `ga_weight` is its largest value. A larger `ga_lambda` confines it to squarer targets.
        """
        options = _angle(ga_weight, ga_lambda)
        spec = checked_spec("gaussian_angle", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def kfiou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        transform: str = "none",
        center_weight: float = 1.0,
        center_beta: float = 1 / 9,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> Result:
        """Kalman filter IoU loss, with the centre term of `mkiou`.

        `transform` is "none" (1 - K, which is 2/3 at a match), "exp" or "ln".
        """
        options = (
            choice("transform", transform, KFIOU_TRANSFORMS),
            *_center(center_weight, center_beta),
            *_angle(ga_weight, ga_lambda),
        )
        spec = checked_spec("kfiou", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def gwd(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        transform: str = "log1p",
        tau: float | None = None,
        normalize: bool = True,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> Result:
        """Gaussian Wasserstein distance loss.

        `transform` ("log1p", "sqrt", "none") gives f; with `tau` the loss is 1 - 1 / (tau + f).
        `normalize` divides the distance by the geometric mean of the four sides.
        """
        options = (
            flag("normalize", normalize),
            *_distance(transform, tau),
            *_angle(ga_weight, ga_lambda),
        )
        spec = checked_spec("gwd", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def kld(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        transform: str = "log1p",
        tau: float | None = 1.0,
        direction: str = "target_pred",
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> Result:
        """Kullback-Leibler divergence loss; `transform` and `tau` are as in `gwd`.

        `direction` is "target_pred" for KL(target || pred), "pred_target", or the "mean", "max"
        or "min" of the two.
        """
        options = (
            choice("direction", direction, KLD_DIRECTIONS),
            *_distance(transform, tau),
            *_angle(ga_weight, ga_lambda),
        )
        spec = checked_spec("kld", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def probiou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        min_variance: float = 0.0,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> Result:
        """ProbIoU loss: the Hellinger distance, with variances side**2 / 12 + `min_variance`."""
        options = (number("min_variance", min_variance), *_angle(ga_weight, ga_lambda))
        spec = checked_spec("probiou", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def rotated_iou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "cxcywha",
        transform: str = "linear",
    ) -> Result:
        """Exact IoU loss: 1 - IoU ("linear"), 1 - IoU**2 ("square") or -ln IoU ("log")."""
        options = (choice("transform", transform, IOU_TRANSFORMS),)
        spec = checked_spec("rotated_iou", options, fmt, ROTATED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def coiou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "xyxy",
        alpha: float = 0.8,
    ) -> Result:
        """Coverage-IoU loss. `alpha` weighs IoU against coverage of the target."""
        options = (number("alpha", alpha, 0.0, 1.0),)
        spec = checked_spec("coiou", options, fmt, ALIGNED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def iou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "xyxy",
    ) -> Result:
        """IoU loss of axis-aligned boxes."""
        spec = checked_spec("iou", (), fmt, ALIGNED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def giou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "xyxy",
    ) -> Result:
        """Generalised IoU loss."""
        spec = checked_spec("giou", (), fmt, ALIGNED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def diou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "xyxy",
    ) -> Result:
        """Distance IoU loss."""
        spec = checked_spec("diou", (), fmt, ALIGNED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)

    def ciou(
        self,
        pred: Tensor,
        target: Tensor,
        *,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | Tensor | None = None,
        fmt: str = "xyxy",
    ) -> Result:
        """Complete IoU loss. Its trade-off factor is constant in the gradient."""
        spec = checked_spec("ciou", (), fmt, ALIGNED_FORMATS, reduction)
        return self._evaluate(spec, pred, target, weight, avg_factor)
