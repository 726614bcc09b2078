"""matplotlib keeps no record of a box plot, so this recognises one by its lines."""

from typing import Any

import numpy
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch


def find_boxes(axes: Axes, upright: bool) -> dict[float, dict[str, Any]]:
    """By their position. In here, x runs across a box and y along its whiskers."""

    def turned(points: Any) -> Any:
        return numpy.asarray(points, float)[:, :: 1 if upright else -1]

    drawn = [turned(line.get_xydata()) for line in axes.lines if line.get_linestyle() != "None"]
    marks = [
        turned(line.get_xydata())
        for line in axes.lines
        if line.get_linestyle() == "None"
        and line.get_marker() != rcParams["boxplot.meanprops.marker"]
    ]
    filled = [turned(p.get_path().vertices)[:-1] for p in axes.patches if isinstance(p, PathPatch)]
    # Four corners and the first again, or ten with notches.
    outlines = [p for p in drawn + filled if len(p) in (5, 11) and (p[0] == p[-1]).all()]
    strokes = [points for points in drawn if len(points) == 2]

    boxes = {}
    for outline in outlines:
        left, right = outline[:, 0].min(), outline[:, 0].max()
        centre, low, high = (left + right) / 2, outline[0, 1], outline[len(outline) // 2, 1]
        centred = [s for s in strokes if numpy.isclose(s[:, 0].mean(), centre, rtol=1e-12)]
        whiskers = [s for s in centred if s[0, 0] == s[1, 0] and s[0, 1] in (low, high)]
        # The caps are drawn first, then the median, and then any mean.
        levels = [s[0, 1] for s in centred if s[0, 0] != s[1, 0] and s[0, 1] == s[1, 1]]
        if len(whiskers) != 2 or not levels:
            return {}
        least, most = sorted(float(whisker[1, 1]) for whisker in whiskers)
        boxes[float(centre)] = {
            "min": least,
            "first_quartile": float(low),
            "median": float(levels[2 if len(levels) > 2 else 0]),
            "third_quartile": float(high),
            "max": most,
            "outliers": [
                float(y)
                for points in marks
                for x, y in points
                if left <= x <= right and (y < least or y > most)
            ],
        }
    return boxes
