"""Cheap work passes costly work, and that of a client who has gone is dropped."""

import asyncio
import gc
import http.client
import json
import threading
import weakref
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import httpx
import pytest
from clients import QUERY, WRITE
from explorers import running
from fastapi import HTTPException
from servers import wait_until
from starlette.requests import ClientDisconnect

from aspect_fsl import Index
from aspect_fsl.memory import Memory
from aspect_fsl.model.interrupts import Interrupted, interruption_point, on_interruption_point
from aspect_fsl.search import index as index_module
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web import lanes
from aspect_fsl.web.lanes import Lane
from aspect_fsl.web.opening import Opening

PATIENCE = 60


class Endless:
    """Work in steps, until it is released."""

    def __init__(self):
        self.release, self.begun, self.ended = threading.Event(), [], []

    def __call__(self, name=None):
        self.begun.append(name)
        try:
            while not self.release.wait(0.002):
                interruption_point()
            return name
        finally:
            self.ended.append(name)


@pytest.fixture
def endless():
    yield (work := Endless())
    work.release.set()


@pytest.fixture
def costs(monkeypatch):
    """In place of the clock: the seconds that each of these works has used as soon as it has begun."""
    known = {}

    def costing(seconds, work):
        def run():
            known[run] = seconds
            return work()

        return run

    monkeypatch.setattr(lanes._Job, "cost", lambda job: known.get(job.work, 0))
    return costing


def asking(lane, work, gone=None):
    async def receive():
        await (gone or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    lanes.client.set(receive)
    return asyncio.create_task(lane(work))


def until(condition):
    return asyncio.to_thread(wait_until, condition, PATIENCE)


def play(scene):
    asyncio.run(asyncio.wait_for(scene(), PATIENCE))


@pytest.mark.parametrize("slots", [(1, 1, 1), (4, 2, 1)])
def test_cheap_and_middling_work_passes_a_full_queue_of_costly_work(endless, costs, slots):
    async def scene():
        lane = Lane(*slots, most=20)
        costly = [asking(lane, costs(9, partial(endless, each))) for each in range(19)]
        await until(lambda: len(endless.ended) == 18)
        assert await asking(lane, costs(1, lambda: interruption_point() or "upload")) == "upload"
        costly.append(asking(lane, costs(9, partial(endless, 19))))
        await until(lambda: len(lane._queues[2]) == 19)
        with pytest.raises(HTTPException, match="503"):
            await asking(lane, costs(9, endless))
        assert await asking(lane, lambda: "cheap") == "cheap"
        assert len(endless.begun) - len(endless.ended) == 1
        endless.release.set()
        assert await asyncio.gather(*costly) == list(range(20))

    play(scene)


def test_the_newest_is_next_when_work_has_proved_costly_and_else_the_oldest(endless, costs):
    async def scene():
        lane, order, go = Lane(1, 1), [], threading.Event()
        first = asking(lane, costs(9, lambda: go.wait(PATIENCE) and endless()))
        others = [asking(lane, partial(order.append, each)) for each in "abc"]
        await until(lambda: len(lane._queues[0]) == 3)
        go.set()
        await asyncio.gather(*others)
        assert order == ["c", "a", "b"]
        endless.release.set()
        await first

    play(scene)


def test_work_passes_a_step_that_cannot_be_interrupted(endless):
    async def scene():
        lane = Lane(1, 1, spare=1)
        stuck = asking(lane, endless.release.wait)
        assert await asking(lane, lambda: "cheap") == "cheap"
        endless.release.set()
        await stuck

    play(scene)


def test_those_who_wait_for_shared_work_block_nobody_and_it_is_made_once(endless, costs):
    async def scene():
        lane, shared = Lane(1, 1), partial(Memory().get, "codes", None, partial(endless, "made"))
        waiting = [asking(lane, costs(9, shared))]
        await until(lambda: endless.begun)
        waiting += [asking(lane, costs(9, shared)) for _ in range(20)]
        await until(lambda: len(lane._queues[1]) == 20)
        assert await asking(lane, lambda: "cheap") == "cheap"
        endless.release.set()
        assert await asyncio.gather(*waiting) == ["made"] * 21
        assert endless.begun == ["made"]

    play(scene)


def test_queued_work_is_dropped_and_running_work_stopped_when_the_client_goes(endless):
    async def scene():
        lane, leaving = Lane(1, most=2), {"queued": asyncio.Event(), "running": asyncio.Event()}
        asked = {e: asking(lane, partial(endless, e), leaving[e]) for e in ("running", "queued")}
        await until(lambda: endless.begun)
        for name, gone in leaving.items():
            gone.set()
            with pytest.raises(ClientDisconnect):
                await asked[name]
        assert await asking(lane, lambda: "next") == "next"
        assert endless.begun == endless.ended == ["running"]

    play(scene)


def test_work_that_fails_leaves_nothing_for_the_garbage_collector():
    async def scene():
        lane, held = Lane(1), []

        def fail():
            held.append(weakref.ref(body := Endless()))
            raise ValueError(len(body.begun))

        lanes.client.set(asyncio.Event().wait)
        try:
            await lane(fail)
        except ValueError:
            await asyncio.sleep(0)
        await until(lambda: held[0]() is None)

    gc.disable()
    try:
        play(scene)
    finally:
        gc.enable()


def sent(address, method, path, body):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request(method, path, body and json.dumps(body), WRITE)
    return closing(connection)


@pytest.mark.parametrize(
    ("method", "path", "body", "work"),
    [
        ("POST", "/search", {"query": QUERY}, "aspect_fsl.search.served.ServedIndex.search"),
        ("GET", "/rows", None, "aspect_fsl.search.served.page"),
        ("GET", "/duplicates", None, "aspect_fsl.search.served.ServedIndex.duplicates"),
        ("POST", "/explorer/sorted", {"by": "colour"}, "aspect_fsl.web.explorer.piles"),
    ],
)
def test_a_closed_connection_stops_its_work(
    built, worded, endless, monkeypatch, method, path, body, work
):
    monkeypatch.setattr(work, lambda *_, **__: endless())
    with running(Opening(ServedIndex(built / "index")), token=None, in_address=False) as address:
        with sent(address, method, path, body):
            wait_until(lambda: endless.begun)
            for cheap in ("health", "aspects", f"thumbnails/{QUERY}"):
                assert httpx.get(address + cheap, timeout=PATIENCE).is_success
        wait_until(lambda: 'status="499"} 1' in httpx.get(f"{address}metrics").text)
        wait_until(lambda: len(endless.ended) == len(endless.begun))


def test_a_cell_is_set_while_an_aspect_is_fitted_and_one_that_is_given_up_is_not_saved(
    place, endless, monkeypatch
):
    defined = index_module.defined
    monkeypatch.setattr(index_module, "defined", lambda *given: endless() or defined(*given))
    with running(Opening(ServedIndex(place)), token=None, in_address=False) as address:
        with sent(address, "PUT", "/aspects/lost", {"column": "colour"}):
            wait_until(lambda: endless.begun)
            cell = httpx.patch(f"{address}rows/{QUERY}", json={"size": "tiny"}, timeout=PATIENCE)
            assert cell.is_success
        wait_until(lambda: endless.ended)
        endless.release.set()
        httpx.put(f"{address}aspects/kept", json={"column": "colour"}, timeout=PATIENCE)
    assert {"lost", "kept"} & Index(place).aspects().keys() == {"kept"}


@pytest.mark.parametrize(
    "work",
    [
        lambda index: index.search(QUERY, aspect="colour", exact=True),
        lambda index: index.label("colour").to_dict("records"),
        lambda index: index.neighbours(aspect="size").to_dict("records"),
        lambda index: index.duplicates(),
    ],
)
def test_work_that_is_stopped_again_and_again_ends_as_if_it_never_was(built, worded, work):
    index, stops = Index(built / "index"), 0

    def check():
        if not next(steps, False):
            raise Interrupted

    token = on_interruption_point.set(check)
    try:
        while True:
            steps = iter([True] * stops**2)
            try:
                found = work(index)
                break
            except Interrupted:
                stops += 1
    finally:
        on_interruption_point.reset(token)
    assert stops
    assert found == work(Index(built / "index"))
