import pytest
from browser import chromium


@pytest.fixture(scope="module", autouse=True)
def one_chromium():
    """It ends with the module, since Playwright's event loop would be in the way of tests that run their own."""
    with chromium():
        yield
