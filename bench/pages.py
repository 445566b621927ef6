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

from commands import run, seconds
from playwright.sync_api import sync_playwright
from rows import Row

FILE_CALLS, VIEW_CALLS = 5_000_000, 100_000_000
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
    times, rates = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for _ in range(rounds):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(file.as_uri())
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            times.append(time.perf_counter() - started)
            rates.append(page.evaluate(PAN))
            page.close()
    return max(times), min(rates)


def file_rows(folder: str, rounds: int) -> list[Row]:
    page = Path(folder, "page.html")
    ns = [seconds(folder, "ppamltracer", "report", "trace", "-o", page) * 1e9 / FILE_CALLS for _ in range(rounds)]
    opening, rate = open_and_pan(page, rounds)
    size = f"the page has {page.stat().st_size / 1e6:.1f} MB"
    return [
        Row(f"`report`, for each of {FILE_CALLS:,} calls on 64 lanes", ns, "ns", note=size).at_most(60),
        Row("Opening that page in Chromium", [opening], "s", note=f"it pans at {rate:.0f} frames a second").at_most(2),
    ]


def view_row(folder: str) -> Row:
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
    note = f"it starts in {reading:.0f} s, and needs {int(peak_kib) * 1024 / 1e6:.0f} MB"
    return Row(
        f"`view` of {VIEW_CALLS:,} calls: the slowest of 60 zooms", [1000 * max(times)], "ms", note=note
    ).at_most(200)


def rows(built: str, rounds: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        run(folder, f"{built}/calls", "lanes", str(FILE_CALLS))
        yield from file_rows(folder, max(1, rounds // 3))
        run(folder, f"{built}/calls", "lanes", str(VIEW_CALLS))
        yield view_row(folder)
