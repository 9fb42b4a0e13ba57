"""Other libraries' losses, where they are installed. The tests compare against these too."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def ultralytics_metrics() -> ModuleType:
    os.environ["YOLO_OFFLINE"] = "true"  # or the import looks for a network
    return importlib.import_module("ultralytics.utils.metrics")


def _weighted(per_pair: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """What MMDetection documents of its `weighted_loss`."""

    @wraps(per_pair)
    def loss(
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        reduction: str = "mean",
        avg_factor: float | None = None,
        **options: Any,
    ) -> Tensor:
        losses = per_pair(pred, target, **options)
        losses = losses if weight is None else losses * weight
        if reduction == "none":
            return losses
        return losses.sum() / (1 if reduction == "sum" else avg_factor or losses.numel())

    return loss


@cache
def mmrotate_losses(file: str) -> ModuleType:
    """One file of MMRotate's losses. Its imports are stubbed, so that it loads without mmcv."""
    registry = SimpleNamespace(register_module=lambda: lambda loss: loss)
    stub = SimpleNamespace(weighted_loss=_weighted, ROTATED_LOSSES=registry, MODELS=registry)
    stubbed = ("mmdet.models.losses.utils", "mmrotate.models.builder", "mmrotate.registry")
    path = Path(importlib.util.find_spec("mmrotate").origin).parent / f"models/losses/{file}.py"
    spec = importlib.util.spec_from_file_location(f"mmrotate.models.losses.{file}", path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, dict.fromkeys(stubbed, stub)):
        spec.loader.exec_module(module)
    return module


def library_loss(name: str) -> Loss | None:
    """The mean loss by the library that people take it from."""
    full_names = {"giou": "generalized", "diou": "distance", "ciou": "complete"}
    if name in full_names and installed("torchvision"):
        loss = getattr(
            importlib.import_module("torchvision.ops"), f"{full_names[name]}_box_iou_loss"
        )
        return lambda pred, target: loss(pred, target, reduction="mean")
    if name == "probiou" and installed("ultralytics"):
        probiou = ultralytics_metrics().probiou
        return lambda pred, target: (1 - probiou(pred, target)).mean()
    if name == "kfiou" and installed("mmrotate"):
        kf_loss = mmrotate_losses("kf_iou_loss").KFLoss()
        return lambda pred, target: kf_loss(pred, target, pred_decode=pred, targets_decode=target)
    if name in ("gwd", "kld") and installed("mmrotate"):
        options = {"tau": 1.0, "sqrt": False} if name == "kld" else {}
        return mmrotate_losses("gaussian_dist_loss").GDLoss(name, **options)
    return None


def torchvision_box_iou(fmt: str) -> Loss | None:
    """None also where this torchvision has no rotated IoU."""
    if not installed("torchvision"):
        return None
    box_iou = importlib.import_module("torchvision.ops").box_iou
    if fmt == "xyxy":
        return box_iou
    return partial(box_iou, fmt=fmt) if "cxcywhr" in box_iou.__doc__ else None
