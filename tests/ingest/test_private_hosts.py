"""Where a feed may lead. Names are looked up in a table, and every connection ends on loopback."""

import socket
import ssl
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import datasets
import pytest
from hosts import Host
from toys import small_model

from aspect_fsl import Index, InputError, build_index, fit
from aspect_fsl.ingest.fetching import connections
from aspect_fsl.ingest.fetching.source import Unfetched
from aspect_fsl.ingest.fetching.web import Web

MODEL, NAME, PUBLIC = small_model(), "p/0.png", "93.184.216.34"
PRIVATE = [
    *("127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "0.0.0.0", "0", "10.1.2.3"),
    *("172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "192.0.0.100", "224.0.0.1"),
    *("[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[fec0::1]", "[ff0e::1]", "[::ffff:127.0.0.1]"),
    *("[::ffff:a01:203]", "[::10.1.2.3]", "[64:ff9b::10.1.2.3]", "[2002:a01:203::1]"),
    *("inside.example", "both.example", "shop.example@10.1.2.3"),
]


@pytest.fixture(autouse=True)
def network(monkeypatch):
    """`reached` are the addresses that were asked for."""
    names = {"shop.example": [PUBLIC], "inside.example": ["10.1.2.3"]}
    own = SimpleNamespace(names=names | {"both.example": [PUBLIC, "10.1.2.3"]}, reached=[])
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    def resolved(host, port, *_, **__):
        numeric = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [e for each in own.names.get(host, [host]) for e in resolve(each, port, **numeric)]

    def connected(opened, address):
        own.reached.append(address[0])
        if opened.family != socket.AF_INET or address[1] < 1024:
            raise ConnectionRefusedError
        connect(opened, ("127.0.0.1", address[1]))

    monkeypatch.setattr(socket, "getaddrinfo", resolved)
    monkeypatch.setattr(socket.socket, "connect", connected)
    monkeypatch.setattr(connections, "getproxies", dict)
    monkeypatch.setattr(connections, "proxy_bypass", lambda _: False)
    return own


def fetch(url, private_hosts=False):
    return Web(1, threading.Event(), private_hosts)(url, "").content


def at(name, host, scheme="http"):
    return f"{scheme}://{name}:{host.server_port}"


def test_no_spelling_of_a_private_address_is_reached_directly_or_by_a_redirect(host, network):
    for name in PRIVATE:
        target = f"{at(name, host)}/{NAME}"
        host.faults["away"] = lambda request, to=target: request.answer(302, Location=to)
        for url in (target, target.replace("http", "https"), f"{at('shop.example', host)}/away"):
            with pytest.raises(Unfetched, match=r"private address.*--private-hosts"):
                fetch(url)
    assert (set(network.reached), host.sent()) == ({PUBLIC}, [])


@pytest.mark.parametrize(
    "address", [PUBLIC, "2606:2800::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"]
)
def test_a_public_address_is_reached(host, network, address):
    network.names["cdn.example"] = [address, PUBLIC]
    assert fetch(f"{at('cdn.example', host)}/{NAME}") == host.files[NAME]


def test_a_name_that_changes_its_address_is_checked_for_each_connection(host, network):
    answers = iter([[PUBLIC], ["10.1.2.3"]])
    network.names = SimpleNamespace(get=lambda *_: next(answers))
    host.faults["away"] = lambda request: request.answer(302, Location=NAME, Connection="close")
    with pytest.raises(Unfetched, match="private address"):
        fetch(f"{at('shop.example', host)}/away")
    assert network.reached == [PUBLIC]


def test_a_proxy_may_be_private_and_is_asked_for_no_private_host(host, monkeypatch):
    monkeypatch.setattr(
        connections, "getproxies", lambda: dict.fromkeys(["http", "https"], host.name)
    )
    host.faults["*"] = lambda request: request.answer(200, b"through")
    for name in (*PRIVATE, "intranet", "wiki.internal", "127.0.0.%31"):
        for scheme in ("http", "https"):
            with pytest.raises(Unfetched, match="--private-hosts"):
                fetch(f"{scheme}://{name}/a.png")
    assert host.seen == []
    assert fetch("http://shop.example/a.png") == fetch("http://only-the-proxy-knows.example/a.png")
    assert fetch("http://inside.example/a.png", private_hosts=True) == b"through"


@pytest.fixture
def secure(host, program, monkeypatch):
    """shop.example over TLS, with a certificate that only `cert.pem` vouches for."""
    words = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    )
    named = "-subj /CN=shop.example -addext subjectAltName=DNS:shop.example"
    subprocess.run(
        [program("openssl"), *f"{words} {named}".split()], check=True, capture_output=True
    )
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert.pem", "key.pem")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("cert.pem").absolute()))
    with Host(host.files, tls=context) as server:
        yield server
    connections._tls_context.cache_clear()


def test_a_redirect_from_https_to_http_is_refused(host, secure):
    plain = f"{at('shop.example', host)}/{NAME}"
    secure.faults["away"] = lambda request: request.answer(302, Location=plain)
    with pytest.raises(Unfetched, match=r"from https to http.*--private-hosts"):
        fetch(url := f"{at('shop.example', secure, 'https')}/away")
    assert host.seen == []
    assert fetch(url, private_hosts=True) == host.files[NAME]


def test_certifi_vouches_where_openssl_knows_no_authority(secure, network, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(Unfetched, match="TLS failed"):
        fetch(url := f"{at('shop.example', secure, 'https')}/{NAME}")
    connections._tls_context.cache_clear()
    monkeypatch.setattr("certifi.where", lambda: "cert.pem")
    assert fetch(url) == secure.files[NAME]
    with pytest.raises(Unfetched, match="TLS failed"):
        fetch(url.replace("shop.example", PUBLIC))


@pytest.mark.filterwarnings("ignore:.*Cannot fetch")
def test_an_index_keeps_the_pictures_that_are_now_refused(host, command, refusal):
    urls = [
        f"{at(e, host)}/p/{n}.png" for n, e in enumerate(["shop.example", "inside.example"] * 2)
    ]
    Path("feed.csv").write_text("\n".join(["url", *urls, ""]))
    MODEL.save_pretrained("model")
    words = "index", "feed.csv", "--output", "index", "--model", "model"
    assert "pass --private-hosts" in refusal(*words)
    assert "holds 4 images" in command(*words, "--private-hosts")
    before = Index("index").rows()
    with pytest.warns(UserWarning, match="Skipped.*--private-hosts"):
        assert build_index("feed.csv", "index", skip_unreadable=True).rows() == before
    anew = {"model": small_model(image_size=40), "overwrite": True, "skip_unreadable": True}
    with pytest.raises(InputError, match=r"--private-hosts.*is as it was"):
        build_index("feed.csv", "index", **anew)
    assert Index("index").rows() == before


@pytest.mark.filterwarnings("ignore")
def test_no_url_in_a_dataset_is_fetched_or_repeated(host, network):
    urls = [f"{host.url}/{name}?token=SECRET" for name in host.files]
    rows = datasets.Dataset.from_dict({"image": urls, "label": ["a", "b"] * 6})
    rows = rows.cast_column("image", datasets.Image())
    for use in (
        lambda: build_index(rows, "index", model=MODEL),
        lambda: MODEL.embed_pictures(rows["image"]),
        lambda: fit(rows, model=MODEL),
    ):
        with pytest.raises(InputError) as refused:
            use()
        assert "SECRET" not in str(refused.value)
    assert network.reached == []
