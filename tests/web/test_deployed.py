"""The service as a process: behind nginx, and under schemathesis."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import servers
from clients import QUERY, WRITE
from explorers import Explorer
from pictures import disc
from playwright.sync_api import expect

READ = {"Authorization": "Bearer read"}
TOKENS = ["--token", "read", "--write-token", "write"]
MANUAL = Path(__file__).parents[2] / "docs/serving.md"


@pytest.fixture
def index(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy") / "index"


def as_in_the_manual(address):
    (settings,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    return settings.replace("http://127.0.0.1:8000/", address)


def test_the_explorer_needs_its_token_behind_nginx_and_under_a_prefix(
    serve, index, program, new_page
):
    address = serve("app", "--index", index)
    bare = f"location /bare/ {{ proxy_pass {address}; proxy_http_version 1.1; }}"
    with servers.nginx(program("nginx"), bare + as_in_the_manual(address)) as port:
        for prefix in ("bare", "shop"):
            assert httpx.get(f"http://127.0.0.1:{port}/{prefix}/rows").status_code == 401
            site = f"http://shop.test:{port}/{prefix}/"
            (page := new_page()).goto(serve.link.replace(address, site))
            assert (page.url, page.context.cookies()[0]["path"]) == (site, f"/{prefix}")
            Explorer(page).open(QUERY.partition("/")[2], row=None)
            expect(page.locator("main img").first).to_have_js_property("naturalWidth", 32)


@pytest.mark.parametrize("prefix", ["/", "/shop/"])
def test_clients_and_pages_work_behind_nginx(
    serve, index, program, new_page, fits, tmp_path, prefix
):
    address = serve("serve", index, *TOKENS)
    settings = (
        as_in_the_manual(address) if prefix != "/" else f"location / {{ proxy_pass {address}; }}"
    )
    disc("red").save(tmp_path / "a.png")
    with (
        servers.nginx(program("nginx"), settings) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}{prefix}", timeout=60) as client,
    ):
        assert client.get("rows").status_code == 401
        name = "new/%C3%A9%20100%25%3F.png"
        client.put(f"pictures/{name}", content=(tmp_path / "a.png").read_bytes(), headers=WRITE)
        assert client.get(f"rows/{name}", headers=READ).json()["file_name"] == "new/é 100%?.png"
        assert client.head(f"thumbnails/{name}", headers=READ).is_success

        page = new_page(http_credentials={"username": "anyone", "password": "read"})
        refused, site = [], f"http://shop.test:{port}{prefix}"
        page.on("response", lambda each: each.status > 401 and refused.append(each.url))
        page.goto(site)
        page.get_by_role("link", name="Pictures", exact=True).click()
        page.locator(".window img").first.click()
        expect(page.get_by_text("Alike in").first).to_be_visible()
        page.wait_for_load_state("networkidle")
        assert page.locator("main img").evaluate_all(
            "all => all.slice(0, 3).every(e => e.naturalWidth)"
        )

        page.goto(f"{site}docs")
        page.get_by_role("button", name="Authorize").click()
        page.get_by_label("auth-bearer-value").fill("write")
        page.get_by_role("button", name="Apply credentials").click()
        page.get_by_role("button", name="Close", exact=True).last.click()
        page.locator(".opblock-delete", has_text="/pictures/").locator("button").first.click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_placeholder("file_name").fill(QUERY)
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table .response .response-col_status")).to_have_text(
            "200"
        )
        fits(page, f"docs{len(prefix)}")
        assert (refused, client.get(f"rows/{QUERY}", headers=READ).status_code) == ([], 404)


def test_an_upload_that_breaks_off_logs_nothing(serve, index, tmp_path):
    with open(tmp_path / "log", "w") as log:
        address = serve("serve", index, "--write-token", "write", stderr=log)
    httpx.get(f"{address}health", timeout=60)
    for start, kind in [
        ("PUT /pictures/a.png", "image/png"),
        ("POST /search", "multipart/form-data; boundary=x"),
    ]:
        headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer write\r\nContent-Type: {kind}"
        with socket.create_connection(("127.0.0.1", serve.port)) as client:
            client.sendall(
                f"{start} HTTP/1.1\r\n{headers}\r\nContent-Length: 9999\r\n\r\n--x\r\n".encode()
            )
    assert httpx.get(f"{address}health").json()["pictures"] == 180
    serve.process.terminate()
    serve.process.wait()
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_a_service_logs_each_request_and_finishes_those_under_way_when_it_is_stopped(
    serve, index, tmp_path
):
    with open(tmp_path / "log", "w") as log:
        address = serve("serve", index, *TOKENS, stderr=log)
    httpx.get(f'{address}rows?where={{"colour": "SECRET"}}', headers=READ, timeout=60)
    httpx.get(f"{address}a%0Ab", headers={"Authorization": "Bearer SECRET"})
    body = json.dumps({"query": QUERY}).encode()
    headers = f"Host: x\r\nAuthorization: Bearer read\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", serve.port), timeout=60) as client:
        client.sendall(
            f"POST /search HTTP/1.1\r\n{headers}\r\nContent-Type: application/json\r\n\r\n".encode()
        )
        servers.wait_until(
            lambda: "under_way 2.0" in httpx.get(f"{address}metrics", headers=READ).text
        )
        serve.process.terminate()
        # Longer than a page's server waits.
        time.sleep(6)
        with pytest.raises(httpx.ConnectError):
            httpx.get(f"{address}health")
        client.sendall(body)
        answer = client.makefile("rb").read()
    assert (answer[:12], QUERY.encode() in answer) == (b"HTTP/1.1 200", True)
    assert serve.process.wait(60) == 0
    text = (tmp_path / "log").read_text()
    lines = [json.loads(each) for each in text.splitlines() if each[0] == "{"]
    asked = [(e["method"], e["path"], e["status"]) for e in lines if e["path"] != "/metrics"]
    assert asked == [("GET", "/rows", 400), ("GET", "/a\nb", 401), ("POST", "/search", 200)]
    assert (lines[-1]["ms"] > 6000, lines[0]["client"], "SECRET" in text) == (
        True,
        "127.0.0.1",
        False,
    )


def test_schemathesis_finds_no_fault(serve, place, tmp_path):
    """A query that names a picture gets past the lookup, so some requests have one."""
    with open(tmp_path / "log", "w") as log:
        address = serve("serve", place, *TOKENS, stderr=log)
    httpx.get(f"{address}health", timeout=60)
    (tmp_path / "hooks.py").write_text(HOOKS.replace("$query", json.dumps(QUERY)))
    (tmp_path / "schemathesis.toml").write_text('hooks = "hooks.py"')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_headers_conformance,response_schema_conformance"
    words = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{address}openapi.json",
        "--url",
        address,
    ]
    words += ["--header", "Authorization: Bearer write", "--checks", checks, "--seed", "0"]
    words += ["--phases", "examples,fuzzing", "--max-examples", "40", "--no-shrink"]
    words += ["--generation-database", "none", "--suppress-health-check", "all"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 400
    assert "Traceback" not in (tmp_path / "log").read_text()


HOOKS = """
import schemathesis

COLUMNS = ["price", "colour", "tags", "side (seen)"]


@schemathesis.hook
def map_case(context, case):
    if isinstance(body := case.body, dict) and case.media_type == "application/json":
        if case.path in ("/search", "/readings", "/aspects/{name}"):
            # With all fields at once, the first check would refuse nearly every request.
            case.body = dict(list(body.items())[-2:]) | {"query": $query}
        if isinstance(where := body.get("where"), dict):
            case.body["where"] = dict(zip(COLUMNS, where.values()))
    name = str((case.path_parameters or {}).get("file_name", "x"))
    if case.method.upper() in ("GET", "PATCH") and len(name) % 2 == 0:
        case.path_parameters["file_name"] = $query
    return case
"""
