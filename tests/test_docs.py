"""The examples in the README and the manual."""

import re
from pathlib import Path

import pytest
from support import ROOT, run

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)


def follow(page):
    for language, text in blocks(page):
        if language == "sh":
            assert "error" not in run("bash", "-euc", text).stderr
        elif language not in ("shell", "text", "rust"):
            Path(re.match(r"(?:/\*|//|#) (\S+)", text)[1]).write_text(text)


@pytest.mark.parametrize("page", [page for page in PAGES if "```sh\n" in page.read_text()], ids=lambda page: page.name)
def test_examples_run(page, monkeypatch):
    monkeypatch.delenv("PPAMLTRACER_TRACE_BASE")
    for each in dict.fromkeys([README, page]):
        follow(each)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path if path else page).read_text(), re.M)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
