"""The way to a feed's host: through which proxy, with which certificates, and to which addresses."""

import os
import re
import socket
import ssl
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import Url, create_urllib3_context, parse_url
from urllib3.util.connection import allowed_gai_family

from aspect_fsl.ingest.fetching.source import Unfetched
from aspect_fsl.model.errors import InputError

IF_TRUSTED = "if you trust the feed, pass --private-hosts"
PRIVATE = f"it leads to a private address; {IF_TRUSTED}"
GLOBAL_UNICAST, NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")
# Some releases of Python call these global. The last is Azure's address for a machine's own host.
NOT_GLOBAL = [
    ip_network(e) for e in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16")
]
# It has a top-level domain, and none of those that private networks use.
PUBLIC_NAME = re.compile(
    r"([\w-]+\.)+(?!(internal|intranet|private|local|localhost|localdomain|lan|home|corp|svc|arpa)\.?$)"
    r"[a-z][a-z0-9-]+\.?"
)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address not in GLOBAL_UNICAST:
            return False
    return address.is_global and not (address.is_multicast or any(address in e for e in NOT_GLOBAL))


def _public_addresses(host: str, port: int | None) -> list[Any]:
    found = socket.getaddrinfo(host.strip("[]"), port, allowed_gai_family(), socket.SOCK_STREAM)
    if not all(is_public(ip_address(each[-1][0])) for each in found):
        raise Unfetched(PRIVATE)
    return found


class PublicConnection(HTTPConnection):
    """It connects to the addresses that it has checked, since a second lookup could give others."""

    def _new_conn(self) -> socket.socket:
        try:
            addresses = _public_addresses(self._dns_host, self.port)
        except socket.gaierror as error:
            raise exceptions.NameResolutionError(self.host, self, error) from None
        fault: Exception = exceptions.NewConnectionError(self, "refused")
        for family, kind, protocol, _, address in addresses:
            opened = None
            try:
                opened = socket.socket(family, kind, protocol)
                opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                opened.settimeout(urllib3.Timeout.resolve_default_timeout(self.timeout))
                opened.connect(address)
                return opened
            except OSError as error:
                if opened:
                    opened.close()
                if isinstance(error, TimeoutError):
                    fault = exceptions.ConnectTimeoutError(self)
        raise fault


class PublicTLSConnection(PublicConnection, HTTPSConnection):
    pass


class PublicPool(urllib3.HTTPConnectionPool):
    ConnectionCls = PublicConnection


class PublicTLSPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = PublicTLSConnection


def pool_for(url: Url, connections: int, private_hosts: bool) -> urllib3.PoolManager:
    """For the URL's scheme, host and port."""
    named = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    options: dict[str, Any] = {"maxsize": connections, "ssl_context": _tls_context(named)}
    if proxy := _proxy_for(url):
        if not private_hosts:
            _check_for_proxy(url)
        return urllib3.ProxyManager(
            proxy._replace(auth=None).url,
            proxy_headers=urllib3.make_headers(proxy_basic_auth=user_in(proxy)),
            proxy_ssl_context=options["ssl_context"],
            **options,
        )
    pool = urllib3.PoolManager(**options)
    if not private_hosts:
        pool.pool_classes_by_scheme = {"http": PublicPool, "https": PublicTLSPool}
    return pool


@cache
def _tls_context(named: tuple[str | None, ...]) -> ssl.SSLContext:
    """OpenSSL's own certificates may be none, as with python.org's Python on a Mac."""
    (context := create_urllib3_context()).load_default_certs()
    if not any(named):
        context.load_verify_locations(certifi.where())
    return context


def _proxy_for(url: Url) -> Url | None:
    if not (given := getproxies().get(str(url.scheme))) or proxy_bypass(str(url.netloc)):
        return None
    with suppress(ValueError):
        proxy = parse_url(given.strip() if "://" in given else f"http://{given.strip()}")
        if proxy.scheme in ("http", "https") and proxy.host and proxy.request_uri == "/":
            return proxy
    # It is not repeated, since it may hold a password.
    raise InputError(
        f"{url.scheme}_proxy names no proxy of http or https; set it to http://host:port."
    )


def _check_for_proxy(url: Url) -> None:
    """The proxy connects in our place. In some networks it alone can look up public names."""
    try:
        _public_addresses(str(url.host), url.port)
    except socket.gaierror:
        if not PUBLIC_NAME.fullmatch(str(url.host)):
            raise Unfetched(PRIVATE) from None


def user_in(url: Url) -> str | None:
    user, _, password = (url.auth or "").partition(":")
    return unquote(f"{user}:{password}", "latin-1") if user else None
