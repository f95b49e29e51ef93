"""Who gets into the explorer and the study."""

import queue
import re
import shutil
import stat
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

import pytest
from clients import QUERY
from explorers import Explorer
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from aspect_fsl.web import browser
from aspect_fsl.web.browser import opened_in_browser

HERE = "http://127.0.0.1:7860/"
PAGE = {"Accept": "text/html"}
STUDY = ["--aspects", "colour,size,side", "--questions", 6]


@pytest.fixture
def start(monkeypatch, command):
    """Runs a command up to its server. Gives a client of that, and the addresses that it printed."""
    served = []
    monkeypatch.setattr("aspect_fsl.web.serving.listen", lambda *_: (None, HERE))
    monkeypatch.setattr("aspect_fsl.web.serving.run", lambda app, _: served.append(app))

    def started(*words):
        links = re.findall(r"http://\S+", command(*words))
        return TestClient(served[-1], HERE), *links

    return started


@pytest.fixture
def opened(monkeypatch):
    """What the user's browser is told to open, on a Linux with no snaps."""
    targets = queue.Queue()
    monkeypatch.setattr("webbrowser.open", targets.put)
    monkeypatch.setattr(browser, "_shows_command_lines", lambda: True)
    monkeypatch.setattr(browser, "SNAPS", Path("no snaps"))
    return lambda: targets.get(timeout=10)


def parameter(address, name):
    return parse_qs(urlsplit(str(address)).query)[name][0]


def sign_in(client, link):
    """Gives the header that the page then sends."""
    return {"X-Page-Key": parameter(client.get(link).url, "page_key")}


def statuses(client, **options):
    """Of every route, by its path."""

    def routes(router):
        for each in router.routes:
            yield from routes(each.original_router) if hasattr(each, "original_router") else [each]

    return {
        (method, each.path): client.request(method, each.path, **options).status_code
        for each in routes(client.app.router)
        for method in getattr(each, "methods", None) or ["GET"]
        if each.path != "/health"
    }


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_no_route_of_the_explorer_answers_without_the_printed_token(start, built, host):
    client, link = start("app", "--index", built / "index", "--host", host)
    found = statuses(client)
    assert {("POST", "/files"), ("POST", "/explorer/labels")} < set(found)
    assert set(found.values()) == {401}
    assert client.get("/health").json() == {"status": "ok"}
    page = client.get("/?token=wrong", headers=PAGE)
    assert (page.status_code, page.headers["www-authenticate"]) == (401, "Bearer")
    assert "needs its full address" in page.text

    bearer = {"Authorization": f"Bearer {parameter(link, 'token')}"}
    for headers in (bearer, sign_in(client, link)):
        assert client.get(f"/rows/{QUERY}", headers=headers).json()["file_name"] == QUERY
        assert client.post("/files", json={"pictures": [QUERY]}, headers=headers).is_success


def test_neither_the_cookie_nor_the_page_key_gives_data_alone(start, built):
    client, link = start("app", "--index", built / "index")
    answer = client.get(link, follow_redirects=False)
    cookie, key = answer.headers["set-cookie"], parameter(answer.headers["location"], "page_key")
    assert parameter(link, "token") not in cookie + answer.headers["location"]
    assert "HttpOnly" in cookie
    allowed = {path for (_, path), status in statuses(client).items() if status != 401}
    assert allowed == {"/", "/docs", "/openapi.json"}
    assert client.get("/?page_key=wrong").status_code == 401

    thumbnail = f"/thumbnails/{QUERY}?size=large&page_key={key}"
    assert client.get(thumbnail).headers["content-type"] == "image/jpeg"
    assert client.get(thumbnail, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    client.cookies.clear()
    assert client.get(thumbnail).status_code == 401


def test_each_start_of_the_explorer_has_its_own_token_and_a_password_replaces_it(start, built):
    words = "app", "--index", built / "index"
    (_, old), (client, new) = start(*words), start(*words)
    assert [client.get(each).status_code for each in (old, new)] == [401, 200]
    client, link = start(*words, "--password", "sesame")
    assert (link, client.get("/?token=sesame").status_code) == (HERE, 401)
    assert client.delete("/aspects/none", auth=("", "sesame")).status_code == 404


def test_a_studys_link_outlives_a_restart_and_opens_neither_its_overview_nor_another_study(
    start, toys, tmp_path
):
    first, second = (["study", toys, "--answers", tmp_path / name, *STUDY] for name in "ab")
    _, link, overview = start(*first)
    client, *again = start(*first, "--host", "0.0.0.0")
    assert again == [link, overview]
    assert set(statuses(client).values()) == {401}
    headers, key = sign_in(client, link), overview.partition("#")[2]
    assert key not in link
    assert client.get("/study", headers=headers).json()["length"] == 6
    for given, status in {"": 403, parameter(link, "token"): 403, key: 200}.items():
        answer = client.get("/overview/export", headers=headers | {"X-Study-Key": given})
        assert answer.status_code == status
    landed = client.get(f"{link}&token=theirs&PID=%C3%A9+1").url
    assert [parameter(landed, each) for each in ("token", "PID")] == ["theirs", "é 1"]
    assert start(*second)[0].get(link).status_code == 401


def test_the_browsers_command_line_names_a_private_file_that_goes_afterwards(
    opened, monkeypatch, tmp_path
):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    for has_snaps in (False, True):
        monkeypatch.setattr(browser, "SNAPS", tmp_path if has_snaps else tmp_path / "none")
        with opened_in_browser(f"{HERE}?token=secret"):
            file = Path(url2pathname(urlsplit(target := opened()).path))
            assert ("secret" in target, "token=secret" in file.read_text()) == (False, True)
            assert (stat.S_IMODE(file.stat().st_mode), file.parent == tmp_path) == (
                0o600,
                has_snaps,
            )
        assert not file.exists()


@pytest.mark.parametrize(
    ("system", "release", "shows"),
    [
        ("Linux", "6.8.0-generic", True),
        ("Linux", "6.6.87.2-microsoft-standard-WSL2", False),
        ("Darwin", "24.1.0", False),
    ],
)
def test_only_some_systems_need_that_file(monkeypatch, system, release, shows):
    monkeypatch.setattr("platform.uname", lambda: SimpleNamespace(system=system, release=release))
    assert browser._shows_command_lines() == shows


@pytest.mark.slow
def test_a_browser_signs_in_unasked_beside_another_explorer_and_goes_on_after_a_restart(
    serve, explore, opened, fits, built, tmp_path
):
    words = "app", "--index", shutil.copytree(built, tmp_path / "copy") / "index"
    other = explore(built / "index").page
    address, page = serve(*words), other.context.new_page()
    page.goto(address)
    expect(page.get_by_role("heading")).to_have_text("This page needs its full address")
    fits(page, "locked")
    with opened_in_browser(serve.link):
        page.goto(opened())
        page.wait_for_url(address)
    for each in (page, other):
        each.reload()
        Explorer(each).follow("Pictures")
        expect(each.locator("main img").first).to_have_js_property("naturalWidth", 32)
    assert page.url == f"{address}#view=browse"
    fits(page, "signed-in")

    serve(*words)
    page.get_by_role("link", name="Piles", exact=True).click()
    expect(page.get_by_role("alert")).to_have_text("This page is no longer signed in")
    fits(page, "signed-out")
    other.goto(serve.link)
    expect(page.locator("main img").first).to_have_js_property("naturalWidth", 32)
    expect(page.get_by_role("alert")).to_have_count(0)
