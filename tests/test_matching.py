"""Template matching, with tiny untrained networks and a detector of its own."""

import json
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import boxloss
from tests.native_builds import ROOT
from tests.snippets import snippets

timm, transformers = pytest.importorskip("timm"), pytest.importorskip("transformers")
from PIL import Image, ImageDraw  # noqa: E402

from boxloss.matching import Matcher, Parts, relocate  # noqa: E402
from boxloss.matching.__main__ import main  # noqa: E402
from boxloss.matching._cooccurrence import Cooccurrence  # noqa: E402
from boxloss.matching._images import read_image  # noqa: E402

BOX = (101, 43, 157, 113)


def blobs(seed, size=(200, 150)):
    random, image = np.random.default_rng(seed), Image.new("RGB", size, "grey")
    for _ in range(size[0] * size[1] // 150):
        corner, sides = random.uniform(-10, size), random.uniform(5, 24, 2)
        colour = tuple(random.integers(0, 256, 3).tolist())
        ImageDraw.Draw(image).ellipse([*corner, *(corner + sides)], colour)
    return image


SCENE = blobs(0)
TEMPLATE = SCENE.crop(BOX)


def iou(box, other):
    return boxloss.overlap(torch.tensor(box), torch.tensor(other), "iou").item()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models")
    timm.models.save_for_hf(
        timm.create_model("test_resnet"), folder / "backbone", safe_serialization=True
    )
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2)
    transformers.Dinov2Model(config).save_pretrained(folder / "embedder")
    return {name: folder / name for name in ("backbone", "embedder")}


@pytest.fixture(scope="module")
def matcher(models):
    return Matcher(None, **models)


def test_peaks_find_a_template_that_no_detector_knows(models):
    matcher = Matcher(lambda image: ([], []), **models)
    match = matcher.match(TEMPLATE, SCENE)
    assert iou(match.box, BOX) > 0.9
    assert match.score == pytest.approx(np.dot(match.parts, matcher.weights))
    assert all(0 <= part <= 1 for part in match.parts)


def test_verification_picks_among_a_detectors_boxes(models):
    def detector(image):
        return np.array([(0, 0, 56, 70), BOX, (90, 30, 190, 140)]), [0.9, 0.2, 0.8]

    for test in ("similarity", "cooccurrence", "correlation"):
        weights = Parts(0, 0, 0, 0)._replace(**{test: 2})
        match = Matcher(detector, weights=weights, widen=None, **models).match(TEMPLATE, SCENE, 0)
        assert iou(match.box, BOX) > 0.9, test
        assert match.score == pytest.approx(getattr(match.parts, test))


def test_shape_recall_is_the_smaller_ratio_of_areas(models):
    boxes = [(0, 0, 56, 35), (0, 0, 56, 70), (0, 0, 112, 140)]
    for box, expected in zip(boxes, (0.5, 1, 0.25), strict=True):
        search = Matcher(lambda _, box=box: ([box], [1]), **models)._search(TEMPLATE, SCENE)
        assert Parts(*search.parts[0].tolist()).shape_recall == expected


def test_cooccurrence_plays_down_edges_and_common_colours():
    def score(*spoiled):
        template = Image.new("RGB", (48, 48), "green")
        template.paste("red", (0, 0, 24, 48))
        scene = Image.new("RGB", (300, 300), "green")
        scene.paste(template)
        scene.paste("blue", (100, 100, 200, 200))
        scene.paste("blue", spoiled)
        return Cooccurrence(template, scene)(torch.tensor([[0.0, 0, 48, 48]])).item()

    red_centre, red_edge, green_centre = (14, 20, 22, 28), (0, 0, 8, 8), (26, 20, 34, 28)
    assert score(0, 0, 0, 0) == 1
    assert score(*red_centre) < score(*red_edge) < 1
    assert score(*red_centre) < score(*green_centre) < 1
    assert score(0, 0, 48, 48) < 0.2


def test_the_threshold(matcher):
    best = matcher.match(TEMPLATE, blobs(1), threshold=0)
    assert matcher.match(TEMPLATE, blobs(1), best.score) == best
    assert matcher.match(TEMPLATE, blobs(1), best.score + 1e-6) is None


@pytest.mark.parametrize(
    ("template", "scene"),
    [
        (TEMPLATE, TEMPLATE),
        (Image.new("RGB", (20, 20)), Image.new("RGB", (60, 40))),
        (SCENE.crop((0, 0, 4, 4)), SCENE.crop((0, 0, 4, 4))),
        (SCENE.crop((0, 146, 200, 150)), SCENE),
    ],
    ids=["itself", "flat", "tiny", "a line at the edge"],
)
def test_odd_shapes_give_a_box_in_the_scene(matcher, template, scene):
    match = matcher.match(template, scene, threshold=0)
    left, top, right, bottom = match.box
    assert 0 <= left < right <= scene.width
    assert 0 <= top < bottom <= scene.height
    assert 0 <= match.score <= 1


def test_autocast_changes_nothing(matcher):
    with torch.autocast("cpu"):
        under_autocast = matcher.match(TEMPLATE, SCENE, 0)
    assert under_autocast == matcher.match(TEMPLATE, SCENE, 0)


def test_relocation_keeps_only_a_more_confident_box_of_the_same_object():
    seen = []

    def detector(image):
        seen.append(image.size)
        return [(2, 3, 100, 103), (0, 0, 10, 10)], [0.75, 0.99]

    box = (50, 20, 150, 120)
    assert relocate(detector, SCENE, box, 0.5) == ((48, 19, 146, 119), 0.75)
    assert relocate(detector, SCENE, box, 0.75) == (box, 0.75)
    assert relocate(detector, SCENE, box, 0.8, widen=2) == (box, 0.8)
    assert seen == [(108, 108), (108, 108), (200, 150)]
    with pytest.raises(ValueError, match="overlap the 200 x 150 scene"):
        relocate(detector, SCENE, (300, 0, 310, 10), 0.5)


def test_the_matcher_relocates(models):
    scene = SCENE.resize((224, 168))
    truth = [1.12 * side for side in BOX]
    rough, fine = (Matcher(None, widen=w, **models).match(TEMPLATE, scene, 0) for w in (None, 1.07))
    assert (rough.relocated, fine.relocated) == (False, True)
    assert fine.score > rough.score
    assert iou(fine.box, truth) > iou(rough.box, truth)


def test_every_kind_of_image_reads_as_its_plain_rgb(tmp_path):
    pixels, grey, palette = np.asarray(SCENE), SCENE.convert("L"), SCENE.quantize(64)
    turned = Image.Exif()
    turned[0x0112] = 6
    SCENE.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
    palette.save(tmp_path / "palette.png", transparency=bytes(range(64)))
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    tensor = torch.tensor(pixels).permute(2, 0, 1)
    for plain, forms in (
        (SCENE, [SCENE.convert("RGBA"), pixels, pixels / 255, tensor, tensor / 255]),
        (SCENE, [tmp_path / "turned.png", str(tmp_path / "turned.png")]),
        (SCENE, [Image.open(tmp_path / "turned.png"), np.asarray(SCENE.convert("RGBA"))]),
        (grey, [grey, grey.convert("LA"), np.asarray(grey), tmp_path / "deep.png"]),
        (palette, [palette, tmp_path / "palette.png"]),
    ):
        for form in forms:
            np.testing.assert_array_equal(read_image("scene", form), plain.convert("RGB"))


@pytest.mark.parametrize(
    ("template", "scene", "message"),
    [
        (SCENE, TEMPLATE, r"template \(200 x 150\) is larger than the scene \(56 x 70\)"),
        (np.zeros((0, 5, 3), np.uint8), SCENE, "template is empty"),
        (SCENE.crop((0, 0, 3, 9)), SCENE, "needs 4 pixels a side"),
        (TEMPLATE, Image.new("1", (5000, 4000)), "5000 x 4000 pixels, and the limit is"),
        (TEMPLATE, "missing.png", "cannot read the scene missing.png: .*No such file"),
        (TEMPLATE, __file__, "cannot read the scene .*cannot identify"),
        (TEMPLATE, np.full((99, 99), 200.0), "must be from 0 to 1; got 200"),
        (TEMPLATE, np.full((99, 99), np.nan), "must be from 0 to 1; got nan"),
        (TEMPLATE, torch.zeros(99, 99, 3), r"\[channels, height, width\] .*got \[99, 99, 3\]"),
        (TEMPLATE, None, "must be a PIL image, array, tensor or path; got NoneType"),
    ],
)
def test_bad_images(matcher, template, scene, message):
    with pytest.raises((ValueError, TypeError), match=message):
        matcher.match(template, scene)


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (None, "must return .*got NoneType"),
        (([(0, 0, 5, 5, 0)], [1]), r"must return .*got \[1, 5\] and \[1\]"),
        (([(0, 0, 5, np.nan)], [1]), "NaN"),
        (([(50, 50, 5, 5)], [1]), "negative size"),
    ],
)
def test_bad_detectors(found, message):
    with pytest.raises((ValueError, TypeError), match=message):
        relocate(lambda image: found, SCENE, BOX, 0.5)


def test_the_command(models, matcher, tmp_path, capsys):
    files = [str(tmp_path / name) for name in ("template.png", "scene.png", "drawn.png")]
    TEMPLATE.save(files[0])
    SCENE.save(files[1])
    options = ["--detector=none", *(f"--{name}={folder}" for name, folder in models.items())]
    main([*files[:2], *options, "--draw", files[2]])
    printed, match = json.loads(capsys.readouterr().out), matcher.match(TEMPLATE, SCENE)
    assert (tuple(printed["box"]), Parts(**printed["parts"])) == (match.box, match.parts)
    assert Image.open(files[2]).getpixel((130, int(match.box[1]) + 1)) == (0, 255, 0)
    main([*files[:2], *options, "--threshold=1"])
    assert capsys.readouterr().out == "null\n"
    with pytest.raises(SystemExit, match="larger than the scene"):
        main([files[1], files[0]])


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, text=True, capture_output=True)


def test_the_core_stays_light_and_a_missing_extra_is_named():
    result = python(
        "import sys, boxloss\n"
        "assert not {'PIL', 'timm', 'transformers'} & set(sys.modules)\n"
        "sys.modules['timm'] = None\n"
        "import boxloss.matching"
    )
    assert 'needs timm: run `pip install "boxloss[matching]"`' in result.stderr


def test_an_unreachable_model_is_named_at_once(tmp_path, monkeypatch):
    from huggingface_hub import constants

    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("it waited to retry"))
        with pytest.raises(OSError, match="cannot get the model facebook/detr-resnet-50"):
            Matcher()
    with pytest.raises(OSError, match=r"lacks config\.json and model\.safetensors"):
        Matcher(tmp_path)


def test_a_model_of_the_wrong_kind_or_with_missing_weights_is_refused(models, tmp_path):
    with pytest.raises(ValueError, match=r"expected a detr model; .* is a dinov2 model"):
        Matcher(models["embedder"], **models)
    with pytest.raises(ValueError, match=r"expected a timm model; .* is a dinov2 model"):
        Matcher(None, backbone=models["embedder"])
    model = transformers.Dinov2Model.from_pretrained(models["embedder"])
    del model.layernorm
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"lacks 2 weights, such as layernorm\.bias"):
        Matcher(None, backbone=models["backbone"], embedder=tmp_path)
    with pytest.raises(ValueError, match="cannot use the device gpu"):
        Matcher(None, **models, device="gpu")


@pytest.mark.models
def test_the_real_models(tmp_path, monkeypatch):
    scene = blobs(2, (320, 240))
    scene.crop(BOX).save(tmp_path / "template.png")
    scene.save(tmp_path / "scene.jpg")
    monkeypatch.chdir(tmp_path)
    page = {}
    exec("\n".join(snippets("docs/matching.md")), page)
    matcher, template = page["matcher"], "template.png"
    assert iou(page["match"].box, BOX) > 0.9
    for zoom in (0.6, 1.6):
        match = matcher.match(template, scene.resize((int(320 * zoom), int(240 * zoom))))
        assert iou(match.box, [zoom * side for side in BOX]) > 0.75
    assert matcher.match(template, Image.radial_gradient("L")) is None
