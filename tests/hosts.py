"""A host of pictures on the loopback address, which can misbehave."""

import hashlib
import threading
import time
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


class Seen(NamedTuple):
    path: str
    status: int | None
    time: float
    headers: Message


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self, status, content=b"", **headers):
        self.server.seen.append(Seen(self.path, status, time.monotonic(), self.headers))
        self.send_response(status)
        for name, value in ({"Content_Length": len(content)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        # As a proxy, it knows its files by host and path.
        host, path = self.server, unquote(self.path.removeprefix("http:/")[1:])
        with host.lock:
            host.open += 1
            host.most_open = max(host.most_open, host.open)
        time.sleep(host.delay)
        with host.lock:
            host.open -= 1
        name = path if path in host.files else path.partition("?")[0]
        if (fault := host.faults.get(name) or host.faults.get("*")) and not fault(self):
            return None
        if name not in host.files:
            return self.answer(404)
        tag = f'"{hashlib.md5(host.files[name]).hexdigest()}"' if host.sends == "etag" else None
        date = host.dates.get(name, DATE) if host.sends == "date" else None
        known = self.headers["If-None-Match"] or self.headers["If-Modified-Since"]
        if known and known in (tag, date):
            return self.answer(304)
        return self.answer(200, host.files[name], ETag=tag, Last_Modified=date)


class Host(ThreadingHTTPServer):
    """
    Attributes:
        faults: By name or for `*`, what answers in place of the file, unless it returns True.
    """

    request_queue_size = 256

    def __init__(self, files=(), delay=0, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.files, self.delay, self.sends = dict(files), delay, "etag"
        self.faults, self.dates, self.seen = {}, {}, []
        self.lock, self.open, self.most_open = threading.Lock(), 0, 0
        self.name = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.name}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def sent(self):
        """The names whose content went out since the last call."""
        seen, self.seen = self.seen, []
        return sorted(
            unquote(each.path[1:]).partition("?")[0] for each in seen if each.status == 200
        )
