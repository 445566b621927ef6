"""Headless Chromium, kept off the network."""

import contextlib
import functools
import http.server
import shutil
import threading

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, NO_OTHER_HOSTS])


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
def opened(path, **options):
    """A page of ours. Afterwards, it must have logged nothing and asked for nothing."""
    with chromium() as browser:
        page, complaints = browser.new_page(viewport={"width": 1240, "height": 900}, **options), []
        page.set_default_timeout(60_000)
        address = path.absolute().as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda request: request.url == address or complaints.append(request.url))
        page.goto(address)
        yield page
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        assert complaints == []


def column(page, section, index):
    return page.locator(f"#{section} tbody td:nth-child({index + 1})").all_text_contents()
