"""Reads the manual: its links, its code blocks, and the comment that says how a block is tested."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

PROJECT = Path(__file__).resolve().parents[3]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(?:^ *<!-- ([^\n]*) -->\n)?^( *)```(\w*)\n(.*?)^\2```$", re.M | re.S)


@dataclass
class Block:
    place: str
    mark: str
    language: str
    text: str


def blocks_of(page):
    text = page.read_text()
    for found in BLOCK.finditer(text):
        line = text.count("\n", 0, found.start(3)) + 1
        yield Block(f"{page.name}:{line}", found[1] or "", found[3], dedent(found[4]))


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def run_by(test):
    """The text of each block that is marked `<!-- run by TEST -->`."""
    found = [block.text for block in BLOCKS if block.mark == f"run by {test}"]
    assert found, f"no block of the manual is run by {test}"
    return found


def links_of(page):
    """The file and the anchor of each relative link. The anchor may be empty."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """The anchors that GitHub makes of a page's headings."""
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
