"""The operator of `points_in_boxes`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from boxloss._core.checks import (
    NUMBER,
    broadcast_shape,
    check_broadcast,
    check_columns,
    check_tensor,
)
from boxloss._core.dtypes import arithmetic_dtype
from boxloss._core.kinds import KIND_OF
from boxloss._core.spec import Spec
from boxloss._reference import regions
from boxloss._runtime.backends import Backend, settings_for
from boxloss._runtime.operator import Inputs, Operator
from boxloss._runtime.registry import register


class PointsInBoxes(Operator):
    """Its spec is that of any metric on the boxes' kind."""

    name = "points_in_boxes"
    inputs = {"points": 2, "boxes": 2}
    boxes = (1,)

    def check(self, spec: Spec, *inputs: Any) -> None:
        (points, boxes), kind = inputs, KIND_OF[spec.fmt]
        check_tensor("points", points, NUMBER)
        check_tensor("boxes", boxes, NUMBER)
        check_columns("boxes", boxes.shape, spec.fmt, 2)
        if points.dim() < 2 or points.shape[-1] != kind.axes:
            raise ValueError(
                f"points must have shape [..., N, {kind.axes}] for {kind.name} boxes; "
                f"got {list(points.shape)}"
            )
        check_broadcast(("points", "boxes"), points, boxes, 2)

    def allocate(self, spec: Spec, *inputs: Any) -> list[Tensor]:
        points, boxes = inputs
        batch = broadcast_shape(points.shape[:-2], boxes.shape[:-2]) or ()
        return [points.new_empty((*batch, points.shape[-2]), dtype=torch.int64)]

    def reference(self, spec: Spec, *inputs: Any) -> Sequence[Tensor]:
        return [regions.smallest_around(spec.fmt, *inputs)]

    def launch(self, backend: Backend, spec: Spec, inputs: Inputs, results: list[Tensor]) -> None:
        (indices,), dtype = results, arithmetic_dtype(*inputs)
        batch = indices.shape[:-1]
        points, boxes = (it.expand(*batch, -1, -1) for it in inputs)
        if not boxes.shape[-2]:
            indices.fill_(-1)
            return
        settings = settings_for(spec, dtype, dtype)
        size = backend.points_scratch(settings, math.prod(batch), boxes.shape[-2])
        scratch = boxes.new_empty(size, dtype=torch.uint8) if size else None
        backend.launch(backend.points_in_boxes, boxes, settings, points, boxes, indices, scratch)


POINTS_IN_BOXES = register(PointsInBoxes())
