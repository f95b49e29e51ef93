"""Both pages, served by the real command and driven in headless Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from toys import SIZES, toy

from aspect_fsl import build_index
from aspect_fsl.data.answer_store import AnswerStore

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
needs_browser = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium on PATH"
)
expect.set_options(timeout=60_000)


pytestmark = [needs_browser, pytest.mark.slow]


@pytest.fixture
def serve():
    """Starts a command on one free port, in place of the last one, which is killed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    servers = []

    def stop():
        for server in servers:
            server.kill()
            server.communicate()
        servers.clear()

    def start(*words):
        stop()
        command = [sys.executable, "-m", "aspect_fsl_cli", *map(str, words), "--port", str(port)]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        address = re.search(r"http://\S+", servers[0].stdout.readline())[0]
        assert address == f"http://127.0.0.1:{port}/"
        return address

    yield start
    stop()


@pytest.fixture
def page():
    """A page that may reach the loopback alone, and must try nothing else."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, outside = browser.new_page(viewport={"width": 1200, "height": 800}), []
        page.set_default_timeout(60_000)
        page.route(
            re.compile(r"^https?://(?!127\.0\.0\.1)"),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        yield page
        browser.close()
    assert outside == []


def fits_a_phone(page, name):
    """Set SCREENSHOTS to a folder to keep a picture at both widths."""
    for width in (375, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(f"document.documentElement.scrollWidth <= {width}")
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(500)
            page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)


def test_a_participant_answers_undoes_and_goes_on_after_a_kill(serve, page, toys, tmp_path):
    name, answers = "<i>a</i> {{7}} ${7}", tmp_path / "a.sqlite"
    words = ["study", toys, "--answers", answers, "--aspects", "colour,size,side", "--questions", 4]
    page.goto(address := serve(*words))
    page.get_by_label("Your name").fill(name)
    page.get_by_role("button", name="Start").click()
    count = page.locator(".count")
    expect(count).to_have_text(f"{name}: 0 of 4 answered")
    assert not re.search(
        r"\.png|small|large|colour", re.sub(r'base64,[^"]*', "", page.inner_html(".study"))
    )
    fits_a_phone(page, "study")
    page.locator(".options button").nth(2).click()
    expect(count).to_contain_text("1 of 4")
    for key, answered in [("5", 2), ("u", 1), ("0", 2)]:
        page.keyboard.press(key)
        expect(count).to_contain_text(f"{answered} of 4")
    assert page.request.get(f"{address}gradio_api/file={toy(toys)}").status == 403
    assert page.request.get(f"{address}gradio_api/file={answers}").status == 403

    serve(*words, "--password", "sesame")
    assert page.request.get(f"{address}config").status == 401
    assert (
        page.request.post(f"{address}login", form={"username": "a", "password": "wrong"}).status
        == 400
    )
    assert page.request.post(f"{address}login", form={"username": "a", "password": "sesame"}).ok
    page.reload()
    expect(count).to_have_text(f"{name}: 2 of 4 answered")
    for answered in (3, 4):
        page.keyboard.press("1")
        expect(count).to_contain_text(f"{answered} of 4")
    expect(page.get_by_text("Thank you")).to_be_visible()
    kept = AnswerStore(answers).answers()
    assert [each["chosen"] and each["shown"].index(each["chosen"]) for each in kept] == [
        2,
        None,
        0,
        0,
    ]
    assert all(
        each["participant"] == name and each["seconds"] >= 0 and not each["simulated"]
        for each in kept
    )


def test_the_app_opens_with_samples_and_ranks_anew_as_the_examples_change(
    serve, page, trained, toys
):
    page.goto(serve("app", "--model", trained))
    expect(page.get_by_label("Aspect", exact=True)).to_have_value("The examples differ in colour.")
    before = page.locator("#ranking img").evaluate_all("images => images.map(image => image.src)")
    fits_a_phone(page, "app")
    page.get_by_label("size", exact=True).check()
    expect(page.get_by_label("Aspect", exact=True)).to_have_value("The examples differ in size.")
    after = page.locator("#ranking img").evaluate_all("images => images.map(image => image.src)")
    assert sorted(after) == sorted(before)
    assert after != before


def test_the_app_searches_an_index_with_dropped_files(serve, page, trained, toys, tmp_path):
    build_index(toys, tmp_path / "index", model=trained)
    page.goto(serve("app", "--index", tmp_path / "index"))
    expect(page.locator("#ranking img")).to_have_count(12)
    page.locator("#examples").get_by_label("Clear").click()
    expect(page.get_by_label("Aspect", exact=True)).to_have_value(re.compile("plain similarity"))
    page.locator("#examples input[type=file]").first.set_input_files(
        [toy(toys, size=size) for size in SIZES]
    )
    expect(page.get_by_label("Aspect", exact=True)).to_have_value("The examples differ in size.")
