import os
import re
import shutil
import warnings
from contextlib import ExitStack
from pathlib import Path

import pytest
from clients import client_of, resize
from explorers import Explorer, running
from playwright.sync_api import expect, sync_playwright

from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web.lanes import route_warnings
from aspect_fsl.web.opening import Opening

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
# A name for the loopback that the browser trusts no more than any other site.
SHOP = "shop.test"
expect.set_options(timeout=60_000)


@pytest.fixture
def reader(built, worded):
    with client_of(built / "index") as client:
        yield client


@pytest.fixture
def new_page():
    """Opens pages that share nothing, may reach the loopback alone, and must try nothing else."""
    if not (CHROMIUM or os.environ.get("CI")):
        pytest.skip("needs Chromium on PATH")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=["--disable-background-networking", f"--host-resolver-rules=MAP {SHOP} 127.0.0.1"],
        )

        def open_page(**options):
            context = browser.new_context(viewport={"width": 1200, "height": 800}, **options)
            context.set_default_timeout(60_000)
            page = context.new_page()
            page.on("pageerror", faults.append)
            elsewhere = re.compile(r"^https?://(?!(\w+:\w+@)?127\.0\.0\.1|shop\.test:)")
            page.route(elsewhere, lambda route: (faults.append(route.request.url), route.abort()))
            return page

        yield open_page
        browser.close()
    assert faults == []


@pytest.fixture
def explore(new_page):
    """Serves an index, or an `Opening`, and opens its page."""
    with ExitStack() as servers:

        def open_page(index, **options):
            opening = index if isinstance(index, Opening) else Opening(ServedIndex(index))
            (page := new_page(**options)).goto(servers.enter_context(running(opening)))
            (explorer := Explorer(page)).settle()
            return explorer

        with warnings.catch_warnings():
            route_warnings()
            yield open_page


@pytest.fixture
def app(explore, spoken, gallery):
    """On a bare folder of 36 toys."""
    return explore(gallery.parent / "index")


@pytest.fixture
def fits():
    """Checks a page on a phone and on a desktop. Set SCREENSHOTS to a folder to keep a picture of each."""

    def check(page, name):
        for width in (390, 1200):
            resize(page, width, 800)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}-{width}.png"))

    return check
