"""A headless Chromium, and a built report to point it at."""

import os
import shutil

import pytest

from .samples import field, run


def missing(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright")
    if path is None:
        missing("Chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = field(tmp_path_factory.mktemp("site"))
    assert run("report", "--out", folder) == 0
    return folder


@pytest.fixture
def visit(browser, site):
    """Opens a page of the report, or an address. The test fails on any script error or request for another host."""
    pages, faults = [], []

    def open_page(address="index.html", **options):
        if options or not pages:
            pages.append(page := browser.new_page(**options))
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("request", lambda it: it.url.startswith(("file:", "http://127.0.0.1:")) or faults.append(it.url))
        else:
            pages[-1].goto("about:blank")  # so that a link is followed afresh, as by someone else
        pages[-1].goto(address if "://" in address else f"{site.as_uri()}/{address}")
        return pages[-1]

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
