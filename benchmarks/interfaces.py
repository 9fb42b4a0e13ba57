"""The same loss through each way of calling it, and MMRotate's dense head. Needs mmengine."""

import argparse
import functools

import torch

import boxloss
from benchmarks import peers, timing
from benchmarks.boxes import jittered, sample
from benchmarks.losses import step
from boxloss.integrations import mmrotate


def interfaces(arguments: argparse.Namespace, size: int) -> timing.Row:
    target = sample(arguments.boxes, size).to(arguments.device)
    pred = jittered(target.cpu()).to(arguments.device).requires_grad_()
    incoming = pred.new_tensor(0.7)
    head = torch.cat((pred.detach(), pred.new_zeros(size, 15)), 1)[:, :5].requires_grad_()
    few = (torch.arange(size, device=pred.device) * 37 % 100 == 0).float()
    calls = {
        timing.OURS: (boxloss.mkiou, pred, target),
        "module": (boxloss.nn.MKIoULoss(), pred, target),
        "under torch.compile": (torch.compile(boxloss.mkiou, dynamic=False), pred, target),
        "float16": (boxloss.mkiou, pred.detach().half().requires_grad_(), target),
        "float64": (boxloss.mkiou, pred.detach().double().requires_grad_(), target.double()),
        "slice of a head": (boxloss.mkiou, head, target),
        "99% weight 0": (functools.partial(boxloss.mkiou, weight=few), pred, target),
        "autograd alone": (lambda pred, target: pred.sum(), pred, target),
    }
    steps = {name: functools.partial(step, *call, incoming) for name, call in calls.items()}
    return timing.Row(
        "mkiou", f"{size:,}", timing.medians(steps, arguments.device, arguments.seconds)
    )


def retina_head(
    arguments: argparse.Namespace, size: int = 300_000, positives: int = 300
) -> timing.Row:
    boxes, weight = sample(arguments.boxes, size), torch.zeros(size, 5)
    weight[torch.randperm(size)[:positives]] = 1
    tensors = (torch.randn(size, 5), jittered(boxes), torch.randn(size, 5), boxes, weight)
    offsets, decoded, target_offsets, boxes, weight = (x.to(arguments.device) for x in tensors)
    inputs = offsets.requires_grad_(), decoded.requires_grad_()

    def head_step(loss: torch.nn.Module) -> None:
        value = loss(offsets, target_offsets, weight, positives, decoded, boxes)
        torch.autograd.grad(value, inputs)

    losses = {timing.OURS: mmrotate.KFLoss(loss_weight=5)}
    if peers.installed("mmrotate"):
        losses["MMRotate"] = peers.mmrotate_losses("kf_iou_loss").KFLoss(loss_weight=5)
    steps = {name: functools.partial(head_step, loss) for name, loss in losses.items()}
    return timing.Row(
        "KFLoss", f"{size:,}", timing.medians(steps, arguments.device, arguments.seconds)
    )


def main() -> None:
    torch.manual_seed(0)
    arguments = timing.parser(__doc__).parse_args()
    rows = [interfaces(arguments, size) for size in (256, 4096, 1 << 20)]
    timing.report([*rows, retina_head(arguments)], arguments)


if __name__ == "__main__":
    main()
