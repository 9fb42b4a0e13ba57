"""`boxloss.nms` for a config's `nms=dict(type="boxloss.nms_rotated", iou_threshold=0.1)`."""

import contextlib
import importlib
from types import SimpleNamespace

import torch
from torch import Tensor

import boxloss


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    score_threshold: float = 0,
    max_num: int = -1,
    metric: str | None = None,
    method: str = "greedy",
) -> tuple[Tensor, Tensor]:
    """As mmcv does, returns the kept boxes with a last column of scores, and their indices."""
    kept = boxloss.nms(
        boxes,
        scores,
        iou_threshold,
        metric=metric,
        method=method,
        max_kept=max_num if max_num > 0 else None,
        min_score=score_threshold if score_threshold > 0 else None,
    )
    return torch.cat((boxes[kept], scores[kept, None]), 1), kept


nms_rotated = nms_quadri = nms  # the number of columns tells the kind

# mmcv has no registry for NMS: `batched_nms` evaluates a config's type among its module's names.
with contextlib.suppress(ImportError):  # the losses and assigners need none of mmcv's operators
    vars(importlib.import_module("mmcv.ops.nms"))["boxloss"] = SimpleNamespace(
        nms=nms, nms_rotated=nms_rotated, nms_quadri=nms_quadri
    )
