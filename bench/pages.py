"""The page of a large trace, as a file and from `view`."""

from __future__ import annotations

import json
import random
import re
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright
from reading import CALLS, best_seconds, run
from rows import Figures, Row, at_least, at_most

LANE_CALLS, VIEW_CALLS = 5_000_000, 100_000_000
#: As many as fit on the screen.
ROWS = 30

PAN = """async () => {
  const [stage, frames] = [document.querySelector('.stage'), 120];
  stage.scrollIntoView();
  stage.dispatchEvent(new WheelEvent('wheel', { deltaY: -20, ctrlKey: true, clientX: 600 }));
  await new Promise(requestAnimationFrame);
  const began = performance.now();
  for (let frame = 0; frame < frames; frame++) {
    stage.dispatchEvent(new WheelEvent('wheel', { deltaX: frame % 40 < 20 ? 4 : -4 }));
    await new Promise(requestAnimationFrame);
  }
  return (1000 * frames) / (performance.now() - began);
}"""


def open_and_pan(file: Path, rounds: int) -> tuple[float, float]:
    """The worst seconds until a new tab shows the first frame, and frames a second with 82% in view."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    seconds, rates = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for _ in range(rounds):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(file.as_uri())
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            seconds.append(time.perf_counter() - started)
            rates.append(page.evaluate(PAN))
            page.close()
    return max(seconds), min(rates)


def file_rows(folder: str, what: str, calls: int, rounds: int) -> Iterator[Row]:
    (writing,) = best_seconds(folder, [["ppamltracer", "report", "trace", "-o", "page.html"]], rounds)
    page, ns = Path(folder, "page.html"), writing * 1e9 / calls
    seconds, rate = open_and_pan(page, rounds)
    yield at_most(f"**`report`** of {calls:,} calls{what}", Figures(ns), ns, 30, " ns")
    yield at_most("Its page", Figures(), page.stat().st_size / 1e6, 10, " MB")
    yield at_most("Opening it in Chromium, at worst", Figures(), seconds, 2, " s")
    yield at_least("Panning it, at worst", Figures(), rate, 30, " frames a second")


def view_rows(folder: str, what: str) -> Iterator[Row]:
    fetch, choose = urllib.request.build_opener(urllib.request.ProxyHandler({})).open, random.Random(0)
    began, times = time.perf_counter(), []
    with subprocess.Popen(["ppamltracer", "view", folder], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            address, reading = server.stdout.readline().decode().strip(), time.perf_counter() - began
            _, end = json.load(fetch(address + "report/1"))["overview"]["span"]
            for step in range(60):
                length = max(10, int(end / 10 ** (step / 10)))
                start, began = choose.randint(0, end - length), time.perf_counter()
                fetch(f"{address}rows/0/0/{ROWS}/{start}/{start + length}/1200").read()
                times.append(time.perf_counter() - began)
            (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        finally:
            server.terminate()
    figures = Figures(reading * 1e9 / VIEW_CALLS)
    yield at_most(
        f"**`view`** of {VIEW_CALLS:,} calls{what}: the slowest of 60 zooms", figures, 1000 * max(times), 200, " ms"
    )
    yield at_most("Its memory", Figures(), int(peak_kib) * 1024 / 1e6, 500, " MB")


def rows(built: str, rounds: int) -> Iterator[Row]:
    for shape, what, calls in [("nested", ", nested", CALLS), ("lanes", " of 300 phases on 64 lanes", LANE_CALLS)]:
        with tempfile.TemporaryDirectory() as folder:
            run(folder, f"{built}/calls", shape, str(calls))
            yield from file_rows(folder, what, calls, max(1, rounds // 5))
            run(folder, f"{built}/calls", shape, str(VIEW_CALLS))
            yield from view_rows(folder, what)
