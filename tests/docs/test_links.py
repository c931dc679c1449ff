"""Every link, anchor, path and module that the docs name exists, and so does every page that the code names."""

import re
import subprocess

import pytest

from tests.docs.pages import PAGES, README, blocks, name_of, prose
from tests.processes import ROOT

_FOLDERS = r"(?:\.ci|adapters|benchmarks|deploy|docs|gateway|local_engine|normalizers|tests)"

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as a file and an anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_each_link_leads_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [f"{file.name}#{anchor}" for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


@each_page
def test_each_path_and_module_exists(page):
    code = [*re.findall(r"`([^`]+)`", prose(page)), *(block.text for block in blocks(page) if block.language == "sh")]
    text = "\n".join(code)
    paths = re.findall(rf"(?<![\w/.-])({_FOLDERS}/[\w./-]*)", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    modules = [ROOT.joinpath(*name.split(".")) for name in re.findall(rf"-m ({_FOLDERS}(?:\.\w+)*)", text)]
    assert [path for path in modules if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists())] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {file for file, _ in links(README)} == {README}


def test_each_page_that_the_code_names_exists():
    search = ["git", "grep", "--only-matching", "-E", r"docs/[a-z/-]+\.md"]
    found = subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line for line in found if not (ROOT / line.rpartition(":")[2]).exists()] == []
