"""The manual's pages, and the fenced blocks in them."""

import re
from dataclasses import dataclass

from tests.processes import ROOT

README = ROOT / "README.md"
GUIDES = ROOT / "docs/guides"
REFERENCE = ROOT / "docs/reference"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]

_FENCE = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass
class Block:
    """One fenced block. A comment `<!-- not run: REASON -->` on the line before it keeps the tests from running it."""

    language: str
    text: str
    runs: bool

    @property
    def file(self):
        """A block that begins with a comment such as `# weir.yaml` is for the reader to save under that name."""
        named = re.match(r"# (\S+\.\w+)\n", self.text)
        return named[1] if named else None


def blocks(page):
    found = _FENCE.findall(page.read_text("utf-8"))
    return [Block(language, text, runs=not comment) for comment, language, text in found]


def prose(page):
    return _FENCE.sub("", page.read_text("utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()
