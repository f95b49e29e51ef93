"""Requests as clients, forms and proxies really send them."""

import io
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import QUERY, WRITE, client_of
from fastapi.testclient import TestClient
from pictures import disc
from PIL import Image
from studies import app_of
from toys import about

from aspect_fsl import Index, InputError
from aspect_fsl.encoding import features
from aspect_fsl.web.bodies import MAX_CONDITIONS, MAX_ITEMS

READ = {"Authorization": "Bearer read"}


def saved(picture, kind):
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


def as_form(*fields):
    return {"files": [(name, (None, value)) for name, value in fields]}


@pytest.mark.parametrize("kind", ["EPS", "TGA", "PCX", "SGI"])
def test_only_the_documented_formats_are_opened(reader, built, tmp_path, kind):
    answer = reader.post("/search", files={"query": (content := saved(disc("red"), kind))})
    assert (answer.status_code, "not an image" in answer.text) == (400, True)
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="not an image"):
        Index(built / "index").search(tmp_path / "a.png")


def test_a_photo_of_50_megapixels_is_taken(reader):
    photo = saved(Image.new("L", (8160, 6144), 99), "JPEG")
    assert reader.post("/search", files={"query": photo}).is_success


def test_a_repeated_field_loses_nothing(reader):
    fields = [("query", QUERY), ("aspect", "colour"), ("aspect", "side")]
    fields += [("where", '{"size": "large"}'), ("where", '{"price": "..90"}')]
    asked = {"aspect": ["colour", "side"], "where": {"size": "large", "price": "..90"}}
    assert (
        reader.post("/search", **as_form(*fields)).json()
        == reader.post("/search", json=asked | {"query": QUERY}).json()
    )
    for again in (("query", QUERY), ("where", '{"size": "small"}')):
        assert (
            "more than once" in reader.post("/search", **as_form(*fields, again)).json()["detail"]
        )
    assert "where twice" in reader.get("/rows?where={}&where={}").json()["detail"]


def test_a_field_of_a_form_may_be_as_long_as_a_body(reader):
    form = as_form(("query", QUERY), ("where", '{"size": "large"}' + " " * 2**21))
    assert reader.post("/search", **form).is_success


def test_a_body_of_many_small_items_is_refused_unparsed(reader, store, catalog):
    # It is cut short, so that any parser would say otherwise.
    lists, study = (
        "[" + "[]," * (MAX_ITEMS // 2),
        TestClient(app_of(store, catalog), "http://127.0.0.1"),
    )
    as_json = {"content": lists, "headers": WRITE | {"Content-Type": "application/json"}}
    for answer in (
        reader.post("/search", **as_json),
        reader.post("/search", **as_form(*[("where", lists[: len(lists) // 9])] * 10)),
        reader.post("/explorer/overview", **as_json),
        reader.patch(f"/rows/{QUERY}", **as_json),
        study.post("/study/join", **as_json),
        study.put("/overview/instruction", **as_json),
    ):
        assert (answer.status_code, "50,000 commas" in answer.text) == (413, True)
    assert "not JSON" in reader.put("/aspects/labelled", **as_json).text


def test_the_largest_filter_fits_in_a_body(reader):
    ranges = [{"not": {"min": each, "max": each}} for each in range(MAX_CONDITIONS // 10)]
    where = {f"column {each}": ranges for each in range(10)}
    assert "column 0" in reader.post("/search", json={"query": QUERY, "where": where}).text


def test_an_unknown_parameter_is_named_but_a_page_takes_any(reader, store, catalog):
    study = TestClient(app_of(store, catalog), "http://127.0.0.1")
    assert reader.get("/rows?limit=1&limt=").json() == {
        "detail": "Unknown parameter 'limt'; this route takes where, offset, limit."
    }
    for answer in (
        reader.post("/search?top_k=3", json={"query": QUERY}),
        reader.delete(f"/pictures/{QUERY}?top_k=3", headers=WRITE),
        *(reader.get(f"/{e}?top_k=3") for e in ("health", "metrics", "explorer/duplicates")),
        *(study.get(f"/{each}?top_k=3") for each in ("study", "overview/export")),
    ):
        assert (answer.status_code, "parameter 'top_k'" in answer.text) == (422, True)
    for client, pages in {reader: ("", "docs", "static/dom.js"), study: ("", "overview")}.items():
        assert {client.get(f"/{each}?utm_source=mail").status_code for each in pages} == {200}
    assert reader.get("/explorer/samples?visit=2").is_success


def test_huge_numbers_give_what_small_ones_give(reader):
    def hits(**asked):
        return reader.post("/search", json={"query": QUERY} | asked).json()["hits"]

    assert hits(where={"price": {"max": 10**400}}) == hits()
    assert hits(aspect={"colour": 1e308, "side": 1e308}) == about(hits(aspect=["colour", "side"]))
    assert reader.post(
        "/search", json={"query": QUERY, "aspect": {"side": 10**400}}
    ).is_client_error


def test_conditions_are_counted_however_they_are_written(reader):
    def status(condition):
        where = dict.fromkeys(["price", "Price", "PRICE", "prices"], condition)
        return reader.post("/search", json={"query": QUERY, "where": where})

    commas = ",".join(["7"] * (MAX_CONDITIONS // 4000))
    assert status([commas] * 1000).is_success
    assert status({"not": [f"{each}..{each}" for each in range(1000)]}).is_success
    for condition in ([f"{commas},7"] * 1000, {"not": [f"{commas},7"] * 1000}):
        assert "limit is 10,000 conditions" in status(condition).json()["detail"]
    where = json.dumps({"code": {"not": None}, "colour": {"not": ["red", "green"]}})
    assert reader.get("/rows", params={"where": where}).json()["total"] == 20


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("x")])
def test_a_service_that_has_lost_its_store_is_not_healthy(built, worded, tmp_path, damage):
    shutil.copytree(built / "index", tmp_path / "index")
    client = client_of(tmp_path / "index", token="read")
    damage(tmp_path / "index/given.sqlite")
    assert {client.get(each, headers=READ).status_code for each in ("/health", "/rows")} == {503}
    assert "given.sqlite" in client.get("/health", headers=READ).text
    assert "given.sqlite" not in client.get("/health").text


def test_head_and_weak_tags_are_understood(reader):
    whole, head = (reader.request(each, f"/thumbnails/{QUERY}") for each in ("GET", "HEAD"))
    assert (head.status_code, head.headers, head.content) == (200, whole.headers, b"")
    assert {reader.head(each).status_code for each in ("/", "/health", "/rows")} == {200}
    tag = whole.headers["etag"]
    for known, status in {
        f"W/{tag}": 304,
        f'"other", {tag}': 304,
        "*": 304,
        '"other"': 200,
    }.items():
        answer = reader.get(f"/thumbnails/{QUERY}", headers={"If-None-Match": known})
        assert answer.status_code == status


def test_our_own_pages_get_in_behind_a_proxy_that_changes_the_host(reader, built):
    assert reader.get("/rows", headers={"X-Forwarded-For": "203.0.113.9"}).is_success
    guarded = client_of(built / "index", token="read")
    for headers, status in [
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"X-Forwarded-Host": "shop.example"}, 200),
        ({"X-Requested-With": "aspect-fsl"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "X-Forwarded-Host": "shop.example"}, 403),
        ({"X-Forwarded-Host": "other.example"}, 403),
        ({}, 403),
    ]:
        headers |= WRITE | {"Origin": "https://shop.example"}
        assert guarded.post("/search", json={"query": QUERY}, headers=headers).status_code == status


def test_two_uploads_are_encoded_side_by_side_and_each_once(built, worded, monkeypatch):
    index, meeting, embed = Index(built / "index"), threading.Barrier(2), features.embed_with_boxes
    met = []

    def meet(*given):
        met.append(meeting.wait(20))
        return embed(*given)

    monkeypatch.setattr(features, "embed_with_boxes", meet)
    uploads = [saved(disc(each), "PNG") for each in ("red", "blue")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(index.search, uploads * 2))
    assert len(met) == 2
