"""Draws each saved figure against its target: `python3 bench/chart.py > docs/performance.svg`."""

import json
import math
import sys
from html import escape

from report import RESULTS, Figure, number

ORDER = [
    "create",
    "load",
    "running",
    "lifecycle",
    "growth",
    "gateway",
    "scale",
    "host",
    "templates",
    "interfaces",
]
WIDTH, TOP, ROW, NAMES_END, MIDDLE = 1020, 56, 22, 360, 560
# The scale is logarithmic, and a longer bar is cut off.
DOUBLING, MOST_DOUBLINGS = 60, 3
# It has a background of its own, since a page's theme may not be the one that the browser reports.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --grid: #d1d9e0; --met: #0969da; --missed: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --grid: #3d444d; --met: #4493f8; --missed: #f0883e }
}
text { font: 12px sans-serif; fill: var(--ink, #1f2328) }
.paper { fill: var(--paper, #fff) }
.grid { stroke: var(--grid, #d1d9e0) } .target { stroke: var(--ink, #1f2328) }
.met { fill: var(--met, #0969da) } .missed { fill: var(--missed, #bc4c00) }
"""


def label(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words.replace("`", ""))}</text>'


def bar(figure: Figure, y: int) -> list[str]:
    share = max(figure.value, 1e-9) / (figure.limit or 1)
    doublings = math.log2(share) * (1 if figure.least else -1)
    length = max(-MOST_DOUBLINGS, min(MOST_DOUBLINGS, doublings)) * DOUBLING
    value = f"{number(figure.value)} {figure.unit}"
    if figure.target.endswith("x"):
        value = f"{figure.ratio}x"
    elif figure.target.endswith("more"):
        value = f"{figure.value - (figure.baseline or 0):+.2f} {figure.unit}"
    return [
        label(NAMES_END, y + 15, figure.name, "end"),
        f'<rect class="{"missed" if figure.missed else "met"}" x="{MIDDLE + min(length, 0):.1f}"'
        f' y="{y + 4}" width="{max(abs(length), 1):.1f}" height="{ROW - 8}"/>',
        label(MIDDLE + MOST_DOUBLINGS * DOUBLING + 12, y + 15, f"{value} ({figure.target})"),
    ]


def draw(figures: list[Figure], hosts: list[str]) -> str:
    bottom = TOP + ROW * len(figures)
    height = bottom + 14 + 18 * len(hosts)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>Each figure against its target</title><style>{STYLE}</style>",
        '<rect class="paper" width="100%" height="100%"/>',
        label(MIDDLE - 30, 22, "misses its target by", "end"),
        label(MIDDLE + 30, 22, "beats its target by"),
    ]
    for step in range(-MOST_DOUBLINGS, MOST_DOUBLINGS + 1):
        x, kind = MIDDLE + step * DOUBLING, "grid" if step else "target"
        parts.append(f'<path class="{kind}" d="M{x} {TOP}V{bottom}"/>')
        parts.append(label(x, TOP - 8, f"{2 ** abs(step)}x" if step else "target", "middle"))
    for index, figure in enumerate(figures):
        parts += bar(figure, TOP + ROW * index)
    for index, host in enumerate(hosts):
        parts.append(label(MIDDLE, bottom + 20 + 18 * index, host, "middle"))
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    files = [file for name in ORDER for file in sorted(RESULTS.glob(f"{name}.*.json"))]
    records = [json.loads(file.read_text()) for file in files]
    figures = [Figure(**figure) for record in records for figure in record["figures"]]
    # A limit of zero has no place on this scale, unless it was missed.
    figures = [figure for figure in figures if figure.limit or figure.missed]
    if not figures:
        sys.exit(f"There are no figures in {RESULTS}: run bench/run first.")
    print(draw(figures, sorted({f"{each['runtime']}; {each['hardware']}" for each in records})))


if __name__ == "__main__":
    main()
