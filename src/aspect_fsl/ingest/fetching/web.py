"""Fetching a picture over HTTP, if it has changed."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions

from aspect_fsl.ingest.fetching.addresses import name_of, variant_of
from aspect_fsl.ingest.fetching.host import Host, Passing
from aspect_fsl.ingest.fetching.source import (
    LONGEST_FETCH,
    MOST_BYTES,
    SILENCE,
    TOO_LARGE,
    Fetched,
    Unfetched,
)
from aspect_fsl.memory import Recent

THREADS = "aspect-fsl-fetch"
MOST_HOSTS, MOST_REDIRECTS = 64, 5
PASSING = (408, 425, 429, 500, 502, 503, 504)
CAUSES = {
    exceptions.NameResolutionError: "its host is unknown",
    exceptions.NewConnectionError: "its host takes no connection",
    exceptions.TimeoutError: f"its host was silent for {SILENCE} s",
    exceptions.SSLError: "TLS failed, as with a bad certificate",
    exceptions.ProxyError: "the proxy failed",
    exceptions.HTTPError: "the connection broke",
}

# urllib3 would log each URL with its query.
for _name in ("connection", "connectionpool", "poolmanager", "response", "util.retry"):
    logging.getLogger(f"urllib3.{_name}").addFilter(
        lambda record: not str(record.threadName).startswith(THREADS)
    )


class Web:
    def __init__(self, connections: int, stopped: threading.Event) -> None:
        self._connections, self._stopped, self._hosts = connections, stopped, Recent(MOST_HOSTS)
        self._agent = f"aspect-fsl/{version('aspect-fsl')}"

    def _host(self, url: str) -> tuple[Host, urllib3.PoolManager]:
        scheme, name = (parts := urlsplit(url)).scheme, parts.netloc.rpartition("@")[2].lower()

        def make() -> tuple[Host, urllib3.PoolManager]:
            if (proxy := getproxies().get(scheme)) and not proxy_bypass(name):
                pool: urllib3.PoolManager = urllib3.ProxyManager(
                    proxy,
                    proxy_headers=urllib3.make_headers(proxy_basic_auth=_user_in(proxy)),
                    maxsize=self._connections,
                )
            else:
                pool = urllib3.PoolManager(maxsize=self._connections)
            return Host(self._connections, self._stopped), pool

        return self._hosts.get((scheme, name), make)

    def __call__(self, url: str, stamp: str) -> Fetched:
        # A date says nothing of what another query gives.
        by_date = f"date {variant_of(url)} "
        known = {"If-None-Match": "etag ", "If-Modified-Since": by_date}
        asked = {key: stamp[len(each) :] for key, each in known.items() if stamp.startswith(each)}
        for _ in range(MOST_REDIRECTS + 1):
            host, pool = self._host(url)
            answer, content = host.tried(partial(self._get, pool, url, asked))
            if not (location := answer.get_redirect_location()):
                break
            with suppress(ValueError):
                if name_of(url := urljoin(url, location)):
                    continue
            raise Unfetched("it redirects to no URL of http or https")
        else:
            raise Unfetched(f"it redirects more than {MOST_REDIRECTS} times")
        if answer.status == 304 and asked:
            return Fetched(None, stamp)
        if answer.status != 200:
            raise Unfetched(_answered(answer.status), is_gone=answer.status in (404, 410))
        tag, date = answer.headers.get("ETag"), answer.headers.get("Last-Modified")
        stamp = f"etag {tag}" if tag else f"{by_date}{date}" if date else ""
        return Fetched(content, stamp if stamp.isprintable() and len(stamp) < 1000 else "")

    def _get(
        self, pool: urllib3.PoolManager, url: str, asked: dict[str, str]
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        headers = urllib3.make_headers(user_agent=self._agent, basic_auth=_user_in(url)) | asked
        deadline = time.monotonic() + LONGEST_FETCH
        try:
            answer = pool.urlopen(
                "GET",
                url,
                headers=headers,
                timeout=SILENCE,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            try:
                content = self._body(answer, deadline)
            except BaseException:
                answer.close()
                raise
            finally:
                answer.release_conn()
        except (exceptions.LocationValueError, ValueError):
            raise Unfetched("its URL cannot be read") from None
        except exceptions.HTTPError as error:
            cause = next(text for kind, text in CAUSES.items() if isinstance(error, kind))
            is_broken = isinstance(error, exceptions.ProtocolError | exceptions.DecodeError)
            raise Passing(cause, is_silent=not is_broken) from None
        if answer.status in PASSING:
            wait = None
            with suppress(exceptions.InvalidHeader):
                wait = urllib3.Retry().get_retry_after(answer)
            raise Passing(_answered(answer.status), wait or 0, is_busy=answer.status == 429)
        return answer, content

    def _body(self, answer: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
        if (answer.length_remaining or 0) > MOST_BYTES:
            raise Unfetched(TOO_LARGE)
        content = bytearray()
        while part := answer.read1(2**18):
            content += part
            if len(content) > MOST_BYTES:
                raise Unfetched(TOO_LARGE)
            if time.monotonic() > deadline or self._stopped.is_set():
                raise Unfetched(f"it took more than {LONGEST_FETCH} s")
        return bytes(content)


def _user_in(url: str) -> str | None:
    parts = urlsplit(url)
    return unquote(f"{parts.username}:{parts.password or ''}") if parts.username else None


def _answered(status: int) -> str:
    """The host's own words may repeat the URL."""
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    return f"its host answers {status}{phrase}"
