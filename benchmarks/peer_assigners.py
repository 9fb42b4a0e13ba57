"""Other libraries' assigners, behind boxloss's arguments. The tests compare against these too."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from boxloss.assign import BACKGROUND, Assignment


def torchvision_max_iou(
    anchors: Tensor,
    objects: Tensor,
    positive: float = 0.5,
    negative: float = 0.4,
    rescue: bool = True,
) -> Tensor:
    """The index alone. A rescued anchor takes its own best object, whichever one rescued it."""
    matcher = importlib.import_module("torchvision.models.detection._utils").Matcher
    box_iou = importlib.import_module("torchvision.ops").box_iou
    return matcher(positive, negative, rescue)(box_iou(objects, anchors))


def _mmdet_file(name: str, stubs: dict[str, Any]) -> ModuleType:
    file = (
        Path(importlib.util.find_spec("mmdet").origin).parents[1] / f"{name.replace('.', '/')}.py"
    )
    spec = importlib.util.spec_from_file_location(name, file)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, stubs):
        spec.loader.exec_module(module)
    return module


@cache
def _mmdet_assigners(name: str) -> ModuleType:
    """One file of them, with MMDetection's own IoU. Stubbed imports let it load without mmcv."""
    overlaps = _mmdet_file("mmdet.structures.bbox.bbox_overlaps", {}).bbox_overlaps
    stub = SimpleNamespace(
        TASK_UTILS=SimpleNamespace(register_module=lambda: lambda it: it, build=lambda _: overlaps),
        AssignResult=lambda num_gts, gt_inds, max_overlaps, labels: (gt_inds, max_overlaps),
        BaseAssigner=object,
        ConfigType=dict,
        InstanceData=dict,
    )
    folder = "mmdet.models.task_modules.assigners"
    stubbed = ("mmdet.registry", "mmdet.utils", "mmengine.structures")
    stubbed += (f"{folder}.assign_result", f"{folder}.base_assigner")
    return _mmdet_file(f"{folder}.{name}", dict.fromkeys(stubbed, stub))


class _Instances(dict):
    __getattr__ = dict.__getitem__


def _instances(anchors: Tensor, objects: Tensor) -> tuple[_Instances, _Instances]:
    labels = objects.new_zeros(len(objects), dtype=torch.int64)
    return _Instances(priors=anchors), _Instances(bboxes=objects, labels=labels)


def mmdet_max_iou(
    anchors: Tensor,
    objects: Tensor,
    positive: float = 0.5,
    negative: float = 0.4,
    rescue: float | None = 0.0,
) -> Assignment:
    assigner = _mmdet_assigners("max_iou_assigner").MaxIoUAssigner(
        positive, negative, rescue or 0.0, match_low_quality=rescue is not None
    )
    counted_from_one, overlaps = assigner.assign(*_instances(anchors, objects))
    return Assignment(counted_from_one - 1, overlaps)


def mmdet_atss(
    anchors: Tensor, objects: Tensor, level_sizes: Sequence[int], k: int = 9
) -> Assignment:
    priors, truth = _instances(anchors, objects)
    assigner = _mmdet_assigners("atss_assigner").ATSSAssigner(k)
    counted_from_one, overlaps = assigner.assign(priors, level_sizes, truth)
    return Assignment(counted_from_one - 1, overlaps.clamp(min=0))


def ultralytics_task_aligned(
    pred: Tensor,
    scores: Tensor,
    points: Tensor,
    objects: Tensor,
    labels: Tensor,
    *,
    k: int = 10,
    alpha: float = 0.5,
    beta: float = 6.0,
    min_side: float = 0.0,
    keep: int | None = None,
) -> tuple[Tensor, ...]:
    """By CIoU for "xyxy" boxes, and by ProbIoU for rotated ones. The result is in their form."""
    os.environ["YOLO_OFFLINE"] = "true"  # or the import looks for a network
    module = importlib.import_module("ultralytics.utils.tal")
    kind = module.TaskAlignedAssigner if pred.shape[-1] == 4 else module.RotatedTaskAlignedAssigner
    assigner = kind(k, scores.shape[-1], alpha, beta, stride=[min_side], topk2=keep)
    is_real = objects.any(-1, keepdim=True).to(objects.dtype)
    return assigner(scores, pred, points, labels[..., None], objects, is_real)


def from_ultralytics(result: tuple[Tensor, ...]) -> Assignment:
    *_, target_scores, is_foreground, index = result
    return Assignment(index.where(is_foreground, BACKGROUND), target_scores.amax(-1))
