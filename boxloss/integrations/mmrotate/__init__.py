"""Losses, assigners, IoU calculators and NMS for MMRotate's and MMDetection's configs.

Importing this module registers them, as in `loss_bbox=dict(type="boxloss.MKIoULoss")`.
"""

from boxloss.integrations.mmrotate._assigners import (
    ATSSAssigner,
    MaxIoUAssigner,
    RotatedATSSAssigner,
    TaskAlignedAssigner,
)
from boxloss.integrations.mmrotate._calculators import (
    BboxOverlaps2D,
    FakeRBboxOverlaps2D,
    QBbox2HBboxOverlaps2D,
    RBbox2HBboxOverlaps2D,
    RBboxOverlaps2D,
)
from boxloss.integrations.mmrotate._distances import GDLoss, GDLoss_v1
from boxloss.integrations.mmrotate._losses import CoIoULoss, KFLoss, MKIoULoss, RotatedIoULoss
from boxloss.integrations.mmrotate._registries import MODELS, TASK_UTILS
from boxloss.integrations.mmrotate._suppression import nms, nms_quadri, nms_rotated

__all__ = [
    "MODELS",
    "TASK_UTILS",
    "ATSSAssigner",
    "BboxOverlaps2D",
    "CoIoULoss",
    "FakeRBboxOverlaps2D",
    "GDLoss",
    "GDLoss_v1",
    "KFLoss",
    "MKIoULoss",
    "MaxIoUAssigner",
    "QBbox2HBboxOverlaps2D",
    "RBbox2HBboxOverlaps2D",
    "RBboxOverlaps2D",
    "RotatedATSSAssigner",
    "RotatedIoULoss",
    "TaskAlignedAssigner",
    "nms",
    "nms_quadri",
    "nms_rotated",
]
