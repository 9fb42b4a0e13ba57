"""Template matching, with tiny untrained networks and a detector of its own."""

import json
import socket
import struct
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
import torch

import boxloss
from tests.native_builds import ROOT
from tests.snippets import snippets

timm, transformers = pytest.importorskip("timm"), pytest.importorskip("transformers")
from PIL import Image, ImageDraw, ImageEnhance  # noqa: E402

from boxloss.matching import Matcher, Parts, relocate  # noqa: E402
from boxloss.matching.__main__ import main  # noqa: E402
from boxloss.matching._cooccurrence import Cooccurrence  # noqa: E402
from boxloss.matching._images import read_image, read_pair  # noqa: E402
from boxloss.matching._models import load_backbone  # noqa: E402
from boxloss.matching._verification import shape_recall  # noqa: E402
from tests.matching_scenes import as_jpeg, blobs, button, icon, screenshot  # noqa: E402

BOX = (101, 43, 157, 113)
SCENE = blobs(0)
TEMPLATE = SCENE.crop(BOX)
# Too unlike the template for its pixels to settle the matter.
ALTERED = Image.blend(SCENE, blobs(7), 0.3)
EXACT = Matcher(exact=True)


def iou(box, other):
    return boxloss.overlap(torch.tensor(box), torch.tensor(other), "iou").item()


def boxes(matches):
    return [match.box for match in matches]


def pasted(scene, *pieces):
    """Each piece is an image and its corner. Returns the new scene and the pieces' boxes."""
    scene = scene.copy()
    for image, corner in pieces:
        scene.paste(image, corner, image.convert("RGBA"))
    return scene, [(x, y, x + image.width, y + image.height) for image, (x, y) in pieces]


def assert_finds(matches, expected, least_iou):
    assert len(matches) == len(expected)
    for box in expected:
        assert max(iou(match.box, box) for match in matches) > least_iou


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
    return Matcher(**models)


@pytest.mark.parametrize("quality", [None, 80])
def test_each_labelled_button_is_found_to_the_pixel_and_alone(matcher, quality):
    screen, buttons = screenshot()
    scene = as_jpeg(screen, quality) if quality else screen
    for box in buttons:
        assert matcher.match(screen.crop(box), scene).box == box
        assert boxes(matcher.match_all(screen.crop(box), scene)) == [box]


def test_an_exact_matcher_finds_no_absent_button():
    screen, buttons = screenshot()
    assert EXACT.match(button("Save"), screen, threshold=1).box == buttons[0]
    hovered, tinted = button("Save", (215, 218, 225)), button("Save", (255, 215, 225))
    for absent in (button("Item 2"), button("Save."), button("Cot"), hovered, tinted):
        assert EXACT.match(absent, screen, threshold=0) is None
    assert EXACT.match_all(TEMPLATE, ALTERED) == []


def test_pale_labels_are_told_apart():
    def disabled(label):
        image = Image.new("RGB", (110, 30), (224,) * 3)
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 0, 109, 29), outline=(120,) * 3)
        draw.text((8, 8), label, (189,) * 3)
        return image

    scene, exact = Image.new("RGB", (130, 170), "white"), Matcher(exact=True)
    for row, label in enumerate(("Item 6", "Item 8", "", "Open")):
        scene.paste(disabled(label), (10, 10 + 40 * row))
    assert [tuple(it.box) for it in exact.match_all(disabled("Item 8"), scene)] == [
        (10, 50, 120, 80)
    ]
    assert exact.match(disabled("Save"), scene) is None


def test_colours_of_equal_brightness_are_found():
    scene = np.full((200, 200, 3), (0, 130, 0), np.uint8)
    scene[103:123, 57:77] = (255, 0, 0)
    assert tuple(Matcher(exact=True).match(scene[97:129, 51:83], scene).box) == (51, 97, 83, 129)


def test_a_hot_pixel_does_not_darken_a_deep_image():
    plain = np.asarray(blobs(0).convert("L"))
    deep = (plain * (1023 / 255)).round().astype(np.uint16)
    deep[0, 0] = 65535
    assert np.array_equal(np.asarray(read_image("scene", deep))[1:, :, 0], plain[1:])


def test_every_copy_is_found_in_reading_order_and_look_alikes_are_not(matcher):
    screen, buttons = screenshot(["Item 6", "Item 8", "Item 3", "Item 8", "Item 8", "Item 9"])
    copies = [buttons[index] for index in (1, 3, 4)]
    assert boxes(matcher.match_all(button("Item 8"), screen)) == copies
    for count in (0, 1, 2, 9):
        assert (
            boxes(matcher.match_all(button("Item 8"), screen, max_matches=count)) == copies[:count]
        )


def test_copies_are_found_across_tiles_at_edges_and_side_by_side():
    corners = (0, 0), (56, 0), (456, 100), (457, 200), (300, 442), (400, 443), (1044, 530)
    scene, expected = pasted(blobs(1, (1100, 600)), *((TEMPLATE, corner) for corner in corners))
    assert boxes(EXACT.match_all(TEMPLATE, scene)) == expected


def test_faint_smooth_and_plain_crops_are_exact():
    faint = ImageEnhance.Contrast(SCENE).enhance(0.03)
    smooth = SCENE.resize((10, 8)).resize(SCENE.size)
    plain, _ = pasted(SCENE, (Image.new("RGB", TEMPLATE.size, "teal"), BOX[:2]))
    for scene in (faint, smooth, plain):
        assert boxes(EXACT.match_all(scene.crop(BOX), scene)) == [BOX]


def test_other_lighting_keeps_the_box_but_is_no_exact_copy(matcher):
    darker = ImageEnhance.Brightness(SCENE).enhance(0.6)
    assert matcher.match(TEMPLATE, darker).box == BOX
    assert EXACT.match(TEMPLATE, darker) is None


@pytest.mark.parametrize(
    ("background", "style"),
    [
        (Image.new("RGB", SCENE.size, "white"), {}),
        (Image.new("RGB", SCENE.size, "steelblue"), {"opacity": 138}),
        (Image.new("RGB", SCENE.size, "navy"), {"colour": (255, 255, 255)}),
        (SCENE, {}),
    ],
    ids=["black", "translucent", "white", "on a picture"],
)
def test_an_icon_is_known_by_its_outline(background, style):
    icons = [icon(shape, **style) for shape in ("disc", "plus", "minus", "ring")]
    bar = Image.new("RGB", (200, 50), style.get("colour", "black")), (0, 100)
    scene, places = pasted(background, *((i, (9 + 45 * n, 23)) for n, i in enumerate(icons)), bar)
    for template, place in zip(icons, places, strict=False):
        assert boxes(EXACT.match_all(template, scene)) == [place]


def test_what_a_cut_out_hides_does_not_count(matcher):
    sprite = blobs(5, (32, 32))
    sprite.putalpha(icon("disc").getchannel("A"))
    scene, expected = pasted(SCENE, (sprite, (20, 30)), (sprite, (120, 90)))
    assert sorted(boxes(matcher.match_all(sprite, scene))) == expected


def test_a_transparent_scene_shows_its_black_icons():
    sheet = Image.new("RGBA", (100, 50))
    sheet.paste(icon("ring"), (7, 9))
    sheet.paste(icon("plus"), (55, 3))
    assert boxes(EXACT.match_all(icon("plus"), sheet)) == [(55, 3, 87, 35)]


def test_peaks_find_a_template_that_no_detector_knows(models):
    matcher = Matcher(lambda image: ([], []), **models)
    match = matcher.match(TEMPLATE, ALTERED)
    assert iou(match.box, BOX) > 0.85
    assert match.score == pytest.approx(np.dot(match.parts, matcher.weights))
    assert all(0 <= part <= 1 for part in match.parts)
    copy = matcher.match(TEMPLATE, SCENE)
    assert (copy.box, copy.parts) == (BOX, pytest.approx((1, 1, 1, 1), abs=0.01))


def test_verification_picks_among_a_detectors_boxes(models):
    def detector(image):
        return np.array([(0, 0, 56, 70), BOX, (90, 30, 190, 140)]), [0.9, 0.2, 0.8]

    for test in ("similarity", "cooccurrence", "correlation"):
        weights = Parts(0, 0, 0, 0)._replace(**{test: 2})
        match = Matcher(detector, weights=weights, widen=None, **models).match(TEMPLATE, ALTERED, 0)
        assert iou(match.box, BOX) > 0.85, test
        assert match.parts == Parts(*[None] * 4)._replace(**{test: match.score})


def test_shape_recall_is_the_smaller_ratio_of_areas():
    found = torch.tensor([(0, 0, 56, 35), (0, 0, 56, 70), (0, 0, 112, 140)])
    assert shape_recall(TEMPLATE, found).tolist() == [0.5, 1, 0.25]


def test_only_the_models_that_are_used_are_loaded(models, tmp_path):
    assert Matcher(backbone=models["backbone"], embedder=tmp_path).match(TEMPLATE, SCENE).box == BOX
    assert Matcher(exact=True, backbone=tmp_path).match(TEMPLATE, SCENE).box == BOX


def test_convnext_gives_timms_own_features(tmp_path):
    model = timm.create_model("test_convnext", ls_init_value=1.0).eval()
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    network, images = load_backbone(tmp_path, "cpu").model, torch.rand(2, 3, 48, 64)
    fine, middle, *coarse = network(images)
    expected = model.forward_intermediates(images, indices=[0, 1], intermediates_only=True)
    torch.testing.assert_close([fine, middle], expected, atol=1e-4, rtol=1e-4)
    assert [layer.shape[2:] for layer in coarse] == [(3, 4)] * 3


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
    every = matcher.match_all(TEMPLATE, blobs(1), threshold=0)
    assert every[0] == best
    assert [m.score for m in every] == sorted((m.score for m in every), reverse=True)
    assert matcher.match_all(TEMPLATE, blobs(1), 0, max_matches=2) == every[:2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EXACT.match(TEMPLATE, SCENE, 52), "threshold must be from 0 to 1; got 52"),
        (lambda: EXACT.match_all(TEMPLATE, SCENE, max_matches=-1), "max_matches must be at least"),
        (lambda: EXACT.match_all(TEMPLATE, SCENE, max_matches=2.5), "must be an integer"),
        (lambda: Matcher(print, exact=True), "give no detector or weights"),
        (lambda: Matcher(weights=Parts(0, 0, 0, 0)), "at least one of the weights"),
        (lambda: Matcher(3), "detector must be a callable"),
    ],
)
def test_bad_settings(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("template", "scene"),
    [
        (TEMPLATE, TEMPLATE),
        (Image.new("RGB", (20, 20)), Image.new("RGB", (60, 40))),
        (SCENE.crop((0, 0, 4, 4)), SCENE.crop((0, 0, 4, 4))),
        (SCENE.crop((0, 146, 200, 150)), SCENE),
        (TEMPLATE, blobs(1, TEMPLATE.size)),
        (Image.new("RGB", (20, 20)), Image.new("RGB", (60, 40), "white")),
        (SCENE.crop((0, 0, 4, 4)), Image.new("RGB", (4, 4))),
        (icon("ring").resize((4, 4)), Image.new("RGB", (4100, 4))),
    ],
    ids=["itself", "flat", "tiny", "a line", "no room", "flat, absent", "tiny, absent", "a strip"],
)
def test_odd_shapes_give_a_box_in_the_scene(matcher, template, scene):
    match = matcher.match(template, scene, threshold=0)
    left, top, right, bottom = match.box
    assert 0 <= left < right <= scene.width
    assert 0 <= top < bottom <= scene.height
    assert 0 <= match.score <= 1


def test_autocast_changes_nothing(matcher):
    with torch.autocast("cpu"):
        under_autocast = matcher.match(TEMPLATE, ALTERED, 0)
    assert under_autocast == matcher.match(TEMPLATE, ALTERED, 0)


def test_the_default_dtype_changes_nothing(matcher):
    torch.set_default_dtype(torch.float64)
    try:
        match = matcher.match(TEMPLATE, ALTERED, 0)
    finally:
        torch.set_default_dtype(torch.float32)
    assert match.box == pytest.approx(matcher.match(TEMPLATE, ALTERED, 0).box, abs=0.01)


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
    def detector(image):
        """It sees nothing in the whole scene, and the template's size in a region."""
        if image.size == ALTERED.size:
            return [], []
        x, y = (image.width - 56) // 2, (image.height - 70) // 2
        return [(x, y, x + 56, y + 70)], [0.9]

    small, weights = TEMPLATE.resize((40, 50)), Parts(0, 1, 0, 0)
    rough, fine = (
        Matcher(detector, weights=weights, widen=widen, **models).match(small, ALTERED, 0)
        for widen in (None, 1.3)
    )
    assert (rough.relocated, fine.relocated) == (False, True)
    assert fine.score > rough.score
    assert iou(fine.box, BOX) > 0.85


def write_deep_png(path, pixels):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_16_bit_file_reads_as_its_8_bit_version(tmp_path, bits, mode):
    scene = SCENE.convert(mode)
    deep = (np.atleast_3d(scene) / 255 * (2**bits - 1)).round().astype(np.uint16)
    path = write_deep_png(tmp_path / "deep.png", deep)
    with Image.open(path) as opened:
        for form in (path, opened, deep):
            np.testing.assert_array_equal(read_image("scene", form), scene.convert("RGB"))


@pytest.mark.parametrize("compression", [1, 5], ids=["none", "LZW"])
def test_a_12_bit_colour_tiff_reads_as_its_8_bit_version(tmp_path, compression):
    cv2, path = pytest.importorskip("cv2"), str(tmp_path / "deep.tif")
    deep = (np.asarray(SCENE)[..., ::-1] / 255 * 4095).round().astype(np.uint16)
    cv2.imwrite(path, deep, [cv2.IMWRITE_TIFF_COMPRESSION, compression])
    np.testing.assert_array_equal(read_image("scene", path), SCENE)


def test_a_dark_crop_of_a_deep_image_keeps_its_brightness():
    scene = np.asarray(SCENE).astype(np.uint16) * 16
    scene[:40, :40] //= 8
    template, whole = read_pair(scene[:40, :40], scene)
    np.testing.assert_array_equal(template, whole.crop((0, 0, 40, 40)))


def test_every_kind_of_transparency_is_a_mask(tmp_path):
    alpha = icon("plus").getchannel("A").point(lambda level: 255 * (level > 127))
    cut_out = Image.merge("LA", (Image.new("L", alpha.size), alpha))
    keyed = alpha.point(lambda level: 200 * (level == 0))
    files = {"grey.png": (cut_out, {}), "lossless.webp": (cut_out.convert("RGBA"), {"lossless": 1})}
    files["key.png"] = keyed.convert("RGB"), {"transparency": (200, 200, 200)}
    files["palette.png"] = files["palette.gif"] = keyed.convert("P"), {"transparency": 200}
    for name, (image, options) in files.items():
        image.save(tmp_path / name, **options)
    pixels = np.array(cut_out.convert("RGBA"))
    deep = write_deep_png(tmp_path / "deep.png", pixels.astype(np.uint16) * 257)
    scene, expected = pasted(SCENE, (cut_out, (50, 60)))
    arrays = pixels, pixels / 255, torch.tensor(pixels).movedim(2, 0)
    for form in (*(tmp_path / name for name in files), deep, *arrays):
        assert boxes(EXACT.match_all(form, scene)) == expected, form


def test_every_kind_of_image_reads_as_its_plain_rgb(tmp_path):
    pixels, grey, palette = np.asarray(SCENE), SCENE.convert("L"), SCENE.quantize(64)
    turned = Image.Exif()
    turned[0x0112] = 6
    SCENE.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=turned)
    palette.save(tmp_path / "palette.png", transparency=bytes([255] * 64))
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
        (Image.new("RGBA", (9, 9)), SCENE, "template is wholly transparent"),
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
    def run(scene, *options):
        TEMPLATE.save(tmp_path / "template.png")
        scene.save(tmp_path / "scene.png")
        main([str(word) for word in (tmp_path / "template.png", tmp_path / "scene.png", *options)])
        return json.loads(capsys.readouterr().out)

    options = ["--detector=none", *(f"--{name}={folder}" for name, folder in models.items())]
    printed, match = run(ALTERED, *options), matcher.match(TEMPLATE, ALTERED)
    assert (tuple(printed["box"]), Parts(**printed["parts"])) == (match.box, match.parts)
    assert run(ALTERED, *options, "--threshold=1") is None
    assert run(ALTERED, "--exact") is None
    assert run(ALTERED, "--exact", "--all") == []

    twice, (copy,) = pasted(SCENE, (TEMPLATE, (5, 60)))
    printed = run(twice, "--exact", "--all", "--draw", tmp_path / "drawn.png")
    assert [tuple(match["box"]) for match in printed] == [BOX, copy]
    drawn = read_image("drawn", tmp_path / "drawn.png")
    assert drawn.getpixel(BOX[:2]) == drawn.getpixel(copy[:2]) == (0, 255, 0)
    assert run(twice, "--exact", "--max-matches=1") == printed[:1]
    with pytest.raises(SystemExit, match="larger than the scene"):
        run(SCENE.crop((0, 0, 9, 9)))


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
        with pytest.raises(OSError, match="cannot get the model timm/convnext_tiny"):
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
        Matcher(print, backbone=models["backbone"], embedder=tmp_path)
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
    assert page["match"].box == BOX
    matcher, template = page["matcher"], scene.crop(BOX)
    zoomed = page["paper"].match(template, scene.resize((192, 144)))
    assert iou(zoomed.box, [0.6 * side for side in BOX]) > 0.75
    assert matcher.match(template, blobs(3)) is None

    sized = [template.resize((round(56 * zoom), round(70 * zoom))) for zoom in (0.5, 0.8, 1.3, 2)]
    corners = (10, 10), (20, 150), (90, 20), (190, 80)
    several, expected = pasted(blobs(3, (320, 240)), *zip(sized, corners, strict=True))
    assert_finds(matcher.match_all(template, several), expected, 0.7)

    large = blobs(4, (550, 500)).resize((1100, 1000))
    large, expected = pasted(large, (icon("plus").resize((45, 45)), (901, 777)))
    assert_finds(matcher.match_all(icon("plus"), large), expected, 0.7)
