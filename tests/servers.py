"""Servers on free loopback ports: our own commands, PostgreSQL, PgBouncer and nginx."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

# PostgreSQL and PgBouncer refuse to run as root.
PLAIN_USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Command:
    """Starts a command on one port, in place of the last one, which is killed."""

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
        address = re.search(r"http://\S+/", self.process.stdout.readline())[0]
        assert address == f"http://127.0.0.1:{self.port}/"
        return address

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None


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


def nginx(program, locations):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path $folder/{kind};" for kind in kinds)
    server = f"server {{ listen 127.0.0.1:$port; {locations} }}"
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
