"""Finds a template in a scene: `Matcher().match(template, scene)`. Needs the `matching` extra."""

from importlib.util import find_spec

# Checked here, since most of these take seconds to import and are imported only when used.
for _package in ("numpy", "PIL", "huggingface_hub", "timm", "transformers"):
    if find_spec(_package) is None:
        raise ImportError(
            f'boxloss.matching needs {_package}: run `pip install "boxloss[matching]"`'
        )

from boxloss.matching._detectors import DETR, Detector, Detr, relocate  # noqa: E402
from boxloss.matching._matcher import Matcher  # noqa: E402
from boxloss.matching._search import Match  # noqa: E402
from boxloss.matching._verification import Parts  # noqa: E402

__all__ = ["DETR", "Detector", "Detr", "Match", "Matcher", "Parts", "relocate"]
