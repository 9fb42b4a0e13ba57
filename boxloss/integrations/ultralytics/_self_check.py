"""Ultralytics' internals change often, so each replacement must first reproduce their result."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import ultralytics

_TOLERANCE = 1e-3  # of a tensor's largest entry: above rounding, and below any change of rule


def warn_of_keeping(what: str, why: str) -> None:
    message = f"boxloss keeps the {what} of Ultralytics {ultralytics.__version__}, since {why}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)  # from one place, so that it shows once


def _is_close(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, torch.Tensor):
        if not isinstance(ours, torch.Tensor) or ours.shape != theirs.shape:
            return False
        return not theirs.numel() or bool(
            (ours - theirs).abs().max() <= _TOLERANCE * theirs.abs().max()
        )
    if isinstance(theirs, Mapping):
        return list(ours) == list(theirs) and all(_is_close(ours[key], theirs[key]) for key in ours)
    return len(ours) == len(theirs) and all(map(_is_close, ours, theirs))


def agrees(what: str, ours_and_theirs: Callable[[], Sequence[Any]]) -> bool:
    """Compares two nests of tensors, and warns unless they agree."""
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            if _is_close(*ours_and_theirs()):
                return True
        why = "the two gave different results on a small batch"
    except Exception as error:  # another release can differ in any name, argument or shape
        why = f"comparing the two raised {error!r}"
    warn_of_keeping(what, why)
    return False
