"""The access log and the Prometheus metrics of a service."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import prometheus_client as prometheus
from fastapi import FastAPI, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aspect_fsl.model.errors import InputError
from aspect_fsl.web.lanes import Lane

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
LONGEST_PATH = 1000


class Metrics:
    def __init__(self) -> None:
        self.registry = own = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=own)
        self.requests = prometheus.Counter(
            "aspect_fsl_requests", "Answered.", ["method", "route", "status"], registry=own
        )
        self.seconds = prometheus.Histogram(
            "aspect_fsl_request_seconds",
            "From a request's arrival to the end of its answer.",
            ["method", "route"],
            buckets=SECONDS,
            registry=own,
        )
        self.under_way = prometheus.Gauge(
            "aspect_fsl_requests_under_way", "Those that wait too.", registry=own
        )
        self.pictures = prometheus.Gauge(
            "aspect_fsl_pictures", "NaN if the store cannot be read.", registry=own
        )


class Watch:
    """Around the guard, so that it sees refusals too. It keeps no query, header or body."""

    def __init__(self, app: ASGIApp, metrics: Metrics, logs: bool) -> None:
        self.app, self.metrics, self.logs = app, metrics, logs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            with self.metrics.under_way.track_inprogress():
                await self.app(scope, receive, noted)
        finally:
            self._record(scope, status, time.perf_counter() - start)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # No client can add to the labels' values.
        method = scope["method"] if scope["method"] in METHODS else "other"
        route = getattr(scope.get("route"), "path_format", "other")
        self.metrics.requests.labels(method, route, status).inc()
        self.metrics.seconds.labels(method, route).observe(seconds)
        if self.logs:
            line = {
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "client": (scope.get("client") or [None])[0],
                "method": scope["method"],
                "path": scope["path"][:LONGEST_PATH],
                "status": status,
                "ms": round(1000 * seconds, 1),
            }
            # A full disk under the log fails no request.
            with suppress(OSError):
                print(json.dumps(line), file=sys.stderr, flush=True)


def add_watch(app: FastAPI, count: Callable[[], int], lane: Lane, logs: bool) -> None:
    app.add_middleware(Watch, metrics=(metrics := Metrics()), logs=logs)

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def scraped() -> Response:
        """For Prometheus."""
        try:
            metrics.pictures.set(await lane(count))
        except (InputError, OSError):
            metrics.pictures.set(float("nan"))
        content = prometheus.generate_latest(metrics.registry)
        return Response(content, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
