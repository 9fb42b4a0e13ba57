"""Our NMS in their validator and predictor.

Both pass the output of an end-to-end head through without NMS. So this suppresses first, and hands
them the survivors in that form.
"""

import copy
import functools
import inspect
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from ultralytics.models.yolo import detect, obb
from ultralytics.utils import nms

import boxloss
from boxloss._runtime.backends import has_kernels
from boxloss.integrations.ultralytics import _samples
from boxloss.integrations.ultralytics._self_check import agrees

_KNOWN_POSTPROCESSING = (
    detect.DetectionValidator.postprocess,
    obb.OBBValidator.postprocess,
    detect.DetectionPredictor.postprocess,
)


def _survivors_of_image(
    raw: Tensor, settings: Any, rotated: bool, every_class: bool, most_candidates: int
) -> Tensor:
    """Rows of box, score, class and any angle, best first, from `[channels, points]`."""
    classes = slice(4, len(raw) - rotated)
    rows = raw.T[raw[classes].amax(0) > settings.conf].float()
    if every_class:
        row, label = (rows[:, classes] > settings.conf).nonzero(as_tuple=True)
    else:
        row, label = torch.arange(len(rows), device=raw.device), rows[:, classes].argmax(1)
    if settings.classes is not None:
        is_wanted = torch.isin(label, label.new_tensor(settings.classes))
        row, label = row[is_wanted], label[is_wanted]
    score = rows[row, 4 + label]
    if len(score) > most_candidates:
        best = score.argsort(descending=True)[:most_candidates]
        row, label, score = row[best], label[best], score[best]

    centre, sides, angle = rows[row, :2], rows[row, 2:4], rows[row, classes.stop :]
    lengths = sides.abs() if rotated else sides  # their ProbIoU squares a side
    # They keep a box without area, which to us is padding. So it gets one, in a group of its own.
    has_area, alone = (lengths > 0).all(1), -1 - torch.arange(len(row), device=raw.device)
    kept = boxloss.nms(
        torch.cat((centre, lengths.where(has_area[:, None], 1), angle), 1),
        score,
        settings.iou,
        labels=(label * (not settings.agnostic)).where(has_area, alone),
        metric="probiou" if rotated else "iou",
        fmt="cxcywha" if rotated else "cxcywh",
        method="fast" if rotated else "greedy",
        max_kept=settings.max_det,
    )
    centre, sides = centre[kept], sides[kept]
    box = (centre, sides) if rotated else (centre - sides / 2, centre + sides / 2)
    return torch.cat((*box, score[kept, None], label[kept, None], angle[kept]), 1)


def _survivors(raw: Tensor, rotated: bool, every_class: bool, **settings: Any) -> Tensor:
    """The padding has a score of 0, which their threshold removes."""
    limit = inspect.signature(nms.non_max_suppression).parameters["max_nms"].default
    given = (SimpleNamespace(**settings), rotated, every_class, limit)
    return pad_sequence([_survivors_of_image(it, *given) for it in raw], batch_first=True)


def _agrees(rotated: bool, every_class: bool) -> bool:
    def ours_and_theirs() -> list[Any]:
        raw = _samples.raw_detections(rotated, classes=3)
        theirs = functools.partial(
            nms.non_max_suppression,
            conf_thres=0.3,
            iou_thres=0.5,
            multi_label=every_class,
            max_det=50,
            nc=3,
            rotated=rotated,
        )
        settings = {"conf": 0.3, "iou": 0.5, "max_det": 50, "classes": None, "agnostic": False}
        ours = _survivors(raw, rotated, every_class, **settings)
        return [theirs(ours, end2end=True), theirs(raw)]

    return agrees("NMS", ours_and_theirs)


def _to_suppress(preds: Any, end2end: bool) -> Tensor | None:
    """The head's output, unless it needs no NMS or is on a device that has no kernels."""
    raw = preds[0] if isinstance(preds, (list, tuple)) else preds
    return None if end2end or raw.shape[-1] == 6 or not has_kernels(raw.device) else raw


def _limits(args: Any) -> dict[str, Any]:
    return {"conf": args.conf, "iou": args.iou, "max_det": args.max_det}


def _validate(validator: Any, preds: Any) -> Any:
    if (raw := _to_suppress(preds, validator.end2end)) is not None:
        args, validator = validator.args, copy.copy(validator)
        agnostic, validator.end2end = args.single_cls or args.agnostic_nms, True
        preds = _survivors(
            raw, args.task == "obb", True, classes=None, agnostic=agnostic, **_limits(args)
        )
    return type(validator).postprocess(validator, preds)


def _predict(predictor: Any, preds: Any, *images: Any, **extras: Any) -> Any:
    raw = _to_suppress(preds, getattr(predictor.model, "end2end", False))
    # Some trackers ask for another threshold, or for the features at the points that survive.
    if raw is not None and not extras and getattr(predictor, "_feats", None) is None:
        args, predictor = predictor.args, copy.copy(predictor)
        predictor.model = SimpleNamespace(names=predictor.model.names, end2end=True)
        settings = {"classes": args.classes, "agnostic": args.agnostic_nms, **_limits(args)}
        preds = _survivors(raw, args.task == "obb", False, **settings)
    return type(predictor).postprocess(predictor, preds, *images, **extras)


def _install(owner: Any, postprocess: Any, every_class: bool) -> None:
    task, theirs = owner.args.task, type(owner).postprocess
    if "postprocess" in vars(owner) or task not in ("detect", "obb"):
        return
    if theirs in _KNOWN_POSTPROCESSING:
        # Either way it is set, so that the check runs once.
        chosen = postprocess if _agrees(task == "obb", every_class) else theirs
        owner.postprocess = functools.partial(chosen, owner)


def install_in_validator(validator: Any) -> None:
    _install(validator, _validate, every_class=True)


def install_in_predictor(predictor: Any) -> None:
    _install(predictor, _predict, every_class=False)
