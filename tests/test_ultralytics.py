"""Ultralytics' real models and trainer, offline."""

import copy
import importlib
import os
import pathlib
import pickle
import shutil
import types
import zipfile

import pytest
import torch

from benchmarks import peers
from tests.helpers import ROTATED, assert_close
from tests.scenes import write_scenes
from tests.snippets import run_page

pytestmark = [
    pytest.mark.peers,
    pytest.mark.skipif(not peers.installed("ultralytics"), reason="needs ultralytics"),
]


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


def network_and_batch(name):
    from ultralytics import YOLO
    from ultralytics.cfg import get_cfg

    network = YOLO(name).model.train()
    network.args = get_cfg()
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
    from boxloss.integrations import _ultralytics_releases

    monkeypatch.setattr("ultralytics.__version__", "8.3.99")
    with pytest.raises(ImportError, match=r"needs Ultralytics 8\.3\.196 or later; got 8\.3\.99"):
        importlib.reload(_ultralytics_releases)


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
    trainer = run_page("docs/ultralytics.md")["model"].trainer
    assert calls == [(True, 2.5), (False, 2.5)] * 2  # a training and a validation batch per epoch
    with zipfile.ZipFile(trainer.last) as checkpoint:
        (name,) = (name for name in checkpoint.namelist() if name.endswith("data.pkl"))
        assert b"boxloss.integrations" not in checkpoint.read(name)
