"""Ultralytics' real models and trainer, offline."""

import copy
import csv
import functools
import importlib
import importlib.util
import math
import os
import pathlib
import pickle
import re
import shutil
import types
import zipfile

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import peers
from tests.helpers import ROTATED, assert_close
from tests.native_builds import ROOT
from tests.scenes import write_scenes
from tests.snippets import run_page

pytestmark = [
    pytest.mark.peers,
    pytest.mark.skipif(not peers.installed("ultralytics"), reason="needs ultralytics"),
]


def installed_release():
    """Read without an import, which must wait until Ultralytics is set to stay offline."""
    spec = importlib.util.find_spec("ultralytics")
    source = pathlib.Path(spec.origin).read_text("utf-8") if spec else '__version__ = "0"'
    return [*map(int, re.search(r'__version__ = "([\d.]+)"', source)[1].split("."))]


IS_QUICK = installed_release() >= [8, 4, 140]
quick_releases = pytest.mark.skipif(not IS_QUICK, reason="needs Ultralytics 8.4.140")
if IS_QUICK:  # or a failed self-check would leave their code to be compared with itself
    pytestmark.append(pytest.mark.filterwarnings("error:boxloss keeps"))

MODELS = ["yolo11n.yaml", "yolo11n-obb.yaml", "yolo26n.yaml", "yolo26n-obb.yaml"]


@pytest.fixture(scope="module", autouse=True)
def _offline():
    import matplotlib
    from ultralytics.utils import ONLINE, SETTINGS, USER_CONFIG_DIR

    assert not ONLINE
    assert str(USER_CONFIG_DIR).startswith(os.environ["YOLO_CONFIG_DIR"])
    SETTINGS.update(sync=False)
    # Or it would try to download a font.
    font = pathlib.Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
    shutil.copyfile(font, USER_CONFIG_DIR / "Arial.ttf")


@functools.cache
def _built(name):
    from ultralytics import YOLO

    with torch.random.fork_rng():
        torch.manual_seed(0)
        return pickle.dumps(YOLO(name).model.train())


def network_of(name):
    from ultralytics.cfg import get_cfg

    if "26" in name and not IS_QUICK:
        pytest.skip("needs Ultralytics 8.4.140")
    network = pickle.loads(_built(name))
    network.args = get_cfg()
    return network


def network_and_batch(name):
    network = network_of(name)
    boxes = torch.tensor([[0.4, 0.4, 0.5, 0.3, 0.4], [0.6, 0.5, 0.4, 0.4, 1.0]])
    boxes = boxes if "obb" in name else boxes[:, :4]
    batch = {
        "img": torch.rand(2, 3, 96, 96),
        "batch_idx": torch.arange(2.0),
        "cls": torch.zeros(2, 1),
    }
    return network, batch | {"bboxes": boxes}


def loss_and_gradient(network, batch):
    losses = network.loss(batch)[0]
    return losses, *torch.autograd.grad(losses[0], next(network.parameters()))


@pytest.mark.parametrize(
    ("model", "name"),
    [("yolo11n-obb.yaml", "probiou"), ("yolo26n-obb.yaml", "probiou"), ("yolo11n.yaml", "ciou")],
)
def test_their_own_loss_is_reproduced(model, name):
    from boxloss.integrations.ultralytics import install

    network, batch = network_and_batch(model)
    theirs = loss_and_gradient(network, batch)
    install(network, "kld" if name == "probiou" else "coiou")
    assert loss_and_gradient(network, batch)[0][0].item() != pytest.approx(
        theirs[0][0].item(), rel=1e-2
    )
    install(network, name)
    ours = loss_and_gradient(network, batch)
    torch.testing.assert_close(ours[0], theirs[0])
    torch.testing.assert_close(ours[1], theirs[1], rtol=0, atol=1e-3 * theirs[1].abs().max())
    assert b"boxloss" not in pickle.dumps(network)
    assert_close(loss_and_gradient(copy.deepcopy(network), batch), theirs)


@pytest.mark.parametrize("name", ROTATED)
def test_every_rotated_loss_gives_a_gradient(name):
    from boxloss.integrations.ultralytics import install

    network, batch = network_and_batch("yolo11n-obb.yaml")
    install(network, name)
    gradient = loss_and_gradient(network, batch)[1]
    assert gradient.isfinite().all()
    assert gradient.any()


def test_a_loss_must_suit_the_model():
    from ultralytics import YOLO

    from boxloss.integrations.ultralytics import install, use_loss

    with pytest.raises(ValueError, match="mkiou needs a model whose task is obb; got detect"):
        use_loss(YOLO("yolo11n.yaml"), "mkiou")
    with pytest.raises(ValueError, match="iou3d takes 3-D boxes, which no YOLO model predicts"):
        use_loss(YOLO("yolo11n.yaml"), "iou3d")
    with pytest.raises(TypeError, match="the trainer decides fmt"):
        install(network_and_batch("yolo11n.yaml")[0], "coiou", fmt="cxcywh")
    use_loss(model := YOLO("yolo11n.yaml"), "coiou")
    with pytest.raises(RuntimeError, match="would use Ultralytics' own loss"):
        model.tune()


def test_rt_detr_is_refused_at_once():
    from ultralytics import RTDETR

    from boxloss.integrations.ultralytics import use_loss

    with pytest.raises(TypeError, match="expected a YOLO model; got RT-DETR"):
        use_loss(RTDETR("rtdetr-l.yaml"), "giou")


def test_a_release_that_is_too_old_is_named(monkeypatch):
    from boxloss.integrations.ultralytics import _releases

    monkeypatch.setattr("ultralytics.__version__", "8.3.99")
    with pytest.raises(ImportError, match=r"needs Ultralytics 8\.3\.196 or later; got 8\.3\.99"):
        importlib.reload(_releases)


class Started(Exception):
    pass


class TrainerWithoutGpus:
    """Stops where theirs would train, or start its workers."""

    def __init__(self, overrides, _callbacks):
        self.args, self.callbacks = types.SimpleNamespace(**overrides), _callbacks

    def get_model(self, **_):
        return None

    def train(self):
        raise Started


@pytest.mark.parametrize(
    ("release", "device", "torchrun", "refused"),
    [
        ("8.4.139", "0,1", False, True),
        ("8.3.196", [0, 1], False, True),
        ("8.4.139", [0, 1], True, False),
        ("8.4.139", "cuda:10", False, False),
        ("8.4.139", None, False, False),
        ("8.4.140", [0, 1], False, False),
    ],
)
def test_workers_that_would_lack_the_loss_are_refused(
    monkeypatch, release, device, torchrun, refused
):
    from ultralytics import YOLO

    from boxloss.integrations.ultralytics import use_loss

    monkeypatch.setattr("ultralytics.__version__", release)
    if torchrun:
        monkeypatch.setenv("LOCAL_RANK", "0")
    use_loss(model := YOLO("yolo11n.yaml"), "coiou")
    with pytest.raises(RuntimeError, match=r"8\.4\.140") if refused else pytest.raises(Started):
        model.train(trainer=TrainerWithoutGpus, device=device)


def test_the_loss_survives_the_pickle_that_reaches_their_workers():
    from ultralytics import YOLO

    from boxloss.integrations.ultralytics import install, use_loss

    use_loss(model := YOLO("yolo11n-obb.yaml"), "mkiou", alpha=2.5)
    network, batch = network_and_batch("yolo11n-obb.yaml")
    worker = types.SimpleNamespace(model=copy.deepcopy(network), ema=None)
    for callback in pickle.loads(pickle.dumps(model.callbacks))["on_train_epoch_start"]:
        callback(worker)
    install(network, "mkiou", alpha=2.5)
    assert_close(loss_and_gradient(worker.model, batch), loss_and_gradient(network, batch))


def test_the_trainer_uses_it_and_saves_plain_checkpoints(tmp_path, monkeypatch):
    from ultralytics.utils import SETTINGS

    import boxloss
    from examples.train_yolo import write_dataset

    shutil.copy(
        write_dataset(write_scenes(tmp_path / "dota"), tmp_path / "yolo"), tmp_path / "planes.yaml"
    )
    SETTINGS.update(runs_dir=str(tmp_path))
    monkeypatch.chdir(tmp_path)
    calls, mkiou = [], boxloss.mkiou

    def spy(pred, target, **settings):
        calls.append((pred.requires_grad, settings["alpha"]))
        return mkiou(pred, target, **settings)

    monkeypatch.setattr(boxloss, "mkiou", spy)
    model = run_page("docs/ultralytics.md")["model"]
    trainer = model.trainer
    assert calls == [(True, 2.5), (False, 2.5)] * 2  # a training and a validation batch per epoch
    with zipfile.ZipFile(trainer.last) as checkpoint:
        (name,) = (name for name in checkpoint.namelist() if name.endswith("data.pkl"))
        assert b"boxloss.integrations" not in checkpoint.read(name)
    with trainer.csv.open() as file:
        rows = [*csv.DictReader(file)]
    assert [[*row][-3:] for row in rows] == [EXACT_KEYS] * 2
    assert all(0 <= float(row[key]) <= 1 for row in rows for key in EXACT_KEYS)
    assert set(EXACT_KEYS) < model.metrics.results_dict.keys()


def crowd(network, count=60, seed=0):
    """Labels for three images that are not square, head outputs for them, and their leaves."""
    random, head = torch.Generator().manual_seed(seed), network.model[-1]
    rotated, leaves = "OBB" in type(head).__name__, []
    boxes = torch.rand(count, 4 + rotated, generator=random)
    boxes[:, 2:4] = 0.2 * boxes[:, 2:4] ** 2 + 0.004
    batch = {
        "batch_idx": 2.0 * (torch.arange(count) > count // 3),
        "cls": torch.randint(head.nc, (count, 1), generator=random).float(),
        "bboxes": boxes,
    }
    bins = head.reg_max
    nearness = 1.0 if bins == 1 else -0.7 * torch.arange(bins).repeat(4)[:, None]
    layout = {"boxes": (4 * bins, nearness), "scores": (head.nc, -2), "angle": (1, 0)}

    def one_head():
        outputs = {
            name: (torch.randn(3, channels, 1260, generator=random) + mean).requires_grad_()
            for name, (channels, mean) in [*layout.items()][: 2 + rotated]
        }
        leaves.extend(outputs.values())
        return outputs | {"feats": [torch.zeros(3, 1, 192 // s, 320 // s) for s in (8, 16, 32)]}

    has_two = hasattr(head, "one2one_cv2")
    return batch, {"one2many": one_head(), "one2one": one_head()} if has_two else one_head(), leaves


def outcome(network, batch, outputs, leaves):
    terms, logged = network.loss(batch, outputs)
    return terms, logged, torch.autograd.grad(terms.sum(), leaves)


def assert_same_outcome(ours, theirs):
    torch.testing.assert_close(ours[:2], theirs[:2], rtol=1e-4, atol=1e-6)
    for mine, other in zip(ours[2], theirs[2], strict=True):
        torch.testing.assert_close(mine, other, rtol=0, atol=1e-4 * other.abs().max().item())


def forbid(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(f"ultralytics.utils.{name}", lambda *_, **__: pytest.fail("theirs ran"))


def accelerated(network):
    from boxloss.integrations.ultralytics import accelerate

    accelerate(network)
    return network


@quick_releases
@pytest.mark.parametrize("model", MODELS)
def test_accelerate_gives_their_numbers_without_their_code(model, monkeypatch):
    networks = network_of(model), network_of(model)
    for network in networks:
        network.class_weights = torch.linspace(0.5, 2, 80)
    state = torch.get_rng_state()
    ours, theirs = accelerated(networks[0]), networks[1]
    assert torch.equal(torch.get_rng_state(), state)
    for network in networks:
        network.args.box = 3.0  # a trainer may change a gain at any time
    scenes = [crowd(theirs, count, seed=count) for count in (0, 1, 60)]
    expected = [outcome(theirs, *scene) for scene in scenes]
    forbid(monkeypatch, "tal.TaskAlignedAssigner.forward", "loss.bbox_iou", "loss.probiou")
    for scene, wanted in zip(scenes, expected, strict=True):
        assert_same_outcome(outcome(ours, *scene), wanted)
    assert b"boxloss" not in pickle.dumps(ours.criterion)


@quick_releases
def test_negative_sides_count_as_positive_ones():
    theirs = network_of("yolo26n-obb.yaml")
    batch, outputs, leaves = crowd(theirs)
    for head in outputs.values():
        head["boxes"].detach().abs_().neg_()
    expected = outcome(theirs, batch, outputs, leaves)
    assert expected[0][0] > 1
    ours = accelerated(network_of("yolo26n-obb.yaml"))
    assert_same_outcome(outcome(ours, batch, outputs, leaves), expected)


@quick_releases
def test_mixed_precision_is_worked_out_in_float32():
    theirs = network_of("yolo11n-obb.yaml")
    batch, outputs, _ = crowd(theirs)
    halves = {key: outputs[key].bfloat16() for key in ("boxes", "scores", "angle")}
    expected = theirs.loss(batch, outputs | {key: it.float() for key, it in halves.items()})[0]
    halves["feats"] = [it.bfloat16() for it in outputs["feats"]]
    with torch.autocast("cpu"):
        found = accelerated(network_of("yolo11n-obb.yaml")).loss(batch, halves)[0]
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)


class Waits(TorchDispatchMode):
    """Counts the operations for which the host would wait on a GPU."""

    count = 0

    def __torch_dispatch__(self, operation, _, arguments=(), settings=None):
        name = operation.overloadpacket.__name__
        is_masked = name in ("index", "index_put", "index_put_", "_index_put_impl_") and any(
            it is not None and it.dtype is torch.bool for it in arguments[1]
        )
        self.count += is_masked or name in ("nonzero", "_local_scalar_dense", "_unique2")
        return operation(*arguments, **(settings or {}))


@quick_releases
@pytest.mark.parametrize("model", MODELS)
def test_the_host_waits_twice_for_each_head(model):
    from boxloss.integrations.ultralytics import install

    networks, counts = (network_of(model), network_of(model)), []
    install(networks[0], "mkiou" if "obb" in model else "coiou")
    scene = crowd(networks[0])
    for network in networks:
        with Waits() as waits:
            outcome(network, *scene)
        counts.append(waits.count)
    assert counts[0] == (4 if "26" in model else 2) < counts[1]


@quick_releases
@pytest.mark.parametrize(
    ("model", "changed", "by", "reason"),
    [
        ("yolo11n.yaml", "tal.TaskAlignedAssigner.iou_calculation", torch.sqrt, "different"),
        ("yolo26n-obb.yaml", "loss.probiou", torch.square, "different"),
        ("yolo11n.yaml", "loss.v8DetectionLoss.preprocess", None, "raised TypeError"),
    ],
)
def test_a_release_with_other_rules_keeps_its_own(model, changed, by, reason, monkeypatch):
    import ultralytics.utils

    before = functools.reduce(getattr, changed.split("."), ultralytics.utils)
    monkeypatch.setattr(f"ultralytics.utils.{changed}", lambda *a, **k: by(before(*a, **k)))
    with pytest.warns(RuntimeWarning, match=f"keeps the criterion of Ultralytics .*{reason}"):
        network = accelerated(network_of(model))
    accelerated(network)  # it is neither compared nor reported again
    parts = [network.criterion, *vars(network.criterion).values()]
    assert not any("boxloss" in type(part).__module__ for part in parts)


@quick_releases
def test_our_loss_is_used_beside_a_distance_term_that_has_changed(monkeypatch):
    from ultralytics.utils import loss

    from boxloss.integrations.ultralytics import install

    install(network := network_of("yolo11n.yaml"), "giou")
    scene, before = crowd(network), loss.bbox2dist
    unchanged = outcome(network, *scene)[0]
    monkeypatch.setattr(loss, "bbox2dist", lambda *given: before(*given) + 1)
    theirs = outcome(network_of("yolo11n.yaml"), *scene)[0]
    with pytest.warns(RuntimeWarning, match="keeps the (criterion|DFL or L1 term)"):
        install(network := network_of("yolo11n.yaml"), "giou")
    assert theirs[2].item() != pytest.approx(unchanged[2].item(), rel=0.01)
    torch.testing.assert_close(outcome(network, *scene)[0], torch.cat((unchanged[:2], theirs[2:])))


def test_a_criterion_of_the_user_is_kept():
    from boxloss.integrations.ultralytics import install

    network = network_of("yolo11n.yaml")
    network.criterion = torch.nn.L1Loss()
    with pytest.warns(RuntimeWarning, match="a class, an assigner or a term that boxloss lacks"):
        assert type(accelerated(network).criterion) is torch.nn.L1Loss
    with pytest.raises(TypeError, match="expected a YOLO criterion; got L1Loss"):
        install(network, "giou")


@quick_releases
def test_a_piece_that_the_user_swaps_later_is_used():
    ours, theirs = accelerated(network_of("yolo11n.yaml")), network_of("yolo11n.yaml")
    theirs.criterion = theirs.init_criterion()
    for network in (ours, theirs):
        network.criterion.bce = torch.nn.MSELoss(reduction="none")
    scene = crowd(theirs)
    assert_same_outcome(outcome(ours, *scene), outcome(theirs, *scene))


@quick_releases
@pytest.mark.parametrize("model", ["yolo26n-pose.yaml", "yolo26n-seg.yaml", "yoloe-11n.yaml"])
def test_other_heads_keep_their_own(model):
    with pytest.warns(RuntimeWarning, match="neither a plain detection nor an OBB head"):
        assert getattr(accelerated(network_of(model)), "criterion", None) is None


@pytest.mark.parametrize("model", ["yolo11n-pose.yaml", "yolo26n-pose.yaml"])
def test_another_head_takes_our_loss_without_computing_theirs(model, monkeypatch):
    from boxloss.integrations.ultralytics import install

    network, batch = network_and_batch(model)
    batch["keypoints"] = torch.rand(2, 17, 3)
    theirs = loss_and_gradient(network, batch)
    install(network, "ciou")
    forbid(monkeypatch, "loss.bbox_iou")
    torch.testing.assert_close(loss_and_gradient(network, batch)[0], theirs[0])


@quick_releases
def test_accelerate_leaves_a_chosen_loss_in_place():
    from boxloss.integrations.ultralytics import install

    install(network := network_of("yolo11n-obb.yaml"), "kld")
    scene = crowd(network)
    before = outcome(network, *scene)
    assert_same_outcome(outcome(accelerated(network), *scene), before)


@quick_releases
def test_wrong_arguments_are_named():
    from boxloss.integrations.ultralytics import accelerate, use_loss

    network = network_of("yolo11n-obb.yaml")
    with pytest.raises(TypeError, match="expected a YOLO or its network; got str"):
        accelerate("yolo11n.pt")
    with pytest.raises(TypeError, match=r"got OBBModel\. A network takes `install`"):
        use_loss(network, "mkiou")
    batch, outputs, _ = crowd(network)
    with pytest.raises(TypeError, match=r"needs labels of 5 columns; got \[60, 4\]"):
        accelerated(network).loss(batch | {"bboxes": batch["bboxes"][:, :4]}, outputs)
    network.args, network.criterion = {}, None
    with pytest.raises(TypeError, match="not ready to train"):
        accelerate(network)


def callbacks_of(change, task):
    """What `change` adds to a model."""
    from ultralytics.utils.callbacks import get_default_callbacks

    model = types.SimpleNamespace(callbacks=get_default_callbacks(), task=task, model=None)
    model.add_callback = lambda event, callback: model.callbacks[event].append(callback)
    change(model)
    return model.callbacks


def started_validator(task, change, folder, **settings):
    from ultralytics.models.yolo import detect, obb

    kind = obb.OBBValidator if task == "obb" else detect.DetectionValidator
    settings = {"plots": False, **settings}
    validator = kind(save_dir=folder, args=settings, _callbacks=callbacks_of(change, task))
    validator.data, validator.device, validator.training = {}, torch.device("cpu"), True
    validator.run_callbacks("on_val_start")
    validator.init_metrics(types.SimpleNamespace(names=dict(enumerate("abc"))))
    return validator


def raw_detections(task):
    """The second image has nothing. Some sides are negative, as YOLO26's can be."""
    raw = torch.rand(3, 7 + (task == "obb"), 300, generator=torch.Generator().manual_seed(1))
    raw[:, :2] *= 100
    raw[:, 2:4] = 50 * raw[:, 2:4] - 5
    raw[1, 4:7] = 0
    return raw


THEIR_NMS = ("nms.TorchNMS.fast_nms", "nms.TorchNMS.nms")


@pytest.mark.parametrize("task", ["detect", "obb"])
@pytest.mark.parametrize("settings", [{}, {"agnostic_nms": True, "iou": 0.3}, {"max_det": 900}])
def test_validation_keeps_their_boxes(task, settings, tmp_path, monkeypatch):
    import torchvision

    settings = {"conf": 0.3, "iou": 0.5} | settings
    theirs = started_validator(task, id, tmp_path, **settings).postprocess(raw_detections(task))
    validator = started_validator(task, accelerated, tmp_path, **settings)
    forbid(monkeypatch, *THEIR_NMS)
    monkeypatch.delattr(torchvision.ops, "nms")
    assert len(theirs[0]["conf"]) > 20
    torch.testing.assert_close(validator.postprocess((raw_detections(task), None)), theirs)


def test_nms_with_other_rules_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("ultralytics.utils.nms.batch_probiou", lambda a, b: a @ b.T)
    with pytest.warns(RuntimeWarning, match="keeps the NMS"):
        validator = started_validator("obb", accelerated, tmp_path, conf=0.3)
    assert len(validator.postprocess(raw_detections("obb"))[0]["conf"]) == 1


@pytest.mark.parametrize("model", ["yolo11n.yaml", "yolo11n-obb.yaml"])
def test_predictions_keep_their_boxes(model, monkeypatch):
    import torchvision
    from ultralytics import YOLO

    def boxes():
        settings = {"conf": 0.5, "iou": 0.4, "classes": [0, 2], "verbose": False}
        results = yolo.predict(torch.zeros(3, 3, 128, 128), **settings)
        return [(it.boxes if it.obb is None else it.obb).data for it in results]

    yolo = YOLO(model)
    yolo.model.names = dict(enumerate("abc"))
    monkeypatch.setattr(type(yolo.model), "forward", lambda *_, **__: raw_detections(yolo.task))
    theirs = boxes()
    accelerated(yolo).predict(torch.zeros(3, 3, 128, 128), verbose=False)  # with the self-check
    forbid(monkeypatch, *THEIR_NMS)
    monkeypatch.delattr(torchvision.ops, "nms")
    assert len(theirs[0]) > 20
    torch.testing.assert_close(boxes(), theirs)


EXACT_KEYS = ["exact/mAP50(B)", "exact/mAP75(B)", "exact/mAP50-95(B)"]


def test_exact_map_sees_the_turn_that_probiou_misses(tmp_path):
    from boxloss.integrations.ultralytics import use_loss

    validator = started_validator("obb", lambda it: use_loss(it, "mkiou"), tmp_path)
    squares = torch.tensor([[20.0, 20, 20, 20, 0.1], [70, 70, 30, 30, 0.5]])
    turned = squares + torch.tensor([0, 0, 0, 0, math.pi / 4])
    for boxes, found in ((squares, turned), (squares[:0], turned[:0])):
        batch = {
            "img": torch.zeros(1, 3, 100, 100),
            "batch_idx": torch.zeros(len(boxes)),
            "cls": torch.zeros(len(boxes), 1),
            "bboxes": boxes / torch.tensor([100, 100, 100, 100, 1]),
            **{"ori_shape": [(100, 100)], "ratio_pad": [None], "im_file": [f"{len(boxes)}.png"]},
        }
        ones = torch.ones(len(found))
        validator.update_metrics([{"bboxes": found, "conf": 0.9 * ones, "cls": 0 * ones}], batch)
    stats = validator.get_stats()
    perfect = stats["metrics/mAP50(B)"]
    assert perfect > 0.99
    assert stats["metrics/mAP50-95(B)"] == pytest.approx(perfect)
    # The exact IoU is 0.707, which passes five of the ten thresholds.
    assert [stats[key] for key in EXACT_KEYS] == pytest.approx([perfect, 0, perfect / 2])


@pytest.mark.parametrize("is_resumed", [False, True])
def test_the_rows_of_results_csv_fit_its_header(is_resumed, tmp_path):
    from ultralytics.engine.trainer import BaseTrainer

    from boxloss.integrations.ultralytics import use_loss

    trainer = BaseTrainer.__new__(BaseTrainer)
    trainer.csv, trainer.epoch, trainer.train_time_start = tmp_path / "results.csv", 0, 0
    trainer.callbacks = callbacks_of(lambda it: use_loss(it, "mkiou"), "obb")
    if is_resumed:
        trainer.save_metrics({"lr": 1})
    trainer.run_callbacks("on_train_start")
    trainer.save_metrics(metrics={"lr": 1})  # an epoch without validation
    trainer.save_metrics(metrics=dict.fromkeys(EXACT_KEYS, 0.5) | {"lr": 1})
    rows = [line.split(",")[2:] for line in trainer.csv.read_text().splitlines()]
    fresh = [["lr", *EXACT_KEYS], ["1", *["nan"] * 3], ["1", *["0.5"] * 3]]
    assert rows == ([["lr"], *[["1"]] * 3] if is_resumed else fresh)


def test_the_stated_releases_are_those_that_ci_runs():
    texts = [(ROOT / name).read_text("utf-8") for name in (".ci/run", ".ci/requirements.txt")]
    tested = set(re.findall(r"ultralytics==([\d.]+)", "".join(texts)))
    page = (ROOT / "docs/ultralytics.md").read_text("utf-8")
    assert set(re.findall(r"8\.\d+\.\d+", page)) == tested


@quick_releases
def test_the_benchmark_runs(tmp_path):
    from benchmarks import yolo

    labels = write_scenes(tmp_path) / "train/labelTxt"
    given = [str(labels), "--device=cpu", "--images=1", "--seconds=0", "--models=yolo26n-obb"]
    rows = [*yolo.measure(yolo.parser().parse_args(given))]
    assert [row.peers() for row in rows] == [["Ultralytics"]] * 4
