"""Runs the examples of the README and the docs, and checks their links."""

import doctest
import re

import pytest

from support.c_programs import tool
from support.pages import follow
from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SESSIONS = ["tutorial.md", "sharp-edges.md"]  # whose blocks build on each other, and show their output
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    if page.name not in SESSIONS
    for number, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE), 1
    )
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, request, tmp_path, monkeypatch):
    if "vulkan" in EXAMPLES[name].lower():
        request.getfixturevalue("vulkan")
    if "import torch" in EXAMPLES[name]:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("name", SESSIONS)
def test_a_page_shows_what_its_code_prints(name, tmp_path, monkeypatch):
    page = ROOT / "docs" / name
    text = page.read_text("utf-8")
    if "```c\n" in text:
        tool("cc")
    monkeypatch.chdir(tmp_path)
    compared = 0
    for code, shown, printed in follow(page):
        is_same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        assert is_same, f"{code}\nprints\n{printed}\nbut the page shows\n{shown}"
        compared += bool(shown)
    assert compared == text.count("```text\n")


def _prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def _anchors(page):
    """The anchor of each heading, as GitHub spells it."""
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", _prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in _anchors(target), f"{file}#{anchor}"
