"""The examples in the README and the manual run, and their links lead somewhere."""

import doctest
import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def pages_with(text):
    found = [page for page in PAGES if text in page.read_text()]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with(">>>")
def test_examples_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    outcome = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed


@pages_with("](")
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_pytest_example_is_shown_as_it_is():
    example = (ROOT / "examples" / "test_accuracy.py").read_text()
    assert example[example.index("from ") :] in (ROOT / "docs" / "replay.md").read_text()
