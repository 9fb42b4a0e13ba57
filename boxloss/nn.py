"""The losses as modules. Each takes its function's options, and `loss_weight`."""

from typing import Any

from torch import Tensor, nn

from boxloss import _dispatch
from boxloss._losses import Losses
from boxloss._spec import number
from boxloss.autograd import loss_spec

_LOSSES = Losses(_dispatch.pairs)


class LossModule(nn.Module):
    """The base of the modules. Settings are attributes, and may be changed between calls."""

    def __init__(self, name: str, loss_weight: float, **settings: Any) -> None:
        super().__init__()
        loss_spec(name, **settings)  # so that a bad setting fails here, not in the first step
        self.name = name
        self.loss_weight = number("loss_weight", loss_weight)
        self._setting_names = tuple(settings)
        for key, value in settings.items():
            setattr(self, key, value)

    def _settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self._setting_names}

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
    ) -> Tensor:
        function = getattr(_LOSSES, self.name)
        loss: Tensor = function(
            pred, target, weight=weight, avg_factor=avg_factor, **self._settings()
        )
        return loss if self.loss_weight == 1 else loss * self.loss_weight

    def extra_repr(self) -> str:
        settings = {**self._settings(), "loss_weight": self.loss_weight}
        return ", ".join(f"{key}={value!r}" for key, value in settings.items())


class MKIoULoss(LossModule):
    """`boxloss.mkiou` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        alpha: float = 3.0,
        center_weight: float = 1.0,
        center_beta: float = 1 / 9,
        ga_weight: float = 0.3,
        ga_lambda: float = 3.0,
    ) -> None:
        super().__init__(
            "mkiou",
            loss_weight,
            reduction=reduction,
            fmt=fmt,
            alpha=alpha,
            center_weight=center_weight,
            center_beta=center_beta,
            ga_weight=ga_weight,
            ga_lambda=ga_lambda,
        )


class GaussianAngleLoss(LossModule):
    """`boxloss.gaussian_angle` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        ga_weight: float = 0.3,
        ga_lambda: float = 3.0,
    ) -> None:
        super().__init__(
            "gaussian_angle",
            loss_weight,
            reduction=reduction,
            fmt=fmt,
            ga_weight=ga_weight,
            ga_lambda=ga_lambda,
        )


class KFIoULoss(LossModule):
    """`boxloss.kfiou` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        transform: str = "none",
        center_weight: float = 1.0,
        center_beta: float = 1 / 9,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> None:
        super().__init__(
            "kfiou",
            loss_weight,
            reduction=reduction,
            fmt=fmt,
            transform=transform,
            center_weight=center_weight,
            center_beta=center_beta,
            ga_weight=ga_weight,
            ga_lambda=ga_lambda,
        )


class GWDLoss(LossModule):
    """`boxloss.gwd` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        transform: str = "log1p",
        tau: float | None = None,
        normalize: bool = True,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> None:
        super().__init__(
            "gwd",
            loss_weight,
            reduction=reduction,
            fmt=fmt,
            transform=transform,
            tau=tau,
            normalize=normalize,
            ga_weight=ga_weight,
            ga_lambda=ga_lambda,
        )


class KLDLoss(LossModule):
    """`boxloss.kld` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        transform: str = "log1p",
        tau: float | None = 1.0,
        direction: str = "target_pred",
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> None:
        super().__init__(
            "kld",
            loss_weight,
            reduction=reduction,
            fmt=fmt,
            transform=transform,
            tau=tau,
            direction=direction,
            ga_weight=ga_weight,
            ga_lambda=ga_lambda,
        )


class ProbIoULoss(LossModule):
    """`boxloss.probiou` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        min_variance: float = 0.0,
        ga_weight: float = 0.0,
        ga_lambda: float = 3.0,
    ) -> None:
        super().__init__(
            "probiou",
            loss_weight,
            reduction=reduction,
            fmt=fmt,
            min_variance=min_variance,
            ga_weight=ga_weight,
            ga_lambda=ga_lambda,
        )


class RotatedIoULoss(LossModule):
    """`boxloss.rotated_iou` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "cxcywha",
        transform: str = "linear",
    ) -> None:
        super().__init__(
            "rotated_iou", loss_weight, reduction=reduction, fmt=fmt, transform=transform
        )


class CoIoULoss(LossModule):
    """`boxloss.coiou` as a module."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        loss_weight: float = 1.0,
        fmt: str = "xyxy",
        alpha: float = 0.8,
    ) -> None:
        super().__init__("coiou", loss_weight, reduction=reduction, fmt=fmt, alpha=alpha)


class IoULoss(LossModule):
    """`boxloss.iou` as a module."""

    def __init__(
        self, *, reduction: str = "mean", loss_weight: float = 1.0, fmt: str = "xyxy"
    ) -> None:
        super().__init__("iou", loss_weight, reduction=reduction, fmt=fmt)


class GIoULoss(LossModule):
    """`boxloss.giou` as a module."""

    def __init__(
        self, *, reduction: str = "mean", loss_weight: float = 1.0, fmt: str = "xyxy"
    ) -> None:
        super().__init__("giou", loss_weight, reduction=reduction, fmt=fmt)


class DIoULoss(LossModule):
    """`boxloss.diou` as a module."""

    def __init__(
        self, *, reduction: str = "mean", loss_weight: float = 1.0, fmt: str = "xyxy"
    ) -> None:
        super().__init__("diou", loss_weight, reduction=reduction, fmt=fmt)


class CIoULoss(LossModule):
    """`boxloss.ciou` as a module."""

    def __init__(
        self, *, reduction: str = "mean", loss_weight: float = 1.0, fmt: str = "xyxy"
    ) -> None:
        super().__init__("ciou", loss_weight, reduction=reduction, fmt=fmt)
