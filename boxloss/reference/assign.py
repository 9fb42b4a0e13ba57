"""`boxloss.assign` in plain PyTorch. It forms the matrix of all overlaps."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from boxloss._core import assigning
from boxloss._core.assigning import BACKGROUND, IGNORED, Assignment
from boxloss._core.declaring import public
from boxloss._runtime.assigners import ATSS, MAX_IOU, TASK_ALIGNED
from boxloss._runtime.router import run_reference

__all__ = ["BACKGROUND", "IGNORED", "Assignment", "atss", "max_iou", "task_aligned"]


@public
def max_iou(
    anchors: Tensor,
    objects: Tensor,
    metric: str,
    *,
    positive: float = 0.5,
    negative: float = 0.4,
    rescue: float | None = 0.0,
    fmt: str | None = None,
    **options: Any,
) -> Assignment:
    """`boxloss.assign.max_iou` in plain PyTorch."""
    spec = assigning.max_iou_spec(metric, fmt, options, positive, negative, rescue)
    return Assignment(*run_reference(MAX_IOU, spec, anchors, objects))


@public
def atss(
    anchors: Tensor,
    objects: Tensor,
    metric: str,
    level_sizes: Sequence[int],
    *,
    k: int = 9,
    fmt: str | None = None,
    **options: Any,
) -> Assignment:
    """`boxloss.assign.atss` in plain PyTorch."""
    spec = assigning.atss_spec(metric, fmt, options, level_sizes, k)
    return Assignment(*run_reference(ATSS, spec, anchors, objects))


@public
def task_aligned(
    pred: Tensor,
    scores: Tensor,
    points: Tensor,
    objects: Tensor,
    labels: Tensor,
    metric: str,
    *,
    k: int = 10,
    alpha: float = 0.5,
    beta: float = 6.0,
    min_side: float = 0.0,
    keep: int | None = None,
    fmt: str | None = None,
    **options: Any,
) -> Assignment:
    """`boxloss.assign.task_aligned` in plain PyTorch."""
    spec = assigning.task_aligned_spec(metric, fmt, options, k, alpha, beta, min_side, keep)
    return Assignment(*run_reference(TASK_ALIGNED, spec, pred, objects, scores, points, labels))
