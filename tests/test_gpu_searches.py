"""padded_nms and points_in_boxes on a real card: no syncs, and CUDA graphs."""

import pytest
import torch

import boxloss
from tests.helpers import assert_same, pairs

pytestmark = pytest.mark.gpu
each_call = pytest.mark.parametrize(
    "call",
    [
        lambda boxes, scores: boxloss.padded_nms(boxes, scores, 0.5, 5000, min_score=0.1),
        lambda boxes, _: boxloss.points_in_boxes(boxes[..., :2], boxes[:, :200]),
    ],
    ids=["padded_nms", "points_in_boxes"],
)


def batch(seed):
    boxes = torch.stack(pairs("rotated_iou", 5000, seed=seed))
    return boxes.cuda(), torch.rand(2, 5000).cuda()


@each_call
def test_no_sync(call):
    inputs = batch(0)
    expected = call(*inputs)
    torch.cuda._sleep(2_000_000_000)  # clock cycles: about a second
    (asleep := torch.cuda.Event()).record()
    actual = call(*inputs)
    assert not asleep.query()
    assert_same(actual, expected)


@each_call
def test_graph_replay(call):
    static, side = batch(0), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        call(*static)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = call(*static)
    for seed in (1, 2):
        for old, new in zip(static, batch(seed), strict=True):
            old.copy_(new)
        graph.replay()
        assert_same(captured, call(*static))
