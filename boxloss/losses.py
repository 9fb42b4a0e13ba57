"""The losses. Each function's decorator is its record in the table."""

from torch import Tensor

from boxloss._core.declaring import loss
from boxloss._core.kinds import ALIGNED, CUBOID, QUADRILATERAL, ROTATED
from boxloss._core.options import BelowFour, Flag, NumberOrNone, Option, Words
from boxloss._core.spec import loss_spec
from boxloss._runtime.pairs import run_loss

__all__ = [
    "ciou",
    "coiou",
    "diou",
    "diou3d",
    "gaussian_angle",
    "giou",
    "giou3d",
    "gwd",
    "iou",
    "iou3d",
    "kfiou",
    "kld",
    "mkiou",
    "probiou",
    "quad_iou",
    "rotated_diou",
    "rotated_giou",
    "rotated_iou",
]

_CENTER = {"center_weight": Option(), "center_beta": Option()}
_ANGLE = {"ga_weight": Option(), "ga_lambda": Option()}
_DISTANCE = {"transform": Words("log1p", "sqrt", "none"), "tau": NumberOrNone(low=1.0)}
_DIRECTION = Words("target_pred", "pred_target", "mean", "max", "min")


@loss(
    ROTATED,
    {"alpha": BelowFour(), **_CENTER, **_ANGLE},
    is_metric=True,
    metric_options=("alpha",),
    smooth_at_match=True,
)
def mkiou(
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
) -> Tensor:
    """Modulated Kalman IoU loss of rotated boxes, with a centre term and an angle term.

    Args:
        alpha: Below 4. A larger value makes the loss sharper near a match.
        center_weight: The weight of the term that pulls the centres together.
        center_beta: That term's Smooth L1 threshold, as a share of the target's sides.
        ga_weight: The largest value of the Gaussian Angle term, which recovers a square's angle.
        ga_lambda: A larger value confines that term to squarer targets.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.mkiou(pred, target)
        tensor(0.1267)
    """
    spec = loss_spec(
        "mkiou",
        fmt,
        reduction,
        alpha=alpha,
        center_weight=center_weight,
        center_beta=center_beta,
        ga_weight=ga_weight,
        ga_lambda=ga_lambda,
    )
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ROTATED, _ANGLE, regrows=False, smooth_at_match=True)
def gaussian_angle(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "cxcywha",
    ga_weight: float = 0.3,
    ga_lambda: float = 3.0,
) -> Tensor:
    """Gaussian Angle loss, which turns the predictions of near-square targets the right way.

    Args:
        ga_weight: The largest value of the Gaussian Angle term, which recovers a square's angle.
        ga_lambda: A larger value confines that term to squarer targets.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 40.0, 0.5]])
        >>> boxloss.gaussian_angle(pred, target)
        tensor(0.0455)
    """
    spec = loss_spec("gaussian_angle", fmt, reduction, ga_weight=ga_weight, ga_lambda=ga_lambda)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(
    ROTATED,
    {"transform": Words("none", "exp", "ln"), **_CENTER, **_ANGLE},
    is_metric=True,
    smooth_at_match=True,
)
def kfiou(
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
) -> Tensor:
    """Kalman filter IoU loss of rotated boxes, with a centre term.

    Args:
        transform: "none" for 1 - KFIoU, which is 2/3 at a match, "exp" for exp(1 - KFIoU) - 1, or
            "ln" for -ln KFIoU.
        center_weight: The weight of the term that pulls the centres together.
        center_beta: That term's Smooth L1 threshold, as a share of the target's sides.
        ga_weight: The largest value of the Gaussian Angle term, which recovers a square's angle.
        ga_lambda: A larger value confines that term to squarer targets.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.kfiou(pred, target)
        tensor(0.7509)
    """
    spec = loss_spec(
        "kfiou",
        fmt,
        reduction,
        transform=transform,
        center_weight=center_weight,
        center_beta=center_beta,
        ga_weight=ga_weight,
        ga_lambda=ga_lambda,
    )
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ROTATED, {"normalize": Flag(), **_DISTANCE, **_ANGLE})
def gwd(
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
) -> Tensor:
    """Gaussian Wasserstein distance loss of rotated boxes.

    Args:
        transform: "log1p", "sqrt" or "none": the function f that is applied to the distance.
        tau: None for the loss f, or a number from 1 up for 1 - 1 / (tau + f).
        normalize: Whether the distance is divided by the geometric mean of the four sides.
        ga_weight: The largest value of the Gaussian Angle term, which recovers a square's angle.
        ga_lambda: A larger value confines that term to squarer targets.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.gwd(pred, target)
        tensor(0.1406)
    """
    spec = loss_spec(
        "gwd",
        fmt,
        reduction,
        transform=transform,
        tau=tau,
        normalize=normalize,
        ga_weight=ga_weight,
        ga_lambda=ga_lambda,
    )
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ROTATED, {"direction": _DIRECTION, **_DISTANCE, **_ANGLE}, smooth_at_match=True)
def kld(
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
) -> Tensor:
    """Kullback-Leibler divergence loss of rotated boxes.

    Args:
        transform: "log1p", "sqrt" or "none": the function f that is applied to the distance.
        tau: None for the loss f, or a number from 1 up for 1 - 1 / (tau + f).
        direction: "target_pred" for KL(target || pred), "pred_target" for the reverse, or the
            "mean", "max" or "min" of the two.
        ga_weight: The largest value of the Gaussian Angle term, which recovers a square's angle.
        ga_lambda: A larger value confines that term to squarer targets.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.kld(pred, target)
        tensor(0.0712)
    """
    spec = loss_spec(
        "kld",
        fmt,
        reduction,
        transform=transform,
        tau=tau,
        direction=direction,
        ga_weight=ga_weight,
        ga_lambda=ga_lambda,
    )
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(
    ROTATED,
    {"min_variance": Option(), **_ANGLE},
    is_pairwise=True,
    metric_options=("min_variance",),
)
def probiou(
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
) -> Tensor:
    """ProbIoU loss of rotated boxes: the Hellinger distance between their Gaussians.

    Args:
        min_variance: Added to each variance, which is side**2 / 12.
        ga_weight: The largest value of the Gaussian Angle term, which recovers a square's angle.
        ga_lambda: A larger value confines that term to squarer targets.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.probiou(pred, target)
        tensor(0.1899)
    """
    spec = loss_spec(
        "probiou",
        fmt,
        reduction,
        min_variance=min_variance,
        ga_weight=ga_weight,
        ga_lambda=ga_lambda,
    )
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ROTATED, {"transform": Words("linear", "square", "log")}, is_pairwise=True)
def rotated_iou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "cxcywha",
    transform: str = "linear",
) -> Tensor:
    """Exact IoU loss of rotated boxes.

    Args:
        transform: "linear" for 1 - IoU, "square" for 1 - IoU**2, or "log" for -ln IoU.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.rotated_iou(pred, target)
        tensor(0.2997)
    """
    spec = loss_spec("rotated_iou", fmt, reduction, transform=transform)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ROTATED, is_pairwise=True, lowest=-1.0)
def rotated_giou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "cxcywha",
) -> Tensor:
    """Generalised IoU loss of rotated boxes, which adds the empty share of their convex hull.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.rotated_giou(pred, target)
        tensor(0.3448)
    """
    spec = loss_spec("rotated_giou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ROTATED, is_pairwise=True, lowest=-1.0)
def rotated_diou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "cxcywha",
) -> Tensor:
    """Distance IoU loss of rotated boxes, which adds the distance between the centres.

    Example:
        >>> pred = torch.tensor([[52.0, 48.0, 36.0, 22.0, 0.3]])
        >>> target = torch.tensor([[50.0, 50.0, 40.0, 20.0, 0.5]])
        >>> boxloss.rotated_diou(pred, target)
        tensor(0.3029)
    """
    spec = loss_spec("rotated_diou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ALIGNED, {"alpha": Option(high=1.0)})
def coiou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "xyxy",
    alpha: float = 0.8,
) -> Tensor:
    """Coverage-IoU loss of axis-aligned boxes.

    Args:
        alpha: From 0 to 1: the weight of IoU, against that of the coverage of the target.

    Example:
        >>> pred = torch.tensor([[10.0, 10.0, 50.0, 30.0]])
        >>> target = torch.tensor([[14.0, 12.0, 50.0, 36.0]])
        >>> boxloss.coiou(pred, target)
        tensor(0.3501)
    """
    spec = loss_spec("coiou", fmt, reduction, alpha=alpha)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ALIGNED, is_pairwise=True)
def iou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """IoU loss of axis-aligned boxes: 1 - IoU.

    Example:
        >>> pred = torch.tensor([[10.0, 10.0, 50.0, 30.0]])
        >>> target = torch.tensor([[14.0, 12.0, 50.0, 36.0]])
        >>> boxloss.iou(pred, target)
        tensor(0.3622)
    """
    spec = loss_spec("iou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ALIGNED, is_pairwise=True, lowest=-1.0)
def giou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """Generalised IoU loss of axis-aligned boxes, which adds the enclosing box's empty share.

    Example:
        >>> pred = torch.tensor([[10.0, 10.0, 50.0, 30.0]])
        >>> target = torch.tensor([[14.0, 12.0, 50.0, 36.0]])
        >>> boxloss.giou(pred, target)
        tensor(0.3853)
    """
    spec = loss_spec("giou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ALIGNED, is_pairwise=True, lowest=-1.0)
def diou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """Distance IoU loss of axis-aligned boxes, which adds the distance between the centres.

    Example:
        >>> pred = torch.tensor([[10.0, 10.0, 50.0, 30.0]])
        >>> target = torch.tensor([[14.0, 12.0, 50.0, 36.0]])
        >>> boxloss.diou(pred, target)
        tensor(0.3710)
    """
    spec = loss_spec("diou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(ALIGNED, is_pairwise=True, lowest=-1.5)
def ciou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "xyxy",
) -> Tensor:
    """Complete IoU loss of axis-aligned boxes: `diou` with a term for the aspect ratio.

    Example:
        >>> pred = torch.tensor([[10.0, 10.0, 50.0, 30.0]])
        >>> target = torch.tensor([[14.0, 12.0, 50.0, 36.0]])
        >>> boxloss.ciou(pred, target)
        tensor(0.3711)
    """
    spec = loss_spec("ciou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(CUBOID, is_pairwise=True)
def iou3d(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "center3d",
) -> Tensor:
    """Exact IoU loss of upright 3-D boxes: 1 - IoU.

    Example:
        >>> pred = torch.tensor([[10.2, 4.9, -0.7, 4.2, 1.7, 1.6, 0.3]])
        >>> target = torch.tensor([[10.0, 5.0, -0.8, 4.0, 1.8, 1.5, 0.4]])
        >>> boxloss.iou3d(pred, target)
        tensor(0.3106)
    """
    spec = loss_spec("iou3d", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(CUBOID, is_pairwise=True, lowest=-1.0)
def giou3d(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "center3d",
) -> Tensor:
    """Generalised IoU loss of 3-D boxes, which adds the empty share of the prism around both.

    Example:
        >>> pred = torch.tensor([[10.2, 4.9, -0.7, 4.2, 1.7, 1.6, 0.3]])
        >>> target = torch.tensor([[10.0, 5.0, -0.8, 4.0, 1.8, 1.5, 0.4]])
        >>> boxloss.giou3d(pred, target)
        tensor(0.3522)
    """
    spec = loss_spec("giou3d", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(CUBOID, is_pairwise=True, lowest=-1.0)
def diou3d(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "center3d",
) -> Tensor:
    """Distance IoU loss of upright 3-D boxes, which adds the distance between the centres.

    Example:
        >>> pred = torch.tensor([[10.2, 4.9, -0.7, 4.2, 1.7, 1.6, 0.3]])
        >>> target = torch.tensor([[10.0, 5.0, -0.8, 4.0, 1.8, 1.5, 0.4]])
        >>> boxloss.diou3d(pred, target)
        tensor(0.3129)
    """
    spec = loss_spec("diou3d", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)


@loss(QUADRILATERAL, is_pairwise=True)
def quad_iou(
    pred: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
    fmt: str = "xyxyxyxy",
) -> Tensor:
    """Exact IoU loss of quadrilaterals, concave ones included: 1 - IoU.

    Example:
        >>> pred = torch.tensor([[0.0, 0, 10, 0, 10, 10, 0, 2]])
        >>> target = torch.tensor([[0.0, 0, 10, 0, 10, 10, 0, 10]])
        >>> boxloss.quad_iou(pred, target)
        tensor(0.4000)
    """
    spec = loss_spec("quad_iou", fmt, reduction)
    return run_loss(spec, pred, target, weight, avg_factor)
