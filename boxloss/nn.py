"""The losses as modules. Each takes its function's options as keywords, and `loss_weight`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from boxloss._core.declaring import refuse_scripting
from boxloss._core.options import number
from boxloss._core.spec import loss_spec
from boxloss._core.table import TABLE
from boxloss._runtime.pairs import run_loss


@dataclass(kw_only=True, eq=False, repr=False)
class LossModule(nn.Module):
    """The base of the modules. Settings are attributes, and may be changed between calls."""

    _function: ClassVar[str]
    __prepare_scriptable__ = refuse_scripting

    reduction: str = "mean"
    loss_weight: float = 1.0

    def __post_init__(self) -> None:
        nn.Module.__init__(self)
        self.name = self._function
        loss_spec(self.name, **self._settings())  # so that a bad one fails before the first step
        self.loss_weight = number("loss_weight", self.loss_weight)

    def _settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("reduction", "fmt", *TABLE[self.name].options)}

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
    ) -> Tensor:
        loss = run_loss(loss_spec(self.name, **self._settings()), pred, target, weight, avg_factor)
        return loss if self.loss_weight == 1 else loss * self.loss_weight

    def extra_repr(self) -> str:
        settings = {**self._settings(), "loss_weight": self.loss_weight}
        return ", ".join(f"{key}={value!r}" for key, value in settings.items())


@dataclass(kw_only=True, eq=False, repr=False)
class MKIoULoss(LossModule):
    """`boxloss.mkiou` as a module."""

    _function = "mkiou"
    fmt: str = "cxcywha"
    alpha: float = 3.0
    center_weight: float = 1.0
    center_beta: float = 1 / 9
    ga_weight: float = 0.3
    ga_lambda: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianAngleLoss(LossModule):
    """`boxloss.gaussian_angle` as a module."""

    _function = "gaussian_angle"
    fmt: str = "cxcywha"
    ga_weight: float = 0.3
    ga_lambda: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class KFIoULoss(LossModule):
    """`boxloss.kfiou` as a module."""

    _function = "kfiou"
    fmt: str = "cxcywha"
    transform: str = "none"
    center_weight: float = 1.0
    center_beta: float = 1 / 9
    ga_weight: float = 0.0
    ga_lambda: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class GWDLoss(LossModule):
    """`boxloss.gwd` as a module."""

    _function = "gwd"
    fmt: str = "cxcywha"
    transform: str = "log1p"
    tau: float | None = None
    normalize: bool = True
    ga_weight: float = 0.0
    ga_lambda: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class KLDLoss(LossModule):
    """`boxloss.kld` as a module."""

    _function = "kld"
    fmt: str = "cxcywha"
    transform: str = "log1p"
    tau: float | None = 1.0
    direction: str = "target_pred"
    ga_weight: float = 0.0
    ga_lambda: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class ProbIoULoss(LossModule):
    """`boxloss.probiou` as a module."""

    _function = "probiou"
    fmt: str = "cxcywha"
    min_variance: float = 0.0
    ga_weight: float = 0.0
    ga_lambda: float = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class RotatedIoULoss(LossModule):
    """`boxloss.rotated_iou` as a module."""

    _function = "rotated_iou"
    fmt: str = "cxcywha"
    transform: str = "linear"


@dataclass(kw_only=True, eq=False, repr=False)
class RotatedGIoULoss(LossModule):
    """`boxloss.rotated_giou` as a module."""

    _function = "rotated_giou"
    fmt: str = "cxcywha"


@dataclass(kw_only=True, eq=False, repr=False)
class RotatedDIoULoss(LossModule):
    """`boxloss.rotated_diou` as a module."""

    _function = "rotated_diou"
    fmt: str = "cxcywha"


@dataclass(kw_only=True, eq=False, repr=False)
class CoIoULoss(LossModule):
    """`boxloss.coiou` as a module."""

    _function = "coiou"
    fmt: str = "xyxy"
    alpha: float = 0.8


@dataclass(kw_only=True, eq=False, repr=False)
class IoULoss(LossModule):
    """`boxloss.iou` as a module."""

    _function = "iou"
    fmt: str = "xyxy"


@dataclass(kw_only=True, eq=False, repr=False)
class GIoULoss(LossModule):
    """`boxloss.giou` as a module."""

    _function = "giou"
    fmt: str = "xyxy"


@dataclass(kw_only=True, eq=False, repr=False)
class DIoULoss(LossModule):
    """`boxloss.diou` as a module."""

    _function = "diou"
    fmt: str = "xyxy"


@dataclass(kw_only=True, eq=False, repr=False)
class CIoULoss(LossModule):
    """`boxloss.ciou` as a module."""

    _function = "ciou"
    fmt: str = "xyxy"


@dataclass(kw_only=True, eq=False, repr=False)
class IoU3DLoss(LossModule):
    """`boxloss.iou3d` as a module."""

    _function = "iou3d"
    fmt: str = "center3d"


@dataclass(kw_only=True, eq=False, repr=False)
class GIoU3DLoss(LossModule):
    """`boxloss.giou3d` as a module."""

    _function = "giou3d"
    fmt: str = "center3d"


@dataclass(kw_only=True, eq=False, repr=False)
class DIoU3DLoss(LossModule):
    """`boxloss.diou3d` as a module."""

    _function = "diou3d"
    fmt: str = "center3d"


@dataclass(kw_only=True, eq=False, repr=False)
class QuadIoULoss(LossModule):
    """`boxloss.quad_iou` as a module."""

    _function = "quad_iou"
    fmt: str = "xyxyxyxy"
