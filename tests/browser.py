"""Headless Chromium and Firefox, kept off the network."""

import contextlib
import functools
import http.server
import os
import shutil
import subprocess
import threading

from playwright.sync_api import sync_playwright
from selenium import webdriver
from support import ROOT

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


running = []


@contextlib.contextmanager
def chromium():
    """Starting one takes seconds, so a use within another shares it. Each page still has a profile of its own."""
    if running:
        yield running[0]
        return
    with sync_playwright() as playwright:
        arguments = [*QUIET, NO_OTHER_HOSTS]
        running.append(playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments))
        try:
            yield running[0]
        finally:
            running.clear()


@contextlib.contextmanager
def served(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def viewed(*arguments):
    """The address at which `ppamltracer view` serves a trace."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(["ppamltracer", "view", *arguments], **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextlib.contextmanager
def opened(place, width=1240, **options):
    """A file of ours, or an address. Afterwards, it must have logged nothing, and asked nobody else for anything."""
    with chromium() as browser, browser.new_page(viewport={"width": width, "height": 900}, **options) as page:
        complaints = []
        page.set_default_timeout(15_000)
        address = place if isinstance(place, str) else place.absolute().as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on(
            "request", lambda request: request.url.startswith(address.split("#")[0]) or complaints.append(request.url)
        )
        page.goto(address)
        yield page
        settle(page)
        assert complaints == [], complaints


@contextlib.contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    for argument in ["-headless", "--width=1240", "--height=1000"]:
        options.add_argument(argument)
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(os.environ["GECKODRIVER"])) as browser:
        browser.implicitly_wait(20)
        yield browser


def settle(page):
    """Waits until what is due has been drawn, with the server's answer if there is one."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    page.wait_for_function("() => !document.querySelector('section:not([hidden]) [aria-busy=true]')")


def serious_faults(page):
    """Those of accessibility, as axe-core finds them."""
    page.evaluate((ROOT / "ci/node/node_modules/axe-core/axe.min.js").read_text())
    found = page.evaluate("axe.run({preload: false})")["violations"]
    return [(it["id"], it["nodes"][0]["html"]) for it in found if it["impact"] in ("serious", "critical")]


def column(page, section, index):
    return page.locator(f"#{section} tbody td:nth-child({index + 1})").all_text_contents()
