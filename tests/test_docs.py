"""The examples in the README and the manual."""

import os
import re
from pathlib import Path

import pytest
from support import ROOT, run

README = ROOT / "README.md"
BESIDE_THE_CODE = [*sorted(ROOT.glob("*/README.md")), ROOT / "python/ppamltracer/_auto/README.md"]
PAGES = [README, *sorted((ROOT / "docs").glob("*.md")), *BESIDE_THE_CODE]
#: The other pages use its programs.
MARKING = ROOT / "docs" / "marking.md"


def blocks(page):
    return re.findall(r"^```([\w ]*)\n(.*?)^```$", page.read_text(), re.M | re.S)


def follow(page, runnable):
    for language, text in blocks(page):
        if language == runnable:
            assert not re.search("error|wrote no trace", run("bash", "-euc", text, timeout=600).stderr)
        elif language not in ("sh", "sh slow", "shell", "text", "rust"):
            Path(re.match(r"(?:/\*|//|#|--|!) (\S+)", text)[1]).write_text(text)


def pages_with(runnable, marks=()):
    pages = [page for page in PAGES if f"```{runnable}\n" in page.read_text()]
    return [pytest.param(page, runnable, marks=marks, id=f"{page.relative_to(ROOT)}, {runnable}") for page in pages]


@pytest.mark.parametrize(("page", "runnable"), pages_with("sh") + pages_with("sh slow", pytest.mark.slow))
def test_examples_run(page, runnable, monkeypatch):
    monkeypatch.delenv("PPAMLTRACER_TRACE_BASE")
    monkeypatch.setenv("CLONE", str(ROOT))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(os.environ['RSCRIPT']).parent}")
    for each in dict.fromkeys([MARKING, page]):
        follow(each, runnable)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path if path else page).read_text(errors="replace"), re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]
