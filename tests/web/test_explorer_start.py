"""Starting and stopping the explorer, and its password."""

import shutil
import signal
import subprocess
import threading

import httpx
import pytest
from clients import client_of
from explorers import Explorer, running
from playwright.sync_api import expect
from servers import wait_until

from aspect_fsl import InputError
from aspect_fsl.ingest.build import Build
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web.opening import Opening


def test_a_wrong_password_gets_a_page_and_a_program_gets_json(built):
    client = client_of(built / "index", token="sesame")
    page = client.get("/", auth=("", "wrong"), headers={"Accept": "text/html"})
    assert (page.status_code, page.headers["content-type"][:9]) == (401, "text/html")
    assert "needs its password" in page.text
    assert page.headers["www-authenticate"].startswith("Basic")
    assert "token" in client.get("/rows").json()["detail"]


@pytest.mark.slow
def test_an_address_that_holds_the_password_opens_whole(new_page, built, worded):
    opening = Opening(ServedIndex(built / "index"))
    with running(opening, token="sesame", in_address=False) as address:
        (page := new_page()).goto(address.replace("//", "//anyone:sesame@"))
        Explorer(page).follow("Pictures")
        expect(page.locator("header")).to_have_css("position", "sticky")
        expect(page.locator("main img").first).to_have_js_property("naturalWidth", 32)


def test_the_terminal_reports_an_empty_folder_and_a_mistyped_table(gallery, tmp_path, refusal):
    (empty := tmp_path / "empty").mkdir()
    assert "holds no images" in refusal("app", empty)
    assert "tabel.csv is not a file" in refusal("app", gallery, "--table", tmp_path / "tabel.csv")


def test_a_restart_shows_what_was_read_and_the_terminal_hears_what_went_wrong(
    spoken, gallery, monkeypatch
):
    may_go_on, said = threading.Event(), []

    def stages(*_):
        may_go_on.wait()
        raise InputError("The table is broken.")

    monkeypatch.setattr("aspect_fsl.web.opening.build_in_stages", stages)
    (opening := Opening()).start(lambda: Build(gallery, gallery.parent / "index"), say=said.append)
    try:
        assert len(wait_until(lambda: opening.index)) == 36
    finally:
        may_go_on.set()
    wait_until(lambda: not opening.progress["busy"])
    assert said == ["error: The table is broken."]


def test_ctrl_c_while_reading_ends_quietly_and_the_next_start_goes_on(
    serve, toys, worded, tmp_path
):
    for number in range(20):
        for file in shutil.copytree(toys / "images", tmp_path / f"many/{number}").iterdir():
            file.write_bytes(file.read_bytes() + bytes([number]))

    def progress():
        return httpx.get(f"{address}explorer/progress", headers=serve.headers, timeout=60).json()

    # A shell has the signal ignored in a background job, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        address = serve("app", tmp_path / "many", "--model", worded, stderr=subprocess.PIPE)
    finally:
        signal.signal(signal.SIGINT, before)
    read = wait_until(lambda: progress()["pictures"])
    serve.process.send_signal(signal.SIGINT)
    errors = serve.process.stderr.read()
    assert (serve.process.wait(), "interrupted" in errors) == (130, True)
    assert "terminate" not in errors
    assert "Traceback" not in errors
    serve("app", tmp_path / "many", "--model", worded)
    assert wait_until(lambda: progress()["pictures"]) >= read
    wait_until(lambda: progress()["pictures"] == 3600)
