"""Fetching from hosts that are slow, busy, broken or misleading."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest
from hosts import DATE, Host
from hypothesis import given
from hypothesis import strategies as st
from toys import small_model

from aspect_fsl import InputError, build_index
from aspect_fsl.ingest.changes import checked_name
from aspect_fsl.ingest.fetching import web
from aspect_fsl.ingest.fetching.addresses import name_of
from aspect_fsl.ingest.fetching.cluster import layout, workers_device
from aspect_fsl.ingest.fetching.source import Unfetched

NAME = "p/0.png"


@pytest.fixture
def fetch(host):
    own = web.Web(4, threading.Event(), True)
    return lambda name=NAME: own(f"{host.url}/{name}", "").content


def once(*answer, **headers):
    answers = [answer]
    return lambda request: request.answer(*answers.pop(), **headers) if answers else True


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_for_all_pictures_of_the_host(host, fetch, as_date):
    host.faults[NAME] = once(
        429, Retry_After=formatdate(time.time() + 2.5, usegmt=True) if as_date else 1
    )
    with ThreadPoolExecutor() as pool:
        first = pool.submit(fetch)
        while not host.seen:
            time.sleep(0.01)
        time.sleep(0.3)
        assert (fetch("p/1.png"), first.result()) == (host.files["p/1.png"], host.files[NAME])
    assert [each.time - host.seen[0].time > 0.9 for each in host.seen] == [False, True, True]


def test_a_host_that_limits_its_rate_gets_more_tries(host, fetch):
    host.faults[NAME] = lambda request: len(host.seen) == 8 or request.answer(429, Retry_After=0)
    assert fetch() == host.files[NAME]


def test_a_host_that_asks_for_an_hour_is_left_alone(host, fetch):
    host.faults[NAME] = once(503, Retry_After=3600)
    for name in (NAME, "p/1.png"):
        with pytest.raises(Unfetched, match="asks to wait for 3,600 s"):
            fetch(name)
    assert len(host.seen) == 1


def test_what_may_pass_is_tried_again_and_nothing_else(host, fetch):
    def cut_short(request):
        del host.faults["p/1.png"]
        request.answer(200, b"half", Content_Length=100)
        request.close_connection = True

    host.faults = {NAME: once(502, Retry_After="soon"), "p/1.png": cut_short, "p/2.png": once(403)}
    host.faults["p/3.png"] = lambda request: request.answer(500)
    assert (fetch(), fetch("p/1.png")) == (host.files[NAME], host.files["p/1.png"])
    for name, cause in ("p/2.png", "403 Forbidden"), ("p/3.png", "500"):
        with pytest.raises(Unfetched, match=cause):
            fetch(name)
    assert [each.status for each in host.seen] == [502, 200, 200, 200, 403, *[500] * 4]


def test_a_silent_host_times_out_and_is_then_not_waited_for(host, fetch, monkeypatch):
    monkeypatch.setattr(web, "SILENCE", 0.02)
    monkeypatch.setattr("aspect_fsl.ingest.fetching.host.MOST_FAILURES", 2)
    asked, over = [], threading.Event()
    host.faults["*"] = lambda request: asked.append(request.path) or over.wait(10)
    for name in host.files:
        with pytest.raises(Unfetched, match="silent"):
            fetch(name)
    over.set()
    assert set(asked) == {"/p/0.png", "/p/1.png"}


def test_an_answer_is_limited_in_size_and_time(host, fetch, monkeypatch):
    def endless(request, part):
        request.answer(200, Content_Length=None)
        while True:
            request.wfile.write(part)
            time.sleep(0.001)

    monkeypatch.setattr(web, "MOST_BYTES", 10**5)
    host.faults = {
        "declared": once(200, Content_Length=10**10),
        "endless": lambda request: endless(request, bytes(10**4)),
        "packed": once(200, gzip.compress(bytes(10**7)), Content_Encoding="gzip"),
    }
    for name in host.faults:
        with pytest.raises(Unfetched, match="over the limit"):
            fetch(name)
    monkeypatch.setattr(web, "LONGEST_FETCH", 0.1)
    host.faults["drips"] = lambda request: endless(request, b"1")
    with pytest.raises(Unfetched, match="took more than"):
        fetch("drips")
    monkeypatch.setattr(web, "LONGEST_FETCH", 60)
    assert fetch() == host.files[NAME]


def test_a_redirect_is_followed_to_http_alone_and_without_the_password(host, fetch):
    Path("own.png").write_bytes(host.files[NAME])
    with Host(host.files) as other:
        host.faults["away"] = once(302, Location=f"{other.url}/{NAME}")
        found = web.Web(1, threading.Event(), True)(f"http://ann:secret@{host.name}/away", "")
    assert (found.content, "Authorization" in other.seen[0].headers) == (host.files[NAME], False)
    host.faults["file"] = once(302, Location=Path("own.png").absolute().as_uri())
    host.faults["loop"] = lambda request: request.answer(301, Location="/loop")
    for name, cause in ("file", "no URL of http"), ("loop", "more than 5 times"):
        with pytest.raises(Unfetched, match=cause):
            fetch(name)


@pytest.mark.parametrize("validator", ["ETag", "Last_Modified"])
def test_a_validator_goes_only_to_the_target_that_gave_it(host, validator):
    def picture(request):
        if request.headers["If-None-Match"] or request.headers["If-Modified-Since"]:
            return request.answer(304)
        return request.answer(200, request.path.encode(), **{validator: DATE})

    host.faults["*"], own = picture, web.Web(1, threading.Event(), True)

    def through(target, stamp):
        host.faults["latest"] = lambda request: request.answer(302, Location=target)
        return own(f"{host.url}/latest", stamp)

    stamp = through("/a.png?id=1&Signature=a", "").stamp
    assert through("/a.png?id=1&Signature=b", stamp) == (None, stamp)
    for target in ("/b.png?id=1", "/a.png?id=2"):
        assert through(target, stamp).content == target.encode()
    assert through("/b.png", f"etag {DATE}").content == b"/b.png"
    del host.faults["latest"]
    assert own(f"{host.url}/latest", stamp).content == b"/latest"


@pytest.mark.parametrize(
    ("location", "asked"),
    [
        ("/Å é/猫à".encode(), "/%C3%85%20%C3%A9/%E7%8C%AB%C3%A0"),
        ("/%C3%A9é?é".encode(), "/%C3%A9%C3%A9?%C3%A9"),
        (b"/caf\xe9.png", "/caf%E9.png"),
    ],
)
def test_a_location_goes_back_as_the_bytes_that_came(host, fetch, location, asked):
    host.faults = {NAME: once(302, Location=location.decode("latin-1")), "*": once(200, b"there")}
    assert (fetch(), host.seen[1].path) == (b"there", asked)


@pytest.mark.parametrize("status", [203, 520, 521, 522, 523, 524, 530])
def test_the_statuses_of_a_cdn_give_the_picture(host, fetch, status):
    host.faults[NAME] = once(status, host.files[NAME] if status == 203 else b"")
    assert fetch() == host.files[NAME]


@pytest.mark.parametrize("given", ["socks5://ann:SECRET@127.0.0.1:1", "ann:SECRET@127.0.0.1:port"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_repeated(fetch, monkeypatch, given):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", given)
    with pytest.raises(InputError, match="http_proxy names no proxy") as refused:
        fetch()
    assert "SECRET" not in str(refused.value)


@pytest.mark.parametrize("form", ["http://{}", "{}", "ann:pw@{}/"])
def test_the_proxy_of_the_environment_is_used(host, monkeypatch, form):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with Host() as proxy:
        monkeypatch.setenv("http_proxy", form.format(proxy.name))
        proxy.faults["*"] = once(200, b"through")
        found = web.Web(1, threading.Event(), True)(f"http://bob:SECRET@{host.name}/{NAME}", "")
    assert (found.content, "Proxy-Authorization" in proxy.seen[0].headers) == (
        b"through",
        "@" in form,
    )
    assert (proxy.seen[0].path, host.seen) == (f"{host.url}/{NAME}", [])


def test_fetching_goes_on_beside_encoding_within_the_limit_of_connections(host, monkeypatch):
    monkeypatch.setattr("aspect_fsl.ingest.fetching.worker.MOST_ENCODED", 1)
    host.delay, model, overlaps = 0.05, small_model(), []

    def until_all_are_sent(_, inputs):
        end = time.monotonic() + 5
        while host.seen and len(host.seen) < 12 and time.monotonic() < end:
            overlaps.append(len(host.seen))
            time.sleep(0.01)

    model.backbone.register_forward_pre_hook(until_all_are_sent)
    Path("feed.csv").write_text("\n".join(["url", *(f"{host.url}/{name}" for name in host.files)]))
    assert (
        len(build_index("feed.csv", "index", model=model, connections=2, private_hosts=True)) == 12
    )
    assert (host.most_open, len(set(overlaps)) > 1) == (2, True)


@given(
    st.lists(
        st.sampled_from(
            ["/", "..", ".", "%2e", "%2F", "%00", "\\", "%0A", "é", "a" * 600, "?", "#"]
        )
    )
)
def test_any_url_gets_a_name_that_the_service_takes(parts):
    name = name_of("HTTPS://ann:pw@Shop.example:8443/" + "".join(parts))
    assert checked_name(name).startswith("shop.example:8443/")


@pytest.mark.parametrize(
    ("nodes", "gpus", "expected"),
    [
        ([{"CPU": 1}, {"CPU": 1}], True, (2, 1, 0)),
        ([{}, {"CPU": 64}, {"CPU": 16}], True, (10, 8, 0)),
        ([{"CPU": 12}], True, (2, 6, 0)),
        ([{"CPU": 4}, {"CPU": 16, "GPU": 4}, {"CPU": 64, "GPU": 1}], True, (5, 4, 1)),
        ([{"CPU": 8, "GPU": 1}], False, (1, 8, 0)),
    ],
)
def test_a_cluster_gets_one_worker_for_each_gpu_or_few_cores(nodes, gpus, expected):
    assert layout(nodes, gpus) == expected


@pytest.mark.parametrize("usable", ["cuda", "mps", None])
def test_a_worker_takes_the_gpu_that_its_torch_can_use(monkeypatch, usable):
    monkeypatch.setattr(
        "torch.accelerator.current_accelerator", lambda **_: usable and SimpleNamespace(type=usable)
    )
    ray = SimpleNamespace(
        remote=lambda **_: lambda task: SimpleNamespace(remote=task), get=lambda result: result
    )
    assert workers_device(ray, [{"CPU": 8, "GPU": 1}]) == (usable or "cpu")
    assert workers_device(ray, [{"CPU": 8}]) == "cpu"
