"""Label files in DOTA format, as they come."""

import math

import pytest
import torch

import boxloss

pytest.importorskip("cv2")
from examples import dota

CLEAN = "0 0 4 4 3 5 -1 1 plane 0\n10 10 20 10 20 14 11 14 ship 1\n"


def read(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    return dota.read_labels(tmp_path / "a.txt")


def test_corners_become_the_smallest_rectangle(tmp_path):
    labels = read(tmp_path, CLEAN)
    expected = torch.tensor([[1.5, 2.5, 32**0.5, 2**0.5, math.pi / 4], [15, 12, 10, 4, 0]])
    assert boxloss.rotated_iou(torch.tensor([label.box for label in labels]), expected) < 1e-5
    assert [label[1:] for label in labels] == [("plane", False), ("ship", True)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffimagesource:GoogleEarth\r\ngsd:null\r\n" + CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN.replace(" ", "\t").replace("\n", " \n\n"),
        CLEAN.replace("plane 0", "plane").replace("ship 1", "ship 2") + "1 1 1 1 1 1 1 1 dot 0",
    ],
)
def test_variants_read_like_the_clean_file(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


def test_an_empty_file_has_no_labels(tmp_path):
    assert read(tmp_path, "") == []


@pytest.mark.parametrize(
    "line",
    [
        "1 2 3 plane 0",
        "0 0 4 4 3 5 -1 nan plane 0",
        "0 0 4 4 3 5 1 1 big ship",
        "0 0.1 0.1 0.4 0.1 0.4 0.3 0.1 0.3",
    ],
)
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(SystemExit, match=r"a\.txt, line 3: expected x1 y1"):
        read(tmp_path, CLEAN + line)


def test_a_folder_needs_labels_for_all_but_hidden_images(tmp_path):
    for name in ("images/a.png", "images/._a.png", "labelTxt/a.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert dota.read_folder(tmp_path) == {tmp_path / "images/a.png": []}
    (tmp_path / "images/b.png").touch()
    with pytest.raises(SystemExit, match=r"b\.txt is missing"):
        dota.read_folder(tmp_path)
