"""The snippets in the docs run, and do what they say."""

import torch

import boxloss
from tests.helpers import assert_close
from tests.snippets import run_page


def test_readme():
    assert run_page("README.md")["pred"].grad.abs().sum() > 0


def test_api():
    page = run_page("docs/api.md")
    assert page["best_object"].shape == (2, 1000, 1)
    assert 0.9 < page["filled"] < 1
    assert page["candidates"].shape == (2, 30, 9)
    assert page["pred"].grad.isfinite().all()


def test_suppression():
    page = run_page("docs/suppression.md")
    assert page["kept"].tolist() == [1, 2]
    assert page["found_boxes"].shape == (8, 300, 4)


def test_training_loop():
    page = run_page("docs/pytorch.md")
    assert page["per_image"].shape == (4, 16, 5)
    assert page["curvature"].shape == (5, 5)
    pred, target, positive = page["pred"], page["target"], page["positive"]
    expected = boxloss.mkiou(pred[positive], target[positive])
    with torch.no_grad():
        page["dist"] = type(
            "OneRank", (), {"all_reduce": lambda _: None, "get_world_size": lambda: 1}
        )
        assert_close(page["box_loss"](pred, target, positive), expected)


def test_assignment():
    page = run_page("docs/assignment.md")
    assert 0 < page["loss"] < 0.5
    assert page["score_targets"].amax(1).nonzero().tolist() == [[0, 3], [0, 17], [1, 5]]
