"""Finds a template in a scene: `Matcher().match(template, scene)`. Needs the `matching` extra."""

try:
    from boxloss.matching._detectors import Detector, Detr, relocate
    from boxloss.matching._matcher import Matcher
    from boxloss.matching._search import Match
    from boxloss.matching._verification import Parts
except ModuleNotFoundError as error:
    raise ImportError(
        f'boxloss.matching needs {error.name}: run `pip install "boxloss[matching]"`'
    ) from error

__all__ = ["Detector", "Detr", "Match", "Matcher", "Parts", "relocate"]
