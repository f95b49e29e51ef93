"""What of a URL is stored and shown."""

import logging
import warnings
from pathlib import Path

import pandas as pd
import pytest
from hosts import Host
from toys import small_model

from aspect_fsl import Index, build_index
from aspect_fsl.ingest.fetching.addresses import name_of, stored_url
from aspect_fsl.ingest.fetching.url_secrets import without_secrets
from aspect_fsl.stores import store_at

MODEL, TOKEN, HEX = small_model(), "q7Xk2Lm9Zr4Tb8Wn3Vc6Hj5P", "9044548ef1527deadafa49a890a377f0"
UUID = "3f2b8c1e-7a4d-4e9b-b6c2-5d1f0a9e8c37"


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        (f"file/bot123456:{TOKEN}/photos/1.jpg", "file/redacted/photos/1.jpg"),
        (f"201508150800/{HEX}/a.jpg", "201508150800/redacted/a.jpg"),
        (f"download/{TOKEN}", "download/redacted"),
        (f"share/{UUID}/a.jpg", "share/redacted/a.jpg"),
        ("token/hunter2/a.jpg", "token/redacted/a.jpg"),
        ("api_key/SECRET/a.jpg", "api_key/redacted/a.jpg"),
        ("secret123/a.jpg", "redacted/a.jpg"),
        ("token-s3cr3t/a.jpg", "redacted/a.jpg"),
        ("exp=1~acl=%2F*~hmac=ab12/a.jpg", "redacted/a.jpg"),
        ("upload/s--Ab3dE_g8--/w_300/a.jpg", "upload/redacted/w_300/a.jpg"),
        ("eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.abc.jpg", "redacted"),
        ("a.jpg;jsessionid=1A53", "a.jpg"),
        ("fit/https%3A%2F%2Fcdn.example%2Fa.jpg%3Ftoken%3Dab", "fit/redacted"),
    ],
)
def test_a_secret_in_a_path_is_redacted(path, shown):
    url, left = f"https://cdn.example/{path}", f"https://cdn.example/{shown}"
    assert (name_of(url), stored_url(url)) == (f"cdn.example/{shown}", left)
    assert without_secrets(f"see {url} or {url[8:]}") == f"see {left} or {left[8:]}"


@pytest.mark.parametrize(
    "path",
    [
        "images/15970.jpg",
        "s/files/1/0533/2089/files/key-ring_AH8050-002.jpg",
        f"v1/images/{HEX}_images.jpg",
        "images/I/71qX2k9ZrTL._AC_SL1500_.jpg",
        f"a/images/t_PDP_1728_v1/{UUID}/air-max-270.png",
        f"media/catalog/product/cache/{HEX}/a/b/ab.jpg",
        "image/upload/c_fill,w_900/v1712345678/iPhone15ProMax256GB/front.jpg",
        "cdn-cgi/image/width=80,quality=75/secret/garden/1.jpg",
        "victorias-secret-bra-34b/20240101T120000Z/photo-1506744038136-46273834b3fb",
    ],
)
def test_an_ordinary_url_is_named_by_its_host_and_path(path):
    url = f"https://cdn.example/{path}"
    assert (name_of(url), stored_url(url), without_secrets(url)) == (url[8:], url, url)


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("?design=floral&keyword=red+shoes&monkey=1&author=ann&signal=2&s=shoes#top", None),
        ("?designer=Jo&keyboard=us&assignee=3&policy=returns&utm_source=feed&variant=4", None),
        ("?design=floral&apiKey=a&rlkey=b&access_token=c&sig=d&X-Auth=e", "?design=floral"),
        ("?Expires=1&Policy=e30_&Signature=a&Key-Pair-Id=K1", ""),
        (f"?size=2&t={TOKEN}&s=0a1b2c", "?size=2"),
        ("?next=%2Fa%3Ftoken%3Db&page=2#access_token=c", "?page=2"),
    ],
)
def test_a_link_loses_only_its_secret_parameters(query, kept):
    link = "https://shop.example/shirt"
    assert without_secrets(link + query) == link + (query if kept is None else kept)


def test_a_pictures_own_url_keeps_the_parameters_that_are_known_to_be_plain():
    url = "https://cdn.example/get?design=floral&keyword=red"
    assert stored_url(f"{url}&mine=a&id={TOKEN}") == url


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def output(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "index")
    return f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"


def index(urls, output):
    pd.DataFrame({"image": urls}).to_csv("feed.csv", index=False)
    with warnings.catch_warnings(record=True, action="always") as told:
        built = build_index(
            "feed.csv", output, model=MODEL, private_hosts=True, skip_unreadable=True
        )
    return built, [str(each.message) for each in told]


def test_an_index_that_has_secrets_loses_them_and_nothing_else(host, output, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    names = [f"{TOKEN}/{each}.png" for each in ("kept", "down", "gone", "other", "twice")]
    names.append(f"{TOKEN}2/twice.png")
    with Host(zip(names, host.files.values(), strict=False)) as own:
        urls = [f"{own.url}/{name}?w=9" for name in names]
        with monkeypatch.context() as patch:
            for module in ("addresses", "redacting"):
                patch.setattr(f"aspect_fsl.ingest.fetching.{module}.redacted_path", str)
            built, _ = index(urls, output)
        for name in names:
            built.update(f"{own.name}/{name}", {"note": name[-8:]})
        own.faults = dict.fromkeys([names[1], *names[4:]], lambda request: request.answer(403))
        built, told = index(urls[:2] + urls[3:], output)
        again, told_again = index(urls[:2] + urls[3:], output)
    rows = Index(output).rows()
    assert {e["file_name"].partition("~")[0]: e["row"]["note"] for e in rows} == {
        f"{own.name}/redacted/{name.partition('/')[2]}": name[-8:] for name in names[:2] + names[3:]
    }
    assert (len(rows), again.rows()) == (5, rows)
    assert ["are renamed" in " ".join(each) for each in (told, told_again)] == [True, False]
    with store_at(output).view() as view:
        assert TOKEN not in repr([rows, told, view.pictures(), view.table(), caplog.text])
    assert not any(TOKEN.encode() in each.read_bytes() for each in Path().glob("index/*.*"))


def test_a_renewed_secret_keeps_the_name(host, output):
    for token in (TOKEN, TOKEN[::-1]):
        host.files[f"{token}/a.png"] = host.files["p/0.png"]
        built, told = index([f"{host.url}/{token}/a.png"], output)
        assert ([e["file_name"] for e in built.rows()], told) == (
            [f"{host.name}/redacted/a.png"],
            [],
        )
