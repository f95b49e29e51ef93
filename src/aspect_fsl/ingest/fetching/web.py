"""Fetching a picture over HTTP, if it has changed."""

import logging
import string
import threading
import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import quote, urljoin, urlsplit

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, parse_url

from aspect_fsl.ingest.fetching.addresses import name_of, resource_of, variant_of
from aspect_fsl.ingest.fetching.connections import IF_TRUSTED, pool_for, user_in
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
from aspect_fsl.model.errors import InputError

THREADS = "aspect-fsl-fetch"
MOST_HOSTS, MOST_REDIRECTS = 64, 5
# A CDN has its own statuses for a failing origin, such as 522.
PASSING = {408, 425, 429, *range(500, 600)} - {501, 505}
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
    def __init__(
        self, connections: int, stopped: threading.Event, private_hosts: bool = False
    ) -> None:
        self._connections, self._stopped, self._hosts = connections, stopped, Recent(MOST_HOSTS)
        self._private_hosts, self._agent = private_hosts, f"aspect-fsl/{version('aspect-fsl')}"

    def _host(self, url: Url) -> tuple[Host, urllib3.PoolManager]:
        def make() -> tuple[Host, urllib3.PoolManager]:
            pool = pool_for(url, self._connections, self._private_hosts)
            return Host(self._connections, self._stopped), pool

        return self._hosts.get((url.scheme, url.netloc), make)

    def __call__(self, url: str, stamp: str) -> Fetched:
        for hop in range(MOST_REDIRECTS + 1):
            # A validator says nothing of another resource. One that names none is the feed's own URL's.
            resource = f"at {resource_of(url)} "
            own = stamp.removeprefix(resource) if hop == 0 or stamp.startswith(resource) else ""
            known = {"If-None-Match": "etag ", "If-Modified-Since": f"date {variant_of(url)} "}
            asked = {key: own[len(each) :] for key, each in known.items() if own.startswith(each)}
            try:
                host, pool = self._host(parts := parse_url(url))
                answer, content = host.tried(partial(self._get, pool, parts, asked))
            except InputError:
                raise
            except ValueError:
                raise Unfetched("its URL cannot be read") from None
            if not (location := answer.get_redirect_location()):
                break
            url = self._redirected(url, location)
        else:
            raise Unfetched(f"it redirects more than {MOST_REDIRECTS} times")
        if answer.status == 304 and asked:
            return Fetched(None, stamp)
        if answer.status not in (200, 203):
            raise Unfetched(_answered(answer.status), is_gone=answer.status in (404, 410))
        given = zip(known.values(), map(answer.headers.get, ("ETag", "Last-Modified")), strict=True)
        stamp = next((resource + kind + validator for kind, validator in given if validator), "")
        return Fetched(content, stamp if stamp.isprintable() and len(stamp) < 1000 else "")

    def _redirected(self, url: str, location: str) -> str:
        # A header's bytes come as Latin-1. They go back as they came.
        sent = location.encode("latin-1")
        try:
            location = sent.decode()
        except UnicodeError:
            location = quote(sent, safe=string.punctuation)
        with suppress(ValueError):
            if name_of(target := urljoin(url, location)):
                schemes = urlsplit(url).scheme, urlsplit(target).scheme
                if schemes == ("https", "http") and not self._private_hosts:
                    raise Unfetched(f"it redirects from https to http; {IF_TRUSTED}")
                return target
        raise Unfetched("it redirects to no URL of http or https")

    def _get(
        self, pool: urllib3.PoolManager, url: Url, asked: dict[str, str]
    ) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        headers = urllib3.make_headers(user_agent=self._agent, basic_auth=user_in(url)) | asked
        deadline = time.monotonic() + LONGEST_FETCH
        try:
            answer = pool.urlopen(
                "GET",
                # A proxy would log the password.
                url._replace(auth=None, fragment=None).url,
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
        except exceptions.LocationValueError:
            raise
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


def _answered(status: int) -> str:
    """The host's own words may repeat the URL."""
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    return f"its host answers {status}{phrase}"
