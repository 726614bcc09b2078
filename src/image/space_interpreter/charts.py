"""Reads the data back out of a matplotlib figure, in the form that E2B's clients parse."""

import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy
from matplotlib import category, dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from .boxes import find_boxes
from .plain import MAX_VALUES, Plain, plain

Chart = dict[str, Any]

UNIT = re.compile(r"\(([^()]+)\)\s*$|\[([^\[\]]+)\]\s*$")


def describe_figure(figure: Figure) -> Chart | None:
    charts = [
        describe_axes(axes)
        for axes in figure.axes
        if axes.get_visible() and axes.get_label() != "<colorbar>"
    ]
    title = figure.get_suptitle() or None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return {**charts[0], "title": charts[0]["title"] or title} if charts else None


def describe_axes(axes: Axes) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    kinds = (as_pie, as_boxes, as_bars, as_points) if axes.name == "rectilinear" else ()
    for kind in kinds:
        if chart := kind(axes):
            return {"title": title, **chart}
    return {"type": "unknown", "title": title, "elements": []}


def label_of(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "")
    return otherwise if not label or label.startswith("_") else label


def labels(x: Axis, y: Axis) -> Chart:
    fields = {}
    for name, axis in (("x", x), ("y", y)):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        fields[f"{name}_label"] = label or None
        fields[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return fields


def scale_of(axis: Axis) -> str:
    converter = axis.get_converter()
    if isinstance(converter, category.StrCategoryConverter):
        return "categorical"
    # matplotlib's default converter of dates has no public type.
    if "DateConverter" in type(converter).__name__ or isinstance(converter, dates.DateConverter):
        return "datetime"
    return str(axis.get_scale())


def values_on(axis: Axis, positions: Iterable[Any]) -> list[Plain]:
    """Positions as what the user plotted: numbers, dates or names."""
    numbers = [float(position) for position in positions]
    scale = scale_of(axis)
    if scale == "categorical":
        return list(axis.get_major_formatter().format_ticks(numbers))
    if scale != "datetime":
        return list(map(plain, numbers))
    if frequency := getattr(axis, "freq", None):  # pandas counts periods, not days.
        period = sys.modules["pandas"].Period
        return [plain(period(ordinal=round(n), freq=frequency).start_time) for n in numbers]
    return [plain(dates.num2date(number)) for number in numbers]


def names_on(axis: Axis, positions: list[float]) -> list[str]:
    """For bars and boxes: the nearest label where labels were given, and otherwise the position."""
    ticks = numpy.asarray(axis.get_majorticklocs())
    given = isinstance(axis.get_major_locator(), ticker.FixedLocator | category.StrCategoryLocator)
    if given and len(ticks) > 0:
        names = [label.get_text() for label in axis.get_majorticklabels()]
        if len(names) == len(ticks):
            return [names[numpy.abs(ticks - position).argmin()] for position in positions]
    return [f"{v:.12g}" if isinstance(v, float) else str(v) for v in values_on(axis, positions)]


def as_pie(axes: Axes) -> Chart | None:
    wedges = [
        {
            "label": label_of(wedge, ""),
            "angle": round(float(abs(wedge.theta2 - wedge.theta1)), 3),
            "radius": float(wedge.r),
        }
        for wedge in axes.patches
        if isinstance(wedge, Wedge)
    ]
    return {"type": "pie", "elements": wedges} if wedges else None


def as_boxes(axes: Axes) -> Chart | None:
    for upright, across, along in ((True, axes.xaxis, axes.yaxis), (False, axes.yaxis, axes.xaxis)):
        if boxes := find_boxes(axes, upright):
            names = names_on(across, list(boxes))
            elements = [{"label": n, **box} for n, box in zip(names, boxes.values(), strict=True)]
            return {"type": "box_and_whisker", **labels(across, along), "elements": elements}
    return None


def as_bars(axes: Axes) -> Chart | None:
    """However the bars lie, `x` describes their labels and `y` their values."""
    groups = [group for group in axes.containers if isinstance(group, BarContainer)]
    if not groups:
        return None
    upright = groups[0].orientation != "horizontal"
    across, along = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    elements = []
    for index, group in enumerate(groups):
        names = names_on(across, [bar.get_center()[0 if upright else 1] for bar in group])
        elements += [
            {
                "label": name,
                "group": label_of(group, f"Group {index}"),
                "value": plain(bar.get_height() if upright else bar.get_width()),
            }
            for name, bar in zip(names, group, strict=True)
        ]
    return {"type": "bar", **labels(across, along), "elements": elements}


def as_points(axes: Axes) -> Chart | None:
    """Lines if there are any, and otherwise scattered points."""
    # Rules such as axhline's are not placed by data alone.
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    kind = "line" if any(line.get_linestyle() != "None" for line in lines) else "scatter"
    series: list[tuple[Any, Any]] = [(line, line.get_xydata()) for line in lines]
    if kind == "scatter":
        series += [(c, c.get_offsets()) for c in axes.collections if isinstance(c, PathCollection)]
    series = [(artist, points) for artist, points in series if len(points) > 0]
    if not series or sum(points.size for _, points in series) > MAX_VALUES:
        return None

    chart: Chart = {"type": kind, **labels(axes.xaxis, axes.yaxis), "elements": []}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = values_on(axis, axis.get_majorticklocs())
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_majorticklabels()]
    for index, (artist, points) in enumerate(series):
        xs, ys = numpy.ma.compress_rows(numpy.ma.masked_invalid(points)).reshape(-1, 2).T
        pairs = zip(values_on(axes.xaxis, xs), values_on(axes.yaxis, ys), strict=True)
        label = label_of(artist, f"{'Line' if kind == 'line' else 'Group'} {index}")
        chart["elements"].append({"label": label, "points": list(pairs)})
    return chart
