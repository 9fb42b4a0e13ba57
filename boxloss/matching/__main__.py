"""Finds a template in a scene, and prints the match as JSON: null if there is none."""

import argparse
import dataclasses
import json
from pathlib import Path

from PIL import Image, ImageDraw

from boxloss.matching._detectors import DETR
from boxloss.matching._images import read_pair
from boxloss.matching._matcher import BACKBONE, EMBEDDER, Matcher, check_limits
from boxloss.matching._search import Match


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m boxloss.matching", description=__doc__)
    parser.add_argument("template", type=Path)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--all", action="store_true", help="print a list of every match")
    parser.add_argument("--max-matches", type=int, metavar="N", help="as --all, but at most N")
    parser.add_argument("--exact", action="store_true", help="only exact copies; needs no model")
    parser.add_argument(
        "--threshold", type=float, help="0 to 1 (default: 0.5, or 0.63 with a detector)"
    )
    parser.add_argument("--draw", type=Path, help="an image to write: the scene with the boxes")
    parser.add_argument("--device", default="cpu")
    model = "a name on the model hub, or a folder (default: %(default)s)"
    parser.add_argument(
        "--detector", default="none", help=f"for the paper's pipeline, such as {DETR}: {model}"
    )
    parser.add_argument("--backbone", default=BACKBONE, help=model)
    parser.add_argument("--embedder", default=EMBEDDER, help=f"used with a detector: {model}")
    return parser


def _draw(scene: Image.Image, matches: list[Match], path: Path) -> None:
    for match in matches:
        ImageDraw.Draw(scene).rectangle(match.box, outline="lime", width=2 + max(scene.size) // 800)
    try:
        scene.save(path)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot write {path}: {error}") from error


def main(argv: list[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    as_list = arguments.all or arguments.max_matches is not None
    limits = arguments.threshold, arguments.max_matches if as_list else 1
    try:
        # Before the models, which take seconds to load.
        check_limits(*limits)
        template, scene = read_pair(arguments.template, arguments.scene)
        matcher = Matcher(
            None if arguments.detector == "none" else arguments.detector,
            exact=arguments.exact,
            backbone=arguments.backbone,
            embedder=arguments.embedder,
            device=arguments.device,
        )
        matches = matcher.match_all(template, scene, *limits)
        found = [dataclasses.asdict(match) | {"parts": match.parts._asdict()} for match in matches]
        print(json.dumps(found if as_list else next(iter(found), None)))
        if arguments.draw:
            _draw(scene, matches, arguments.draw)
    except (OSError, ValueError) as error:
        raise SystemExit(f"boxloss.matching: {error}") from error


if __name__ == "__main__":
    main()
