"""Two nodes, with the driver as a process of its own."""

import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import obstore
import pytest
import servers
from hosts import Host

from aspect_fsl import build_index
from aspect_fsl.stores import store_at


@pytest.fixture(scope="module")
def nodes(sealed):
    with servers.ray_nodes() as found:
        yield found


@pytest.fixture
def driver(nodes, worded):
    address, variables, _ = nodes
    started = []

    def start(source, *flags, output="index", flag=("--private-hosts",)):
        words = [sys.executable, "-m", "aspect_fsl_cli", "index", source, "--output", output]
        words += ["--model", worded, "--ray", address, *flag, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(list(map(str, words)), env=os.environ | variables, **pipes))
        return started[-1]

    yield start
    for each in started:
        each.kill()
        each.communicate()


@pytest.fixture
def host(toys):
    files = {each.name: each.read_bytes() for each in sorted((toys / "images").iterdir())}
    files |= {f"{copy}/{name}": e + bytes(copy) for name, e in files.items() for copy in (1, 2, 3)}
    with Host(files) as server:
        rows = (f"{name[0]},{server.url}/{name}?token=SECRET" for name in files)
        Path("feed.csv").write_text("\n".join(["letter,url", *rows]))
        yield server


def finished(process):
    said = process.communicate(timeout=300)[0]
    assert process.returncode == 0, said
    return said


def assert_same(first, second):
    with store_at(first).view() as one, store_at(second).view() as other:
        ids = one.select()
        assert (one.pictures(), one.rows(ids)) == (other.pictures(), other.rows(ids))
        for key in ("sample", "table", "columns", "folder", "fetched", "encoder", "next_id"):
            assert getattr(one.settings, key) == getattr(other.settings, key)
        np.testing.assert_allclose(one.embeddings(ids), other.embeddings(ids), rtol=2e-3, atol=2e-3)
        assert [one.copy_of(e) for e in one.hashes().tolist()] == [
            other.copy_of(e) for e in one.hashes().tolist()
        ]


def holding(host, after):
    """Has the host stop answering after so many pictures. Gives what tells of that, and what ends it."""
    reached, free = threading.Event(), threading.Event()
    host.faults["*"] = lambda _: len(host.seen) < after or reached.set() or free.wait(60) or True
    return reached, free


def workers_in(logs):
    """By the logs of the cluster that this test started."""
    outs = logs.glob("session_latest/logs/worker-*.out")
    ids = [
        int(e.stem.rpartition("-")[2])
        for e in outs
        if re.search("actor_name:.*RayWorker", e.read_text())
    ]
    return [each for each in ids if Path(f"/proc/{each}").exists()]


def test_a_killed_worker_costs_its_batches_and_the_result_is_one_machines(
    driver, nodes, host, worded, postgres
):
    reached, free = holding(host, 300)
    host.delay, output = 0.05, f"{postgres.url}#ray"
    process = driver("feed.csv", "--connections", 4, output=output)
    assert reached.wait(200)
    servers.wait_until(lambda: len(workers_in(nodes[2])) == 2)
    os.kill(workers_in(nodes[2])[0], signal.SIGKILL)
    free.set()
    said = finished(process)
    assert 720 <= len(host.sent()) <= 720 + 2 * 64
    assert (host.most_open <= 4, "SECRET" in said, "warning" in said) == (True, False, False)
    logs = (each for each in nodes[2].glob("session_latest/logs/**/*") if each.is_file())
    assert [each.name for each in logs if b"=SECRET" in each.read_bytes()] == []
    host.delay = 0
    build_index("feed.csv", "plain", model=worded, private_hosts=True)
    assert_same(output, "plain")


def test_a_killed_run_resumes(driver, host):
    reached, free = holding(host, 500)
    process = driver("feed.csv")
    assert reached.wait(200)
    servers.wait_until(lambda: len(store_at("index").thumbnails()) >= 128)
    process.kill()
    process.wait()
    free.set()
    kept = {each.name.partition("/")[2] for each in store_at("index").fetched()}
    process = driver("feed.csv")
    host.sent()
    assert "holds 720 images" in finished(process)
    assert (len(kept) >= 128, kept & set(host.sent())) == (True, set())


def test_a_folder_on_ray_is_as_without(driver, toys, worded):
    finished(driver(toys))
    build_index(toys, "plain", model=worded)
    assert_same("index", "plain")


def test_workers_get_the_keys_of_a_bucket_from_the_driver(nodes, driver, s3, toys):
    store = obstore.store.from_url("s3://shop/ray", client_options={"allow_http": True})
    for file in (toys / "images").glob("red-small-*"):
        obstore.put(store, file.name, file)
    assert "holds 20 images" in finished(driver("s3://shop/ray"))


def test_a_wrong_address_is_refused_at_once(refusal, toys):
    said = refusal("index", toys, "--output", "index", "--ray", f"127.0.0.1:{servers.free_port()}")
    assert ("No Ray cluster answers" in said, Path("index").exists()) == (True, False)


def test_a_gpu_that_torch_cannot_use_leaves_the_work_to_the_cpu(toys, worded, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    script = (
        "import sys, ray, aspect_fsl\n"
        "from unittest.mock import patch\n"
        "with patch('ray.init', lambda *e, init=ray.init, **k: init(*e, **k, num_gpus=1)):\n"
        "    print(len(aspect_fsl.build_index(sys.argv[1], 'index', model=sys.argv[2], ray='local')))"
    )
    words = [sys.executable, "-c", script, toys, worded]
    assert subprocess.check_output(words, text=True, timeout=300).split()[-1] == "180"


def test_workers_refuse_private_hosts(driver, host):
    process = driver("feed.csv", flag=[])
    said = process.communicate(timeout=300)[0]
    assert (process.returncode != 0, "pass --private-hosts" in said, host.seen) == (True, True, [])
