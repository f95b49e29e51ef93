"""The seconds until the explorer shows its first screen in Chromium, and some later ones."""

import os
import shutil
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

from bare import bare
from common import finish, rounded
from large_index import NO_FOLDER, large_index
from photos import arguments
from playwright.sync_api import sync_playwright
from whole_collection import SMALL

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Command

RUNS = 3
IN_SIGHT = """selector => {
    const shown = [...document.querySelectorAll(selector)].filter((each) => {
        const { top, left } = each.getBoundingClientRect();
        return top < innerHeight && left < innerWidth;
    });
    return shown.length && shown.every((each) => each.naturalWidth);
}"""


def with_files(data, work, count):
    """Each picture is a link to some real photo, so that its thumbnail costs what one does."""
    files = sorted(bare(data, "fashion", work)[0].folder.resolve().rglob("*.jpg"))
    Path(NO_FOLDER).mkdir()
    for number in range(count):
        Path(NO_FOLDER, f"{number:07}.jpg").symlink_to(files[number % len(files)])
    return large_index(data, work, count)


def visit(browser, address):
    page, found = browser.new_page(viewport={"width": 1280, "height": 800}), {}
    page.set_default_timeout(60_000)

    def screen(name, act, pictures):
        start = time.perf_counter()
        act()
        page.wait_for_function(IN_SIGHT, arg=pictures)
        found[name] = time.perf_counter() - start

    def as_grid():
        page.get_by_label("Across").select_option(index=1)
        page.get_by_label("Down").select_option(index=1)

    start = time.perf_counter()
    screen("overview", lambda: page.goto(address), ".value img")
    page.get_by_text("estimated").wait_for(state="detached")
    found["counts"] = time.perf_counter() - start
    screen("grid", as_grid, "td img")
    screen("filtered", page.locator("td a").first.click, ".window img")
    page.close()
    return found


if __name__ == "__main__":
    args, serve, runs = arguments(__doc__), Command(), []
    data, keep = args.data.resolve(), args.keep and args.keep.resolve()
    with tempfile.TemporaryDirectory() as name, chdir(name), sync_playwright() as playwright:
        index = with_files(data, keep or Path(name), SMALL)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        try:
            for run in range(RUNS):
                # No thumbnail is cached yet.
                os.environ["ASPECT_FSL_CACHE"] = f"{name}/cache-{run}"
                start = time.perf_counter()
                serve("app", "--index", index)
                started = {"start": time.perf_counter() - start}
                runs.append([started | visit(browser, serve.link), visit(browser, serve.link)])
        finally:
            serve.kill()
    visits = {
        title: {key: median(each[place][key] for each in runs) for key in runs[0][place]}
        for place, title in enumerate(("first", "again"))
    }
    finish(rounded({"pictures": SMALL} | visits))
