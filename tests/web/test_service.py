import base64
import io
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zipfile import ZipFile

import httpx
import pytest
from clients import QUERY, WRITE, client_of
from PIL import Image
from toys import COLOURS, about, toy

from aspect_fsl import Index
from aspect_fsl.search.duplicates import Duplicates
from aspect_fsl.web.guard import MAX_BODY


@pytest.fixture
def client(place):
    with client_of(place) as client:
        yield client


def png(size):
    Image.new("1", size).save(file := io.BytesIO(), "png")
    return {"base64": base64.b64encode(file.getvalue()).decode()}


def test_groups_readings_discovery_and_saved_marks_go_over_http(client, place):
    index = Index(place)
    groups = [
        [f"images/{each}-small-left-0-0.png", f"images/{each}-large-right-1-0.png"]
        for each in COLOURS
    ]
    asked = {"query": QUERY, "groups": groups, "dislike": groups[0][:1]}
    hits = client.post("/search", json=asked).json()["hits"]
    assert [hit["file_name"] for hit in hits] == [hit["file_name"] for hit in index.search(**asked)]
    form = {"groups": (None, json.dumps(groups))}
    assert client.post("/readings", files=form).json()["readings"][0] == "colour"
    assert client.get("/discover").json()["aspects"] == index.discover()
    assert client.put("/aspects/mine", json=asked, headers=WRITE).is_success
    again = client.post("/search", json={"query": QUERY, "aspect": "mine"}).json()["hits"]
    assert [hit["file_name"] for hit in again] == [hit["file_name"] for hit in hits]
    refused = client.post("/search", json={"query": QUERY, "groups": [groups[0], [None, QUERY]]})
    assert "each picture in groups" in refused.json()["detail"]


def test_many_clients_get_pythons_hits(client, place):
    index = Index(place)
    searches = [
        {"query": f"images/{colour}-large-left-0-0.png", **more}
        for colour in COLOURS
        for more in (
            {"aspect": {"side": 2, "colour": 1}},
            {"like": [QUERY], "where": {"price": {"max": 90}}},
        )
    ]
    with ThreadPoolExecutor(6) as pool:
        answers = list(
            pool.map(lambda asked: client.post("/search", json=asked).json(), searches * 3)
        )
    for asked, answer in zip(searches * 3, answers, strict=True):
        hits = index.search(**asked)
        assert answer == {"hits": about(hits, abs=1e-5)}


def test_a_picture_can_be_uploaded_in_a_form_or_as_base64(reader, toys):
    content = Path(toy(toys, "green")).read_bytes()
    asked = {"aspect": "colour", "where": {"side": "right"}}
    form = reader.post(
        "/search", files={"query": content}, data=asked | {"where": json.dumps(asked["where"])}
    )
    assert (
        form.json()
        == reader.post(
            "/search", json=asked | {"query": {"base64": base64.b64encode(content).decode()}}
        ).json()
    )
    assert {(hit["row"]["colour"], hit["row"]["side"]) for hit in form.json()["hits"]} == {
        ("green", "right")
    }


def test_pictures_rows_and_aspects_change_while_it_serves(client, toys):
    content = Path(toy(toys)).read_bytes()
    assert client.put(
        "/pictures/new/a b.png",
        files={"picture": content},
        data={"row": '{"size": "tiny"}'},
        headers=WRITE,
    ).is_success
    assert client.put("/pictures/b.png", content=content, headers=WRITE).is_success
    assert client.patch(
        "/rows/b.png", json={"size": "tiny", "price": 3.5}, headers=WRITE
    ).is_success
    assert client.get("/rows", params={"where": '{"size": "tiny"}'}).json()["total"] == 2
    assert client.get("/rows/b.png").json()["row"]["Price"] == "3.5"
    for name in ("new/a b.png", QUERY):
        assert Image.open(io.BytesIO(client.get(f"/thumbnails/{name}").content)).size == (32, 32)
    assert (
        client.put("/aspects/bulk", json={"column": "code"}, headers=WRITE).json()["quality"][
            "labels"
        ]
        == 60
    )
    assert client.get("/aspects").json()["aspects"]["bulk"]["source"] == "saved"
    assert client.get("/labels/bulk", params={"limit": 1}).json()["total"] == 182
    assert client.delete("/pictures/b.png", headers=WRITE).is_success
    assert client.get("/health").json() == {"status": "ok", "pictures": 181}
    assert "/search" in client.get("/openapi.json").json()["paths"]


def test_a_name_is_looked_up_in_the_index_only(reader, toys):
    for name in (toy(toys), f"../shop/{QUERY}", "http://127.0.0.1/a.png"):
        assert reader.post("/search", json={"query": name}).status_code == 404
        assert reader.post("/search", json={"query": QUERY, "like": [name]}).status_code == 404
        assert (
            reader.put("/aspects/a", json={"examples": [name, name]}, headers=WRITE).status_code
            == 404
        )
        assert (
            reader.put("/pictures/a.png", json={"picture": name}, headers=WRITE).status_code == 400
        )
    assert reader.get("/thumbnails/styles.csv").status_code == 404


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"top_k": 1001}, "top_k.*1000"),
        ({"values": ["a"] * 101}, "values.*100"),
        ({"like": [QUERY] * 201}, "like.*200"),
        ({"examples": [png((1, 1))] * 17}, "limit is 16 uploaded"),
        ({"query": png((8000, 8000))}, "limit of 52,000,000 pixels"),
        ({"query": {"base64": "aGk="}}, "not an image"),
        ({"query": 7.5}, "file_name or as"),
        ({"query": 7}, "no picture named '7', and none with that Photo"),
        ({"like": [None]}, "file_name or as"),
        ({"aspekt": "colour"}, "aspekt"),
        ({"aspect": "smell"}, "choose from"),
    ],
)
def test_a_limit_or_a_mistake_is_named(reader, asked, cause):
    answer = reader.post("/search", json={"query": QUERY} | asked)
    assert answer.is_client_error
    assert re.search(cause, answer.json()["detail"])


def test_a_large_body_is_refused_with_or_without_its_length(reader):
    for content in (bytes(MAX_BODY + 1), iter([bytes(MAX_BODY + 1)])):
        answer = reader.post("/search", content=content)
        assert (answer.status_code, "32 MB" in answer.text) == (413, True)


def test_hosts_origins_and_tokens_are_checked(reader, built, refusal):
    for headers in (
        {"Host": "shop.example"},
        {"Origin": "http://shop.example"},
        {"Origin": "null"},
    ):
        assert reader.get("/rows", headers=headers).status_code == 403
    assert reader.get("/rows", headers={"Origin": "http://127.0.0.1"}).is_success
    public = client_of(built / "index", token="read")
    read = {"Authorization": "Bearer read"}
    assert [public.get("/rows", headers=each).status_code for each in ({}, read, WRITE)] == [
        401,
        200,
        200,
    ]
    assert public.get("/health").json() == {"status": "ok"}
    for client, headers in [(reader, {}), (public, read)]:
        for method, path in [
            ("DELETE", "pictures"),
            ("PUT", "pictures"),
            ("PATCH", "rows"),
            ("PUT", "aspects"),
            ("DELETE", "aspects"),
        ]:
            assert (
                client.request(method, f"/{path}/{QUERY}", json={}, headers=headers).status_code
                == 403
            )
    assert "give --token" in refusal("serve", built / "index", "--host", "0.0.0.0")


def test_a_full_queue_gets_503(reader, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Index, "search", lambda *_, **__: [release.wait(30)])

    def ask(_):
        if (answer := reader.post("/search", json={"query": QUERY})).status_code == 503:
            release.set()
        return answer.status_code

    with ThreadPoolExecutor(65) as pool:
        assert sorted(pool.map(ask, range(65))) == [200] * 64 + [503]


def test_what_was_acknowledged_survives_a_kill(serve, place, toys):
    address, acknowledged = serve("serve", place, "--write-token", "write"), []
    identical = httpx.post(
        f"{address}search", json={"query": QUERY, "examples": [QUERY, QUERY]}, timeout=60
    )
    assert "identical" in identical.json()["warnings"][0]
    with pytest.raises(httpx.TransportError):  # noqa: PT012
        for number in range(10_000):
            content = Path(toy(toys)).read_bytes() + bytes(number)
            httpx.put(
                f"{address}pictures/{number}.png", content=content, headers=WRITE
            ).raise_for_status()
            acknowledged.append(f"{number}.png")
            if number == 5:
                threading.Timer(0.1, serve.process.kill).start()
    assert set(acknowledged) <= {each["file_name"] for each in Index(place).rows()}


def test_changes_and_pages_go_over_http(client, place, toys):
    index, red = Index(place), "images/red-small-right-0-0.png"
    index.define("hue", values=list(COLOURS))
    asked = {"query": QUERY, "differ": "side", "one_per": "price", "offset": 2, "min_score": 0.01}
    upload = {"base64": base64.b64encode((toys / red).read_bytes()).decode()}
    for sent, value in (("red", "red"), (red, red), (upload, toys / red)):
        hits = client.post("/search", json=asked | {"change": {"hue": sent}}).json()["hits"]
        assert hits == about(index.search(**asked, change={"hue": value}), abs=1e-5)
        assert {hit["row"]["colour"] for hit in hits} == {"red"}
    form = {
        "query": (None, QUERY),
        "change": (None, '{"hue": "red"}'),
        "exclude_query": (None, "true"),
    }
    assert client.post("/search", files=form).json()["hits"][0]["row"]["colour"] == "red"
    by_path = client.post("/search", json=asked | {"change": {"hue": str(toys / red)}})
    assert by_path.is_client_error


def test_the_whole_collection_goes_over_http_in_pages(client, place):
    asked = {"aspect": "size", "top_k": 2, "where": {"side": "left"}}
    page = client.post("/neighbours", json=asked | {"offset": 7, "limit": 3}).json()
    rows = Index(place).neighbours(**asked)[7:10].to_dict("records")
    assert (page["total"], page["neighbours"]) == (360, [pytest.approx(e, abs=1e-5) for e in rows])
    assert client.get("/duplicates").json()["duplicates"] == []
    for name in ("a.png", "b.png"):
        client.put(f"/pictures/{name}", json={"picture": png((40, 40))}, headers=WRITE)
    assert client.get("/duplicates").json()["duplicates"] == [["a.png", "b.png"]]


def test_edited_copies_are_given_only_when_they_are_asked_for(reader, monkeypatch):
    found = Duplicates(["a", "b", "c"], ["b"], {"c": [(0.1, 0.2, 0.3, 0.4)]})
    monkeypatch.setattr(Index, "duplicates", lambda _, edited: [found] * edited)
    assert reader.get("/duplicates").json() == {"total": 0, "duplicates": []}
    assert reader.get("/duplicates?edited=true").json() == {
        "total": 1,
        "duplicates": [["a", "b", "c"]],
        "spare": ["b"],
        "differences": {"c": [[0.1, 0.2, 0.3, 0.4]]},
    }


def test_the_files_come_as_a_zip_to_those_who_may_write(client, toys):
    asked = {"pictures": {QUERY: "../up"}}
    assert client.post("/files", json=asked).status_code in (401, 403)
    archive = ZipFile(io.BytesIO(client.post("/files", json=asked, headers=WRITE).content))
    assert archive.namelist() == ["_._up/blue-large-left-0-0.png"]
    assert archive.read(archive.namelist()[0]) == (toys / QUERY).read_bytes()
    assert client.post("/files", json={"pictures": ["styles.csv"]}, headers=WRITE).is_client_error
