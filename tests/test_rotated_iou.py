"""Exact IoU where edges coincide, against polygon clipping in rational arithmetic."""

import math
from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import REFERENCE, pairs


def corners(box):
    x, y, w, h = map(Fraction, box[:4])
    cos, sin = Fraction(math.cos(box[4])), Fraction(math.sin(box[4]))
    signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    return [
        (x + (i * w * cos - j * h * sin) / 2, y + (i * w * sin + j * h * cos) / 2) for i, j in signs
    ]


def edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def area(polygon):
    return sum(a[0] * b[1] - a[1] * b[0] for a, b in edges(polygon)) / 2


def exact_iou(pred, target):
    shared = corners(pred)
    for (ax, ay), (bx, by) in edges(corners(target)):
        kept = []
        for p, q in edges(shared):
            side_p, side_q = ((bx - ax) * (y - ay) - (by - ay) * (x - ax) for x, y in (p, q))
            if side_p >= 0:
                kept.append(p)
            if side_p * side_q < 0:
                share = side_p / (side_p - side_q)
                kept.append((p[0] + share * (q[0] - p[0]), p[1] + share * (q[1] - p[1])))
        shared = kept
    return float(area(shared) / (area(corners(pred)) + area(corners(target)) - area(shared)))


def relatives(box, amount):
    """Boxes that share edges, corners or everything with this one."""
    x, y, w, h, angle = box

    def moved(along, across, new_w=w, new_h=h, turn=0.0):
        cos, sin = math.cos(angle), math.sin(angle)
        return [
            x + along * cos - across * sin,
            y + along * sin + across * cos,
            new_w,
            new_h,
            angle + turn,
        ]

    rest = (1 - amount) / 2
    return {
        "identical": box,
        "half-turned": moved(0, 0, turn=math.pi),
        "side-exchanged": moved(0, 0, h, w, math.pi / 2),
        "slid along": moved(amount * w, 0),
        "slid across": moved(0, amount * h),
        "slid and half-turned": moved(amount * w, 0, turn=-math.pi),
        "longer": moved(0, 0, w + amount),
        "touching": moved(w, amount * h),
        "touching at a corner": moved(w, h),
        "nested": moved(0, 0, amount * w, amount * h),
        "nested in a corner": moved(rest * w, rest * h, amount * w, amount * h),
        "barely turned": moved(0, 0, turn=amount * 1e-5),
        "turned": moved(amount * h, 0, turn=3 * amount),
    }


@pytest.mark.parametrize(
    ("scale", "distance"), [(1, 1e3), (1e-5, 1e-3), (1, 1e6)], ids=["pixels", "tiny", "far"]
)
@given(
    centre=st.tuples(st.floats(-1, 1), st.floats(-1, 1)),
    exponents=st.tuples(st.floats(0, 4), st.floats(0, 4)),
    angle=st.floats(-7, 7) | st.integers(-8, 8).map(lambda k: k * math.pi / 4),
    amount=st.floats(0.02, 1),
)
def test_coincident_edges(path, scale, distance, centre, exponents, angle, amount):
    box = [*(distance * c for c in centre), *(scale * 10**e for e in exponents), angle]
    others = relatives(box, amount)
    pred, target = torch.tensor(list(others.values())), torch.tensor(box).expand(len(others), 5)
    exact = [exact_iou(row, target[0].tolist()) for row in pred.tolist()]
    for a, b in ((pred, target), (target, pred)):
        result = path.run("overlap", a, b, "rotated_iou")
        for kind, value, expected in zip(others, result.loss.tolist(), exact, strict=True):
            assert 0 <= value <= 1, kind
            assert value == pytest.approx(expected, abs=1e-5), kind
        assert result.grad_pred.isfinite().all()


def test_random_pairs(path):
    pred, target = pairs("rotated_iou", 60, torch.float64, spread=0.6)
    exact = [exact_iou(*pair) for pair in zip(pred.tolist(), target.tolist(), strict=True)]
    assert path.call("overlap", pred, target, "rotated_iou").tolist() == pytest.approx(
        exact, abs=1e-12
    )


def test_unturned_boxes_give_the_axis_aligned_loss_and_gradient(kernels):
    pred, target = torch.randint(1, 7, (2, 500, 5)).double() * torch.tensor([0.5, 0.5, 1, 1, 0])
    rotated = kernels.run("rotated_iou", pred, target, reduction="none")
    aligned = REFERENCE.run("iou", pred[:, :4], target[:, :4], fmt="cxcywh", reduction="none")
    actual = (rotated.loss, rotated.grad_pred[:, :4], rotated.grad_target[:, :4])
    torch.testing.assert_close(actual, tuple(aligned))


def test_parallel_boxes_have_a_gradient_by_the_angle(path):
    pred, target = pairs("rotated_iou", 3, torch.float64)
    pred[:, 4] = target[:, 4]
    inputs = [path.move(boxes).requires_grad_() for boxes in (pred, target)]
    assert torch.autograd.gradcheck(path.api.rotated_iou, inputs)
