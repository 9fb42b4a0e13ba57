"""Modules, mixed precision, checkpointing, threads, workers and DDP."""

import copy
import inspect
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import distributed
from torch.utils.checkpoint import checkpoint

import boxloss
from boxloss._runtime import backends, router
from tests.helpers import assert_close, assert_same, each_loss, pairs

MODULES = {module().name: module for module in boxloss.nn.LossModule.__subclasses__()}


class Head(torch.nn.Module):
    """Predicts a small correction to its input boxes."""

    def __init__(self, columns=5):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(columns, columns)

    def forward(self, boxes):
        return boxes + self.linear(boxes / 1000)


def weight_gradient(head, loss):
    return torch.autograd.grad(loss, head.linear.weight)[0]


@each_loss
def test_modules(name):
    function, module = getattr(boxloss, name), MODULES[name](reduction="sum", loss_weight=2)
    defaults = [
        {
            p.name: p.default
            for p in inspect.signature(f).parameters.values()
            if p.kind is p.KEYWORD_ONLY
        }
        for f in (function, MODULES[name])
    ]
    assert defaults[0] | {"loss_weight": 1} == defaults[1] | {"weight": None, "avg_factor": None}
    assert "reduction='sum'" in repr(module)
    assert "loss_weight=2.0" in repr(module)
    pred, target = pairs(name)
    weight = torch.rand(len(pred))
    expected = 2 * function(pred, target, weight=weight, reduction="sum")
    for twin in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_same(twin(pred, target, weight), expected)
    module.reduction = "none"
    assert module(pred, target).shape == (len(pred),)
    assert_same(pickle.loads(pickle.dumps(function))(pred, target), function(pred, target))


def test_a_module_checks_its_settings_when_made():
    with pytest.raises(ValueError, match="alpha must be below 4"):
        boxloss.nn.MKIoULoss(alpha=5)


@each_loss
def test_autocast_with_grad_scaler(device, name):
    pred, target = (boxes.to(device) for boxes in pairs(name))
    head, scaler = Head(pred.shape[1]).to(device), torch.amp.GradScaler(device, init_scale=256)
    optimizer = torch.optim.SGD(head.parameters(), 1e-3)
    for broken in (False, True):
        before = head.linear.weight.detach().clone()
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            boxes = head(pred).half()
            if broken:
                boxes[3, 2] += torch.inf
            loss = getattr(boxloss, name)(boxes, target)
        assert_same(loss, getattr(boxloss, name)(boxes.float(), target))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert torch.equal(head.linear.weight, before) == broken
    assert scaler.get_scale() == 128


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(device, reentrant):
    pred, target = (boxes.to(device) for boxes in pairs("mkiou"))
    head = Head().to(device)

    def loss(boxes):
        return boxloss.mkiou(head(boxes), target)

    checkpoint(loss, pred.requires_grad_(), use_reentrant=reentrant).backward()
    assert_same(head.linear.weight.grad, weight_gradient(head, loss(pred)))


def test_inference_deterministic_and_default_device_modes(device):
    pred, target = (boxes.to(device) for boxes in pairs("mkiou", 600))
    expected = boxloss.mkiou(pred, target), boxloss.pairwise(pred, target, "rotated_iou")

    def results():
        return boxloss.mkiou(pred.clone(), target), boxloss.pairwise(pred, target, "rotated_iou")

    with torch.inference_mode():
        assert_same(results(), expected)
    with torch.device("meta"):
        assert_same(results(), expected)
    torch.use_deterministic_algorithms(True)  # this also fills new tensors with NaN
    try:
        assert_same(results(), expected)
    finally:
        torch.use_deterministic_algorithms(False)


def gradient_of(seed, device="cpu"):
    pred, target = (boxes.to(device) for boxes in pairs("mkiou", 40_000, seed=seed))
    return torch.autograd.grad(boxloss.mkiou(pred.requires_grad_(), target), pred)[0]


def test_threads(device):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(gradient_of, range(12), [device] * 12))
    assert_same(results, [gradient_of(seed, device) for seed in range(12)])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_after_the_thread_pool_has_started():
    a, b = pairs("rotated_iou", 300)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    expected = boxloss.pairwise(a, b, "rotated_iou")
    loader = torch.utils.data.DataLoader(
        range(2),
        num_workers=2,
        multiprocessing_context="fork",
        collate_fn=lambda _: boxloss.pairwise(a, b, "rotated_iou"),
        timeout=60,
    )
    results = list(loader)
    torch.set_num_threads(threads)
    assert_same(results, [expected] * 2)


def ddp_inputs():
    return *pairs("mkiou", 64), (torch.arange(64) < 20).float()  # the second half has no positive


def ddp_worker(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    pred, target, weight = (tensor.chunk(2)[rank] for tensor in ddp_inputs())
    model = torch.nn.parallel.DistributedDataParallel(Head())
    positives = weight.sum()
    distributed.all_reduce(positives)
    # DDP averages the ranks' gradients, so each divides by the average count.
    boxloss.mkiou(model(pred), target, weight=weight, avg_factor=positives / 2).backward()
    torch.save(model.module.linear.weight.grad, f"{folder}/{rank}.pt")
    distributed.barrier()
    os._exit(0)  # gloo's threads can abort an interpreter that shuts down around them


def test_ddp_gives_the_single_process_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.multiprocessing.spawn(ddp_worker, (tmp_path,), nprocs=2)
    (pred, target, weight), head = ddp_inputs(), Head()
    expected = weight_gradient(head, boxloss.mkiou(head(pred), target, weight=weight))
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt", weights_only=True), expected)


def test_a_device_without_kernels_runs_the_reference(monkeypatch):
    assert not backends.has_kernels(torch.device("mps"))
    monkeypatch.setattr(router, "is_direct", lambda *_: False)  # which every CPU can be
    monkeypatch.setattr(router, "has_kernels", lambda device: False)
    monkeypatch.setattr(backends, "cpu", None)
    pred, target = pairs("mkiou")

    def results(api):
        return api.mkiou(pred, target), api.to_gaussian(pred), api.pairwise(pred, target, "probiou")

    assert_same(results(boxloss), results(boxloss.reference))


@each_loss
def test_the_reference_in_float32_alone(monkeypatch, name):
    pred, target = pairs(name, 500)
    expected = getattr(boxloss, name)(pred, target, reduction="none")
    monkeypatch.setattr(boxloss._reference.rules, "working_dtype", lambda tensor: torch.float32)
    actual = getattr(boxloss.reference, name)(pred, target, reduction="none")
    torch.testing.assert_close(actual, expected, rtol=2e-5, atol=2e-6)


def test_a_gpu_without_kernels_warns_once_with_the_remedy(monkeypatch, recwarn):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(backends.extension, "cuda_backend", None)
    monkeypatch.setattr(backends.extension, "why_no_cuda", "no nvcc was found")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (6, 1))
    backends._warn_once.cache_clear()
    assert not any(backends._gpu_has_kernels.__wrapped__(index) for index in (0, 1, 0))
    (warning,) = recwarn
    assert "built without CUDA, as no nvcc was found. In boxloss's" in str(warning.message)
    assert "cuda-version=12.9" in str(warning.message)
