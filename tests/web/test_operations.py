"""Readiness and metrics."""

import math
import socket

import pytest
from clients import QUERY, client_of
from prometheus_client.parser import text_string_to_metric_families
from servers import free_port

from aspect_fsl import Index, InputError
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.stores.base import Unavailable

READ = {"Authorization": "Bearer read"}


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics", headers=READ).text)
    return {(e.name, *e.labels.values()): e.value for each in families for e in each.samples}


def test_metrics_count_by_route_and_no_client_adds_to_their_labels(built, worded, monkeypatch):
    with client_of(built / "index", token="read") as client:
        assert client.get("/metrics").status_code == 401
        for path in (f"/rows/{QUERY}", "/rows/a", "/rows/b", "/one", "/two"):
            client.get(path, headers=READ)
        client.request("BREW", "/three", headers=READ)
        found = samples(client)
        assert {k[1:]: e for k, e in found.items() if k[0] == "aspect_fsl_requests_total"} == {
            ("GET", "other", "401"): 1,
            ("GET", "/rows/{file_name}", "200"): 1,
            ("GET", "/rows/{file_name}", "404"): 2,
            ("GET", "other", "404"): 2,
            ("other", "other", "404"): 1,
        }
        assert found["aspect_fsl_request_seconds_count", "GET", "/rows/{file_name}"] == 3
        assert (found["aspect_fsl_pictures",], found["aspect_fsl_requests_under_way",]) == (180, 1)

        def lost(_):
            raise Unavailable("lost")

        monkeypatch.setattr(ServedIndex, "__len__", lost)
        assert math.isnan(samples(client)["aspect_fsl_pictures",])


def test_the_port_opens_only_when_words_and_saved_aspects_are_loaded(place, command, monkeypatch):
    from aspect_fsl.model import reader
    from aspect_fsl.search import names

    Index(place).define("shade", column="colour")
    port, steps = free_port(), []

    def watch(module, name):
        plain = getattr(module, name)

        def watched(*args):
            with socket.socket() as probe:
                steps.append((name, not probe.connect_ex(("127.0.0.1", port))))
            return plain(*args)

        monkeypatch.setattr(module, name, watched)

    def run(app, listener, grace):
        listener.close()
        steps.append("serves")

    watch(reader, "encode_texts")
    watch(names, "saved_form")
    monkeypatch.setattr("aspect_fsl.web.serving.run", run)
    command("serve", place, "--port", port)
    assert (set(steps[:-1]), steps[-1]) == (
        {("encode_texts", False), ("saved_form", False)},
        "serves",
    )


def test_a_service_whose_words_cannot_be_loaded_says_so_and_serves_the_rest(
    built, worded, monkeypatch
):
    def lost(*_):
        raise InputError("The tower is gone.")

    monkeypatch.setattr("aspect_fsl.model.reader.encode_texts", lost)
    with pytest.warns(UserWarning, match="Searches by words will fail: The tower is gone"):
        client = client_of(built / "index", prepared=True)
    assert client.post("/search", json={"query": QUERY}).is_success
