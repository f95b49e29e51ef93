"""Servers on free loopback ports: our own commands, PostgreSQL, PgBouncer, nginx, SeaweedFS and Ray."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import uvicorn

# PostgreSQL and PgBouncer refuse to run as root.
PLAIN_USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Command:
    """Starts a command on one port, in place of the last one, which is killed.

    Attributes:
        link: The address as it was printed, with any token.
        headers: Those that bear that token.
    """

    def __init__(self):
        self.port, self.process = free_port(), None

    def __call__(self, *words, stderr=None):
        self.kill()
        command = [
            sys.executable,
            "-m",
            "aspect_fsl_cli",
            *map(str, words),
            "--port",
            str(self.port),
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        self.link = re.search(r"http://\S+", self.process.stdout.readline())[0]
        address, _, token = self.link.partition("?token=")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        assert address == f"http://127.0.0.1:{self.port}/"
        return address

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None


@contextmanager
def in_a_thread(app):
    """In this process, where a test can stand in for a part. A request waits until it is up."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=1)
        server, port = uvicorn.Server(config), listener.getsockname()[1]
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def postgres_programs():
    """Of a PostgreSQL with pgvector, in $POSTGRES_BIN."""
    found = shutil.which("pg_ctl", path=os.environ.get("POSTGRES_BIN", ""))
    return found and Path(found).parent


class PostgresServer:
    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        self.user, self.port = PLAIN_USER, port
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--auth=trust", "--username=postgres", "--no-sync", "--encoding=UTF8")
        with open(Path(folder, "data/postgresql.conf"), "a") as file:
            file.write(f"port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n")
            file.write("shared_buffers=512MB\nmax_wal_size=4GB\n")

    def run(self, program, *words):
        command = [postgres_programs() / program, "-D", Path(self.folder, "data"), *words]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self.run("pg_ctl", "start", "--log", Path(self.folder, "log"))

    def stop(self):
        self.run("pg_ctl", "stop", "--mode", "immediate")


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def _running(words, settings):
    """`settings` has a `$port` and a `$folder` to fill in. Gives the port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if PLAIN_USER:
            shutil.chown(folder, PLAIN_USER)
        file = Path(folder, "settings")
        file.write_text(settings.replace("$port", str(port)).replace("$folder", folder))
        Path(folder, "users").write_text('"postgres" ""\n"reader" ""\n')
        process = subprocess.Popen([*words, file], user=PLAIN_USER, cwd=folder)
        try:
            while not _is_open(port):
                assert process.poll() is None
                time.sleep(0.05)
            yield port
        finally:
            process.terminate()
            process.wait()


def _is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def nginx(program, locations, more=""):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path $folder/{kind};" for kind in kinds)
    server = f"server {{ listen 127.0.0.1:$port; {locations} }} {more}"
    settings = (
        f"daemon off; pid $folder/pid; events {{}} http {{ access_log off; {folders} {server} }}"
    )
    return _running([program, "-e", "stderr", "-c"], settings)


def pgbouncer(program, server):
    """In transaction mode, with so few connections that clients share them."""
    settings = f"""
[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = trust
auth_file = $folder/users
pool_mode = transaction
default_pool_size = 3
query_wait_timeout = 20
"""
    return _running([program, "--quiet"], settings)


def is_sealed():
    """Whether loopback is all the network that there is, as under .ci/on-loopback."""
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@contextmanager
def _group(words, **options):
    """A process with all that it starts."""
    assert is_sealed(), "run this under .ci/on-loopback"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, words)), start_new_session=True, **quiet | options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(works, seconds=90):
    end = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if found := works():
                return found
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.1)


@contextmanager
def seaweedfs(program):
    """With the buckets `shop`, and `open` for anyone. Gives the variables that lead a client there."""
    keys = {"AWS_ACCESS_KEY_ID": "the-key", "AWS_SECRET_ACCESS_KEY": "the-SECRET"}
    credentials = dict(zip(("accessKey", "secretKey"), keys.values(), strict=True))
    identities = [
        {
            "name": "owner",
            "credentials": [credentials],
            "actions": ["Admin", "Read", "Write", "List"],
        },
        {"name": "anonymous", "actions": ["Read:open", "List:open"]},
    ]
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{name}.port={port}" for name, port in ports.items()]
    flags += [f"-{name}.port.grpc={free_port()}" for name in ports]
    flags += [
        "-ip=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=30",
    ]
    flags += ["-s3.port.iceberg=0"]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "s3.json")).write_text(json.dumps({"identities": identities}))
        with _group(
            [program, "server", f"-dir={folder}", "-s3", f"-s3.config={file}", *flags], cwd=folder
        ):
            wait_until(lambda: _is_open(ports["s3"]))
            for bucket in ("shop", "open"):
                made = Request(
                    f"http://127.0.0.1:{ports['filer']}/buckets/{bucket}/", method="POST"
                )
                wait_until(lambda made=made: urlopen(made, timeout=10).close() or True)
            endpoint = f"http://127.0.0.1:{ports['s3']}"
            yield keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}


# A head node would ask the clouds' metadata addresses which one it is on.
RAY = """
from unittest.mock import patch
from ray.scripts.scripts import main
with patch("ray._private.node.Node.start_api_server"):
    main()
"""


@contextmanager
def ray_nodes(count=2):
    """With one CPU each. Gives the address, the variables that a driver needs, and the logs' folder."""
    variables = {"RAY_USAGE_STATS_ENABLED": "0"}
    variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "0" * 32}
    start = [sys.executable, "-c", RAY, "start", "--block", "--num-cpus=1"]
    start += [f"--object-store-memory={2**30}", "--min-worker-port=0", "--max-worker-port=0"]
    # In place of 127.0.0.1, Ray would look for its address on the way to a public name server.
    address = f"127.0.0.2:{(port := free_port())}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"]
        for node in range(count):
            log = stack.enter_context(open(folder / f"{node}.log", "w"))
            words = [
                *start,
                f"--node-ip-address=127.0.0.{2 + node}",
                *([f"--address={address}"] if node else head),
            ]
            own = os.environ | variables | {"PYTHONUNBUFFERED": "1"}
            stack.enter_context(_group(words, env=own, stdout=log, stderr=log))
            wait_until(lambda log=log: "Ray runtime started" in Path(log.name).read_text())
        yield address, variables, folder
