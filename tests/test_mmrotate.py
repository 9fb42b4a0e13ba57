"""The mmengine adapter: against MMRotate's loss files, and inside its real detectors."""

import importlib.util
import math
import pathlib

import pytest
import torch

import boxloss
from benchmarks import peers
from tests.helpers import assert_close, pairs
from tests.snippets import snippets

pytestmark = pytest.mark.peers
mmengine = pytest.importorskip("mmengine")
importlib.import_module("boxloss.integrations.mmrotate")

needs_loss_files = pytest.mark.skipif(not peers.installed("mmrotate"), reason="needs mmrotate")
needs_mmcv = pytest.mark.skipif(not peers.installed("mmcv"), reason="needs MMRotate 1.x and mmcv")
CALLS = [{}, {"avg_factor": 7}, {"reduction_override": "none"}, {"reduction_override": "sum"}]


def build(kind, **settings):
    return mmengine.MODELS.build({"type": f"boxloss.{kind}", **settings})


def head_inputs(count, dtype=torch.float64):
    decoded, target = pairs("mkiou", count, dtype, spread=0.2)
    weight = (torch.rand(count, 5, dtype=dtype) + 0.5) * (torch.rand(count, 1) < 0.3)
    offsets = torch.randn(2, count, 5, dtype=dtype) / 5
    return offsets[0].requires_grad_(), offsets[1], decoded.requires_grad_(), target, weight


def with_gradients(value, *inputs):
    return value, *torch.autograd.grad(value.sum(), inputs)


@needs_loss_files
@pytest.mark.parametrize("call", CALLS, ids=str)
@pytest.mark.parametrize(("fun", "count"), [("none", 50), ("exp", 50), ("ln", 5000)])
def test_kf_loss(fun, count, call):
    pred, target, decoded, boxes, weight = head_inputs(count)
    theirs = peers.mmrotate_losses("kf_iou_loss").KFLoss(fun, loss_weight=5)
    results = [
        with_gradients(
            loss(pred, target, weight, pred_decode=decoded, targets_decode=boxes, **call),
            pred,
            decoded,
        )
        for loss in (build("KFLoss", fun=fun, loss_weight=5), theirs)
    ]
    assert_close(*results)


@needs_loss_files
@pytest.mark.parametrize("kind", ["gwd", "kld", "jd", "kld_symmax", "kld_symmin"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"tau": 1.0, "alpha": 0.5}, {"fun": "sqrt", "tau": 2.0}, {"fun": "none", "plain": 1}],
    ids=str,
)
def test_gd_loss(kind, settings):
    settings = {"loss_type": kind, **settings}
    if settings.pop("plain", None):
        settings["normalize" if kind == "gwd" else "sqrt"] = False
    _, _, pred, target, weight = head_inputs(50)
    losses = (
        build("GDLoss", **settings),
        peers.mmrotate_losses("gaussian_dist_loss").GDLoss(**settings),
    )
    for call in CALLS:
        for given in (weight, None):
            assert_close(
                *(with_gradients(loss(pred, target, given, **call), pred) for loss in losses)
            )


def test_mkiou_is_the_papers_equation_13():
    pred, target, decoded, boxes, weight = head_inputs(50)
    centre = torch.nn.functional.smooth_l1_loss(
        pred[:, :2], target[:, :2], reduction="none", beta=1 / 9
    )
    shape = 1 - boxloss.overlap(decoded, boxes, "mkiou", alpha=2.5)
    angle = boxloss.gaussian_angle(decoded, boxes, reduction="none")
    expected = 0.01 * (centre.sum(1) + shape + angle) @ weight.mean(1)
    loss = build("MKIoULoss", alpha=2.5, reduction="sum", loss_weight=0.01)
    assert_close(loss(pred, target, weight, 9, decoded, boxes), expected)
    with pytest.raises(ValueError, match="loss_bbox_type='kfiou'"):
        loss(pred, target)


@pytest.mark.parametrize("count", [50, 5000])
def test_rows_of_weight_zero_add_nothing(count):
    pred, _, decoded, _, weight = head_inputs(count, torch.float32)
    bad = torch.full_like(pred, math.nan)
    for avg_factor in (0, 3, torch.tensor([0.0]), None):
        value = build("MKIoULoss")(pred, bad, 0 * weight, avg_factor, decoded, bad)
        assert not any(part.any() for part in with_gradients(value, pred, decoded))
        value = build("GDLoss", loss_type="kld", fun="sqrt", tau=2)(
            decoded, bad, 0 * weight, avg_factor
        )
        assert not any(part.any() for part in with_gradients(value, decoded))


def test_padding_and_errors():
    pred, target, decoded, boxes, weight = head_inputs(5000)
    assert build("KFLoss")(pred, target, weight, None, decoded, 0 * boxes) == 0
    assert build("GDLoss", loss_type="kld", tau=2)(decoded, 0 * boxes) == 0
    boxes[941, 2], weight[941] = -1, 1
    with pytest.raises(ValueError, match="target row 941"):
        build("RotatedIoULoss")(decoded, boxes, weight)
    with pytest.raises(ValueError, match="weight must have shape"):
        build("RotatedIoULoss")(decoded, boxes, weight[:, :3])
    with pytest.raises(ValueError, match="fun must be one of"):
        build("KFLoss", fun="log")


def test_coiou_and_rotated_iou():
    for kind, name, options in (
        ("CoIoULoss", "coiou", {}),
        ("RotatedIoULoss", "rotated_iou", {"transform": "log"}),
    ):
        pred, target = pairs(name)
        weight = torch.rand(len(pred), 1).round().expand_as(pred)
        expected = getattr(boxloss, name)(
            pred, target, weight=weight, avg_factor=len(pred), **options
        )
        assert_close(build(kind, loss_weight=2)(pred, target, weight), 2 * expected)


@needs_mmcv
@pytest.mark.parametrize("mode", ["linear", "square", "log"])
def test_rotated_iou_loss_against_mmcvs_iou(mode):
    from mmcv.ops import box_iou_rotated

    pred, target = pairs("rotated_iou", spread=0.1)
    iou = box_iou_rotated(pred, target, aligned=True)
    expected = {"linear": 1 - iou, "square": 1 - iou**2, "log": -iou.log()}[mode]
    assert_close(build("RotatedIoULoss", mode=mode)(pred, target), expected.mean())


@needs_mmcv
@pytest.mark.parametrize("index", range(3), ids=["retinanet", "r3det", "roi-transformer"])
def test_a_training_step_from_the_documented_config(tmp_path, index):
    import mmrotate
    from mmdet.structures import DetDataSample
    from mmengine.structures import InstanceData
    from mmrotate.registry import MODELS
    from mmrotate.structures import RotatedBoxes
    from mmrotate.utils import register_all_modules

    configs = pathlib.Path(mmrotate.__file__).parent / ".mim/configs/kfiou"
    (tmp_path / "mkiou.py").write_text(
        snippets("docs/mmrotate.md")[index].replace('"./', f'"{configs}/')
    )
    register_all_modules()
    model = MODELS.build(mmengine.Config.fromfile(tmp_path / "mkiou.py").model)
    boxes = RotatedBoxes(torch.tensor([[60.0, 60, 64, 32, 0.1], [80, 70, 40, 40, -0.2]]))
    sample = DetDataSample(metainfo={"img_shape": (128, 128), "pad_shape": (128, 128)})
    sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor([0, 1]))
    batch = {"inputs": [torch.rand(3, 128, 128) * 255], "data_samples": [sample]}

    values = []
    ours = [module for module in model.modules() if type(module).__name__ == "MKIoULoss"]
    for module in ours:
        module.register_forward_hook(lambda module, inputs, value: values.append(value.item()))
    regressor = next(
        p
        for name, p in model.named_parameters()
        if name.endswith("_reg.bias") and "rpn" not in name
    )
    before = regressor.detach().clone()
    losses = model.train_step(
        batch, mmengine.optim.OptimWrapper(torch.optim.SGD(model.parameters(), 1e-3))
    )
    assert len(ours) == (1, 2, 2)[index]
    assert max(values) > 0
    assert losses["loss"].isfinite()
    assert not torch.equal(regressor, before)
