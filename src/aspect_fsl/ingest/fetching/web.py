"""Fetching over HTTP, as a host would wish it."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions

from aspect_fsl.ingest.fetching.addresses import name_of, variant_of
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
# In seconds, before each further try.
PAUSES = (0.5, 1, 2)
# In seconds. A host that asks for more is not waited for.
LONGEST_WAIT = 300
# After so many pictures in a row have failed, each gets one try. A silent host is then left for a while.
MOST_FAILURES, REST = 16, 60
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


class Passing(Unfetched):
    """Another try may work."""


class Silent(Passing):
    pass


@dataclass
class Host:
    """
    Attributes:
        waits_until: What its `Retry-After` has asked for, which holds for all its pictures.
        left_until: Till then its pictures fail at once, for that `cause`.
    """

    pool: urllib3.PoolManager
    slots: threading.Semaphore
    failures: int = 0
    waits_until: float = 0
    left_until: float = 0
    cause: str = ""

    def leave(self, seconds: float, cause: str) -> None:
        self.cause, self.left_until = cause, time.monotonic() + seconds


class Web:
    def __init__(self, connections: int, stopped: threading.Event) -> None:
        self._connections, self._stopped, self._hosts = connections, stopped, Recent(MOST_HOSTS)
        self._agent = f"aspect-fsl/{version('aspect-fsl')}"

    def _host(self, url: str) -> Host:
        scheme, name = (parts := urlsplit(url)).scheme, parts.netloc.rpartition("@")[2].lower()

        def make() -> Host:
            if (proxy := getproxies().get(scheme)) and not proxy_bypass(name):
                pool: urllib3.PoolManager = urllib3.ProxyManager(
                    proxy,
                    proxy_headers=urllib3.make_headers(proxy_basic_auth=_user_in(proxy)),
                    maxsize=self._connections,
                )
            else:
                pool = urllib3.PoolManager(maxsize=self._connections)
            return Host(pool, threading.Semaphore(self._connections))

        return self._hosts.get((scheme, name), make)

    def __call__(self, url: str, stamp: str) -> Fetched:
        # A date says nothing of what another query gives.
        by_date = f"date {variant_of(url)} "
        known = {"If-None-Match": "etag ", "If-Modified-Since": by_date}
        asked = {key: stamp[len(each) :] for key, each in known.items() if stamp.startswith(each)}
        for _ in range(MOST_REDIRECTS + 1):
            answer, content = self._tried(url, asked)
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

    def _tried(self, url: str, asked: dict[str, str]) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        host, pauses = self._host(url), list(PAUSES)
        while True:
            try:
                with host.slots:
                    while (left := host.waits_until - time.monotonic()) > 0 and self._wait(left):
                        pass
                    if host.left_until > time.monotonic():
                        raise Unfetched(host.cause)
                    found = self._get(host, url, asked)
                host.failures = 0
                return found
            except Passing as fault:
                is_down = host.failures >= MOST_FAILURES and host.waits_until < time.monotonic()
                if is_down or not pauses:
                    host.failures += 1
                    if host.failures >= MOST_FAILURES and isinstance(fault, Silent):
                        host.leave(REST, str(fault))
                    elif host.failures >= MOST_FAILURES and host.waits_until > time.monotonic():
                        host.leave(max(REST, host.waits_until - time.monotonic()), str(fault))
                    raise
                self._wait(pauses.pop(0))

    def _wait(self, seconds: float) -> bool:
        if self._stopped.wait(seconds):
            raise Unfetched("the run was stopped")
        return True

    def _get(
        self, host: Host, url: str, asked: dict[str, str]
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        headers = urllib3.make_headers(user_agent=self._agent, basic_auth=_user_in(url)) | asked
        deadline = time.monotonic() + LONGEST_FETCH
        try:
            answer = host.pool.urlopen(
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
            raise (Passing if is_broken else Silent)(cause) from None
        if answer.status in PASSING:
            with suppress(exceptions.InvalidHeader):
                if (wait := urllib3.Retry().get_retry_after(answer) or 0) > LONGEST_WAIT:
                    host.leave(wait, f"its host asks to wait for {wait:,.0f} s")
                else:
                    host.waits_until = max(host.waits_until, time.monotonic() + wait)
            raise Passing(_answered(answer.status))
        return answer, content

    def _body(self, answer: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
        if (answer.length_remaining or 0) > MOST_BYTES:
            raise Unfetched(TOO_LARGE)
        content = bytearray()
        while self._wait(0) and (part := answer.read1(2**18)):
            content += part
            if len(content) > MOST_BYTES:
                raise Unfetched(TOO_LARGE)
            if time.monotonic() > deadline:
                raise Unfetched(f"it took more than {LONGEST_FETCH} s")
        return bytes(content)


def _user_in(url: str) -> str | None:
    parts = urlsplit(url)
    return unquote(f"{parts.username}:{parts.password or ''}") if parts.username else None


def _answered(status: int) -> str:
    """The host's own words may repeat the URL."""
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    return f"its host answers {status}{phrase}"
